# The examples of the Rust crate `mpi`, which check their own results.
build() {
    mkdir -p fetch/src
    touch fetch/src/lib.rs
    printf '[package]\nname = "fetch"\nedition = "2021"\n[workspace]\n[dependencies]\nmpi = "=0.8.2"\n' >fetch/Cargo.toml
    cargo vendor --quiet --respect-source-config --manifest-path fetch/Cargo.toml crates >/dev/null
    mv crates/mpi mpi
    echo '[workspace]' >>mpi/Cargo.toml
    MPICC=mpicc CARGO_PROFILE_DEV_DEBUG=false cargo build --quiet --manifest-path mpi/Cargo.toml --target-dir target --all-features --examples
}

run() {
    for source in mpi/examples/*.rs; do
        name=$(basename "$source" .rs)
        check "$name" job -n 4 "target/debug/examples/$name"
    done
}
