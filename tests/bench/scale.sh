#!/bin/bash
# Times whole jobs, each of which starts, allreduces and ends, as hosts and ranks grow to 64 and 1,024.
#
#     cargo xtask bench scale
set -euo pipefail
mpicc -O2 /run/checkout/examples/hello.c -o /run/shared/hello

jobs=()
for shape in 4:1 16:1 64:1 64:4 64:16; do
    jobs+=(-n "${shape%:*} hosts of ${shape#*:}" "mpiexec -H 'node[1-${shape%:*}]:${shape#*:}' /run/shared/hello")
done
hyperfine --runs 3 --style none --export-markdown times.md "${jobs[@]}"
cat times.md
