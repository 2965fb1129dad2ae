# Runs in new user, mount and network namespaces. Makes a root that holds a step's inputs and nothing of
# the host but /proc and a few devices, and runs the step's script there.
#
# Arguments: the step's folder, its script, then (ro|rw FOLDER NAME) for each input.
set -eu
top=$1 script=$2
shift 2

mkdir -p root
mount -t tmpfs tmpfs root
cd root
mkdir -p ".$TOP" bin dev proc tmp usr/bin lib64 lib/x86_64-linux-gnu host
mount -o bind "$top" ".$TOP"
while [ $# -gt 0 ]; do
    mount -o rbind "$2" ".$TOP/$3"
    [ "$1" = rw ] || mount -o remount,bind,ro ".$TOP/$3"
    shift 3
done

for device in null zero full random urandom; do
    : >dev/$device
    mount -o bind /dev/$device dev/$device
done
mount -o rbind /proc proc
ln -s /proc/self/fd dev/fd
ln -s fd/1 dev/stdout
ln -s fd/2 dev/stderr

# The tools need a loader and a few libraries, and scripts expect these two names.
for library in $(find ".$TOP/loader" ! -type d); do
    ln -s "${library#.}" lib/x86_64-linux-gnu/
done
ln -s /lib/x86_64-linux-gnu/ld-linux-x86-64.so.2 lib64/
ln -s "$TOP/busybox/bin/busybox" bin/sh
ln -s "$TOP/busybox/bin/busybox" usr/bin/env

hostname lockstep
pivot_root . host
cd "$TOP"
umount -l /host

# Become an ordinary user, in a second user namespace that has no right to undo the above. Only a process
# outside it can map that user, and opening the pipe makes that one wait until the namespace exists.
unshare -U true
mkfifo /tmp/mapped
{ for map in uid_map gid_map; do echo 1000 0 1 >/proc/$$/$map; done && echo; } >/tmp/mapped &
exec unshare -U /bin/sh -c 'read -r _ </tmp/mapped && exec /bin/sh -c "$0"' "$script"
