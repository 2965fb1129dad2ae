# Each script beside this defines `build`, which runs once in its folder, and `run`, which calls `check`.
set -euo pipefail
here=$(dirname "$0")

# check NAME COMMAND...
check() {
    if "${@:2}" >"$1.log" 2>&1 </dev/null; then echo "passed $1"; else echo "failed $1 $(tail -n 3 "$1.log" | tr '\n' ' ')"; fi
}

job() {
    mpiexec --timeout 300 "$@"
}

# conda-forge's builds for MPICH. Their search path leads to it, so they need `mpiexec --preload`.
conda() {
    micromamba create --yes --quiet --override-channels -c conda-forge -p ./conda "$@" mpich=5
}

. "$here/$1.sh"
"$2"
