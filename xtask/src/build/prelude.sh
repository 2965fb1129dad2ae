# The start of every step. Nothing is set but TOP, and the variables on the lines before this one.
set -eu
umask 022
exec 9<&0 </dev/null
cd "$TOP"
rm -rf tmp applets
mkdir tmp applets
"$TOP/busybox/bin/busybox" --install -s applets
export PATH="$TOP/bin:$TOP/make/usr/bin:$TOP/cmake/bin:$TOP/applets"
export HOME="$TOP/tmp" TMPDIR="$TOP/tmp" LC_ALL=C TZ=UTC0 SOURCE_DATE_EPOCH=315532800
export SHELL="$TOP/applets/sh" CONFIG_SHELL="$TOP/applets/sh" CONFIG_SITE=/dev/null
export ZIG_GLOBAL_CACHE_DIR="$TOP/zig-cache" ZIG_LOCAL_CACHE_DIR="$TOP/tmp/zig"
export CC=cc CXX=c++ HOST_CC=host-gcc AR=llvm-ar RANLIB=llvm-ranlib LD=ld
export CARGO_HOME="$TOP/tmp/cargo" CARGO_TARGET_DIR="$TOP/target" CARGO_NET_OFFLINE=true RUSTC="$TOP/bin/rustc"
