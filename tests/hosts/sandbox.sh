# Process 1 of a test's namespaces: prepares what its hosts share, then runs the test.
# When this shell ends, the kernel ends every process of the test, and its mounts and links go with them.
#
# usage: sandbox.sh CHECKOUT COMMAND...
set -eu
checkout=$1
shift

mount -t tmpfs -o mode=755 run /run
mkdir /run/checkout /run/shared /run/hosts /run/network /run/programs
mount --rbind "$checkout" /run/checkout
mount -o remount,bind,ro /run/checkout

ip -batch - <<EOF
link set lo up
link add switch type bridge mcast_snooping 0
link set switch up
EOF

echo '127.0.0.1 localhost' >/run/network/hosts
ssh-keygen -q -t ed25519 -N '' -f /run/network/key
echo "* $(cat /run/network/key.pub)" >/run/network/known_hosts

# Since Linux 6.7 this hides the machine's emulators, so that only a test that asks for one has it.
# On older kernels it fails, and the machine's own registration of qemu-user-static applies.
mount -t binfmt_misc none /proc/sys/fs/binfmt_misc 2>/dev/null || true

# Not exec: this shell stays to reap orphans.
"$@"
exit
