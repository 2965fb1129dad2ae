# HPC Challenge, whose source is in the folder already.
build() {
    cp hpl/setup/Make.Linux_PII_FBLAS hpl/Make.lockstep
    make arch=lockstep CC=mpicc LINKER=mpicc MPinc= MPlib= LAlib=-lblas HPL_OPTS='-O1 -w' >make.log
    cp _hpccinf.txt hpccinf.txt
}

is_right() {
    rm -f hpccoutf.txt
    job -n 4 ./hpcc
    grep -x Success=1 hpccoutf.txt && grep -x MPIRandomAccess_Errors=0 hpccoutf.txt && ! grep FAILED hpccoutf.txt
}

run() {
    check hpcc is_right
}
