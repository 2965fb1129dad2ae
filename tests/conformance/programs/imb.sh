# The Intel MPI Benchmarks, as Intel built them. They check no data, so each must only finish.
build() {
    python3 -m pip --quiet install --no-deps --target intel 'impi-rt==2021.*'
}

finishes() {
    job -n "$2" "intel/bin/IMB-$1" -npmin "$2" -msglog 3:18 -iter 10 -time 1 | tee report
    [ "$(grep -c '^# Benchmarking' report)" = "$3" ] && grep -q 'All processes entering MPI_Finalize' report
}

run() {
    for ranks in 2 3; do
        check "MPI1-$ranks" finishes MPI1 $ranks 19
        check "NBC-$ranks" finishes NBC $ranks 13
    done
    check RMA-2 finishes RMA 2 26
    # With three ranks it leaves out its four tables of atomics, on MPICH too.
    check RMA-3 finishes RMA 3 22
}
