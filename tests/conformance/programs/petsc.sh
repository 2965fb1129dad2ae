build() {
    conda 'petsc=3.*=real*'
    cc "$here/petsc.c" -o solve -Iconda/include -Lconda/lib -lpetsc -lmpi "-Wl,-rpath,$PWD/conda/lib"
}

run() {
    export OMP_NUM_THREADS=1
    check conjugate-gradients job --preload -n 4 ./solve -ksp_type cg
    check multigrid job --preload -n 3 ./solve -pc_type gamg
    check hypre job --preload -n 2 ./solve -pc_type hypre
    check one-sided job --preload -n 3 ./solve -sf_type window
    check neighbourhoods job --preload -n 3 ./solve -sf_type neighbor
}
