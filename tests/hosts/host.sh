# Turns fresh network, mount and UTS namespaces into a test host, says `ready`, and holds them open.
#
# usage: host.sh NAME ARCH CHECKOUT
set -eu
name=$1 arch=$2 checkout=$3
files=/run/checkout/tests/hosts

mkdir "/run/hosts/$name"
cd "/run/hosts/$name"
mkdir -p etc/alternatives etc/qemu-binfmt etc/ssh home/tester/.ssh opt/programs \
    run/checkout run/network run/shared "/run/programs/$arch"

cp -R "$files/etc" .
cp /etc/ld.so.cache etc
ln -s /run/network/hosts etc/hosts
ln -s /usr/aarch64-linux-gnu etc/qemu-binfmt/aarch64
cp /run/network/key home/tester/.ssh/id_ed25519

if [ "$arch" = aarch64 ]; then
    cp /usr/bin/uname run/uname
    echo "--bind $files/uname-aarch64 /usr/bin/uname"
fi >mounts
cat >>mounts <<EOF
--bind /etc/alternatives etc/alternatives
--bind /run/programs/$arch opt/programs
--rbind /run/checkout run/checkout
--bind /run/network run/network
--bind /run/shared run/shared
-t sysfs sys /sys
-t tmpfs shm /dev/shm
-t tmpfs tmp /tmp
-t tmpfs tmp /var/tmp
-t tmpfs root /root
--bind home /home
--rbind opt /opt
--rbind etc /etc
--rbind run /run
EOF
# The checkout holds built installs, which must not be found where they were made.
mount -t tmpfs checkout "$checkout"
while read -r arguments; do
    mount --no-mtab --no-canonicalize $arguments
done <mounts

hostname "$name"
ip link set lo up
# sshd runs as an ordinary user.
echo 0 >/proc/sys/net/ipv4/ip_unprivileged_port_start

echo ready
exec sleep infinity
