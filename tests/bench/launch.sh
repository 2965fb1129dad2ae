#!/bin/bash
# Times whole jobs of one rank a host against bare ssh, MPICH and Open MPI, on 16 test hosts.
# The peers, Debian's, start only `true`, which favours them.
#
#     cargo xtask bench launch
set -euo pipefail
hosts=$(echo node{1..16} | tr ' ' ,)
mpicc -O2 /run/checkout/examples/hello.c -o /run/shared/hello

hyperfine --warmup 1 --runs 11 --style none --export-markdown times.md \
    -n 'parallel ssh, true' 'for n in $(seq 16); do ssh node$n true & done; wait' \
    -n 'Lockstep, true' "mpiexec -H $hosts true" \
    -n 'Lockstep, hello.c' "mpiexec -H $hosts /run/shared/hello" \
    -n 'MPICH, true' "mpiexec.hydra -hosts $hosts true" \
    -n 'Open MPI, true' "mpirun.openmpi -H $hosts true" \
    -n 'one ssh, true' 'ssh node1 true' \
    -n 'Lockstep, one host, hello.c' 'mpiexec -H node1 /run/shared/hello'
cat times.md
