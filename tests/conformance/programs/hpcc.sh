# HPC Challenge, whose source is in the folder already.
build() {
    sed -e 's|^TOPdir .*|TOPdir = ../../..|' -e 's|^\(MP[a-z]*\|LAinc\) *=.*|\1 =|' -e 's|^LAlib .*|LAlib = -lblas -lm|' \
        -e 's|^\(CC\|LINKER\) .*|\1 = mpicc|' -e 's|^CCFLAGS .*|CCFLAGS = $(HPL_DEFS) -O1 -w|' \
        hpl/setup/Make.Linux_PII_FBLAS >hpl/Make.lockstep
    make arch=lockstep >make.log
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
