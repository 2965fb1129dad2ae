#!/bin/bash
# Times `lockstep ship` against plain ssh, on 16 test hosts, and prints the median of seven runs of each.
#
#     cargo xtask bench ship
set -euo pipefail
hosts=(node{1..16})
cp /run/checkout/dist/*-x86_64-linux.tar.gz old.tar.gz

# The same tarball with one letter of the example changed.
mkdir new && tar -xzf old.tar.gz -C new
example=$(find new -name hello.c)
before=$(sha256sum <"$example")
sed -i s/Hello/Hallo/ "$example"
after=$(sha256sum <"$example")
sed -i "s/${before%% *}/${after%% *}/" new/*/share/lockstep/manifest.json
(cd new && tar -czf ../new.tar.gz ./*/ --transform 's|^\./||')

everywhere() {
    for host in "${hosts[@]}"; do "$@" "$host" & done
    wait
}
log_in() { ssh "$1" true; }
clean() { ssh "$1" 'rm -rf .lockstep plain plain.tar.gz'; }
pipe() { ssh "$1" 'mkdir plain && tar -xz -C plain' <old.tar.gz; }
copy() { ssh "$1" 'cat >plain.tar.gz' <old.tar.gz && ssh "$1" 'mkdir plain && tar -xzf plain.tar.gz -C plain'; }
ship() { lockstep ship "$1" --hosts 'node[1-16]' >/dev/null; }

measure() {
    local start=${EPOCHREALTIME/./}
    "${@:2}"
    echo $(((${EPOCHREALTIME/./} - start) / 1000)) >>"times/$1"
}

mkdir times
for _ in {1..7}; do
    measure 'ssh alone' everywhere log_in
    measure 'copy, then untar' everywhere copy
    everywhere clean
    measure 'pipe into tar' everywhere pipe
    measure 'ship, first install' ship old.tar.gz
    measure 'ship, one file changed' ship new.tar.gz
    everywhere clean
done
printf '| On 16 hosts | ms |\n|---|--:|\n'
for file in times/*; do
    printf '| %s | %d |\n' "${file#times/}" "$(sort -n "$file" | sed -n 4p)"
done
