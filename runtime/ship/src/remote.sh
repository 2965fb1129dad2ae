# The part of `lockstep ship` that runs on each host, in its /bin/sh. Requests call these functions.
# Any failure ends the shell, and what it wrote to standard error becomes that host's message.
#
# DIR/current -> installs/NAME           the active install; only ever replaced by a rename
# DIR/installs/NAME                      whole and verified before it gets this name
# DIR/previous/NAME -> ../installs/OLD   what was active before NAME
# DIR/tmp/RUN*                           one run's work
# DIR/layout, DIR/lock
set -eu
umask 022
export LC_ALL=C
cd 2>/dev/null || cd /

fail() {
    printf '%s\n' "$*" >&2
    exit 1
}

# A heartbeat, so that both ends notice a cut link.
(while sleep 1 2>/dev/null && kill -0 $$; do echo >&2; done) </dev/null >/dev/null &
heart=$! work=
trap 'set +e; kill $heart; [ -z "$work" ] || rm -rf "$work" "$work".*' EXIT
trap exit HUP INT PIPE TERM

# Describes folder $1, and stays in it if it exists.
survey() {
    echo "arch $(uname -m)"
    [ -d "$1/installs" ] || return 0
    cd -P "$1"
    case $(cat layout 2>/dev/null) in '' | 1) ;; *) fail "a newer Lockstep laid out $PWD: use that one" ;; esac
    [ -L current ] || [ ! -e current ] || fail "$PWD/current is not a link: move it away"
    printf 'folder %s\n' "$PWD"
    if [ -L current ]; then
        name=$(readlink current)
        echo "current ${name##*/}"
        [ ! -d "previous/${name##*/}" ] || { name=$(readlink "previous/${name##*/}") && echo "previous ${name##*/}"; }
    fi
    ls -t installs | sed 's/^/install /'
}

# As survey, for run $2 to write there. Of hosts that share the folder, the first to leave its number $3 writes.
claim() {
    mkdir -p "$1/installs" "$1/previous" "$1/tmp"
    survey "$1"
    [ -s layout ] || echo 1 >layout
    if words=$(ln -s "$3" "tmp/$2" 2>&1); then work=$PWD/tmp/$2; fi
    writer=$(readlink "tmp/$2") || fail "$words"
    echo "writer $writer"
}

# Runs the install in $1, so it also fails where the architecture, the C library or the mount options are wrong.
# An emptied executable exits with 0, but prints nothing.
verify() {
    words=$("$1/bin/lockstep" verify 2>&1 </dev/null) && [ -n "$words" ]
}

# The name of an install ends with the hash of its manifest and any signature.
whole() {
    words="$PWD/installs/$1 is missing"
    [ -d "installs/$1" ] && verify "$PWD/installs/$1" &&
        words="$PWD/installs/$1 has another manifest" &&
        cat "installs/$1"/share/lockstep/manifest.json* | sha256sum | grep -q "^${1##*-}"
}

check() {
    whole "$1" || fail "$words"
}

hashes() {
    (cd "$1" && find . -type f -exec sha256sum {} +) 2>/dev/null || true
}

# Says `whole` if install $1 is, or else tells what install $2 holds, by the function $3.
compare() {
    if whole "$1"; then echo whole; elif [ -n "$2" ]; then "$3" "installs/$2"; fi
}

# Makes install $1. After the word `send` come $3 bytes of its executable and $4 of an archive. What they lack is in
# install $2. If $5 is `describe`, that install's manifest was trusted, so a failure only says `again`.
receive() {
    mkdir -p "$work.new/bin"
    echo send
    [ "$3" = 0 ] || head -c "$3" | gzip -d >"$work.new/bin/lockstep"
    head -c "$4" >"$work.tgz"
    if assemble "$2" "$3"; then
        publish "$1"
    elif [ -n "$2" ] && [ "$5" = describe ]; then
        rm -rf "$work.new"
        echo again
    else
        fail "the install does not work there: $words"
    fi
}

assemble() {
    words=$(exec 2>&1 </dev/null
        [ "$2" != 0 ] || cp "installs/$1/bin/lockstep" "$work.new/bin" || exit
        chmod 755 "$work.new/bin/lockstep" && exec "$work.new/bin/lockstep" assemble "$work.tgz" "installs/$1"
    ) && verify "$work.new"
}

# Gives the new install its name, $1.
publish() {
    mv -T "$work.new" "installs/$1" 2>/dev/null && return
    # Another run was quicker, or this is a repair.
    whole "$1" && return
    mv -T "installs/$1" "$work.damaged"
    mv -T "$work.new" "installs/$1"
}

# Holds the lock until the shell ends.
lock() {
    exec 9>>lock
    flock -w 20 9 || fail "another ship, rollback or prune holds $PWD/lock"
}

# Makes the links that `switch` will rename, so that it cannot run out of space. $2 is `remember` for a ship.
prepare() {
    [ -d "installs/$1" ] || fail "$PWD/installs/$1 was pruned meanwhile"
    old=$(readlink current) || old=
    echo "${old##*/}"
    ln -s "installs/$1" "$work.current"
    if [ "$2" = remember ] && [ -n "$old" ] && [ "$old" != "installs/$1" ]; then ln -s "../$old" "$work.previous"; fi
}

switch() {
    [ ! -L "$work.previous" ] || mv -fT "$work.previous" "previous/$1"
    mv -fT "$work.current" current
}

# Lists the installs that a process on this host has loaded.
in_use() {
    for name in installs/*; do
        ! grep -qsF "$PWD/$name/" /proc/[0-9]*/maps || echo "${name##*/}"
    done
}

# Removes the installs named, but never the current or the previous, and the work of runs that lost power.
prune() {
    now=$(readlink current) || now=
    before=$(readlink "previous/${now##*/}") || before=
    for name; do
        case $name in "${now##*/}" | "${before##*/}") continue ;; esac
        mv -T "installs/$name" "$work.old"
        rm -rf "$work.old" "previous/$name"
        echo "$name"
    done
    find tmp -mindepth 1 -maxdepth 1 -mtime +0 -exec rm -rf {} +
}

# Gives the manifest of the install in $1, if there is one, on one line.
describe() {
    [ -n "$1" ] || return 0
    printf 'prefix %s\nmanifest ' "$1"
    tr -d '\n' 2>/dev/null <"$1/share/lockstep/manifest.json" || true
    echo
}

# For `lockstep doctor`: describes this host, and the install in $1 if there is one.
examine() {
    echo "arch $(uname -m)"
    sed -n 's/^Max open files  *[^ ]*  *\([^ ]*\).*/open_files \1/p; s/^Max processes  *\([^ ]*\).*/processes \1/p' /proc/self/limits
    printf '%s\n' "$PATH" | tr : '\n' | while read -r folder; do
        for tool in mpiexec mpirun mpicc; do
            [ -x "$folder/$tool" ] && found=$(readlink -f "$folder/$tool") || continue
            [ "${found##*/}" = lockstep ] || printf 'other_mpi %s\n' "$(cd -P "$folder" && pwd)/$tool"
        done
    done
    [ -n "$1" ] || return 0
    describe "$1"
    verify "$1" || printf 'broken\n%s\n' "$words" | sed '2,$s/^/verify /'
    hashes "$1"
}
