#!/bin/bash
# in_place.sh FOLDER COMMAND... runs on test host a, once both hosts have /run/shared at FOLDER too.
# The peers work only where they were installed.
set -euo pipefail
for host in a b; do
    ssh $host "mkdir -p $(printf %q "${1%/*}") && ln -s /run/shared $(printf %q "$1")"
done
cd "$1"
exec "${@:2}"
