build() {
    conda 'hdf5=2.*=mpi_mpich*'
    cc "$here/hdf5.c" -o slabs -Iconda/include -Lconda/lib -lhdf5 -lmpi "-Wl,-rpath,$PWD/conda/lib"
}

verifies() {
    job --preload -n 3 conda/bin/h5perf -A mpiio,phdf5 -D v -i 1 -p 3 "$@" | tee report
    grep -q 'Read (1 iteration' report && ! grep -i 'fail\|error' report
}

run() {
    check slabs job --preload -n 4 ./slabs
    check h5perf verifies
    check h5perf-collective-chunks verifies -C -c -I
}
