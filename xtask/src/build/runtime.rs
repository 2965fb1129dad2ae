//! The steps that compile and link the runtime.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::fs;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use lockstep_identity::note;
use toml_edit::{Array, DocumentMut, Item, TableLike};

use super::crates::Lock;
use super::step::{self, Input, Inputs, Step, quote};
use super::toolchain;
use crate::files::{self, Files, Node};
use crate::hash::Hasher;
use crate::pins::Pin;
use crate::recipe::Stack;

const PACKAGES: [&str; 2] = ["lockstep-cli", "lockstep-abi"];
pub const TOOL_NAMES: [&str; 11] = [
    "mpiexec",
    "mpirun",
    "mpicc",
    "mpicxx",
    "mpic++",
    // Meson tries every name, and would take another MPI's for its higher version.
    "mpiCC",
    "mpifort",
    "mpif90",
    "mpif77",
    "mpicc_abi",
    "mpicxx_abi",
];
/// Where `mpifort` finds the sources of the modules.
const FORTRAN_SOURCES: &str = "share/lockstep/fortran";

struct Library {
    /// Its folder in `runtime/abi/generated`.
    abi: &'static str,
    soname: &'static str,
    other_names: &'static [&'static str],
    header_folder: &'static str,
}

const LIBRARIES: [Library; 2] = [
    Library {
        abi: "mpich",
        soname: "libmpi.so.12",
        other_names: &["libmpi.so", "libmpich.so.12"],
        header_folder: "include",
    },
    Library {
        abi: "standard",
        soname: "libmpi_abi.so.1",
        other_names: &["libmpi_abi.so"],
        header_folder: "include/mpi_abi",
    },
];

/// A workspace with only what shipped code is made from, so that nothing else changes a fingerprint.
pub struct Sources {
    workspace: Files,
    /// cargo is offered these and no others, so the workspace needs no lock file.
    crates: Vec<Pin>,
}

impl Sources {
    pub fn read(root: &Path) -> Result<Sources> {
        let mut members = BTreeMap::new();
        for entry in fs::read_dir(root.join("runtime"))? {
            let folder = entry?.path();
            if folder.join("Cargo.toml").is_file() {
                let manifest = manifest(&folder)?;
                let name = manifest.get("package").and_then(|package| package.get("name")?.as_str());
                let name = name.with_context(|| format!("{} names no package", folder.display()))?;
                members.insert(name.to_owned(), (folder, manifest));
            }
        }

        let lock = Lock::read(root)?;
        let mut sources = Sources { workspace: Files::new(), crates: Vec::new() };
        let mut pending = Vec::from(PACKAGES);
        let mut seen = BTreeSet::new();
        while let Some(dependency) = pending.pop() {
            if !seen.insert(dependency) {
                continue;
            }
            let locked = lock.find(dependency)?;
            let dependencies = locked.dependencies.iter().map(String::as_str);
            if let Some(pin) = locked.pin(root)? {
                sources.crates.push(pin);
                pending.extend(dependencies);
                continue;
            }
            let (folder, mut manifest) = (members.remove(&locked.name))
                .with_context(|| format!("the runtime depends on {dependency}, which is not in runtime/"))?;
            let needed = without_tests(manifest.as_table_mut());
            pending
                .extend(dependencies.filter(|it| it.split(' ').next().is_some_and(|it| needed.contains(it))));
            let mut files = files::read_sources(&folder)?;
            let for_tests = ["tests/", "benches/", "examples/", "proptest-regressions/"];
            files.retain(|path, _| !for_tests.iter().any(|folder| path.starts_with(folder)));
            files.insert("Cargo.toml".into(), Node::file(manifest.to_string()));
            sources.workspace.extend(files::under(&folder.strip_prefix(root)?.to_string_lossy(), files));
        }
        sources.crates.sort_by(|a, b| (&a.name, &a.version).cmp(&(&b.name, &b.version)));

        let mut top = manifest(root)?;
        top["workspace"]["members"] = toml_edit::value(Array::from_iter(["runtime/*"]));
        if let Some(profiles) = top["profile"].as_table_mut() {
            profiles.retain(|name, _| name == "release");
        }
        sources.workspace.insert("Cargo.toml".into(), Node::file(top.to_string()));
        Ok(sources)
    }

    pub fn crates(&self) -> &[Pin] {
        &self.crates
    }
}

fn manifest(folder: &Path) -> Result<DocumentMut> {
    let path = folder.join("Cargo.toml");
    let read = || anyhow::Ok(fs::read_to_string(&path)?.parse()?);
    read().with_context(|| format!("cannot read {}", path.display()))
}

/// Removes what only tests use from a manifest, or from one of its targets. Names the remaining dependencies.
fn without_tests(manifest: &mut dyn TableLike) -> BTreeSet<String> {
    for key in ["dev-dependencies", "test", "bench", "example"] {
        manifest.remove(key);
    }
    let mut names = BTreeSet::new();
    let tables =
        ["dependencies", "build-dependencies"].map(|key| manifest.get(key).and_then(Item::as_table_like));
    for (key, dependency) in tables.into_iter().flatten().flat_map(TableLike::iter) {
        names.insert(dependency.get("package").and_then(Item::as_str).unwrap_or(key).to_owned());
    }
    let targets = manifest.get_mut("target").and_then(Item::as_table_like_mut);
    for (_, target) in targets.into_iter().flat_map(|targets| targets.iter_mut()) {
        names.extend(target.as_table_like_mut().into_iter().flat_map(without_tests));
    }
    names
}

/// Leaves `lockstep.o` and `liblockstep_abi.a`, which no C library's configuration affects.
fn compile(stack: &Stack, sources: &Sources) -> Result<Step> {
    let enabled = stack.features.iter().filter(|(_, feature)| feature.enabled);
    let flags = PACKAGES.iter().map(|package| format!("--package={package}"));
    let flags = quote(flags.chain(enabled.map(|(name, _)| format!("--features=lockstep-cli/{name}"))))?;
    let body = format!(
        r#"export RUST_LINKER=partial-gcc
cd source
cargo build --release {flags}
cargo-licences {flags}
cd "$TOP/target/$ARCH-unknown-linux-gnu/release"
cp lockstep "$TOP/out/lockstep.o"
cp liblockstep_abi.a "$TOP/out/"
cd "$TOP/out/licences"
mkdir rust zig
cp "$TOP/rust/share/doc/rust/COPYRIGHT-library.html" rust/
cp "$TOP/zig/LICENSE" zig/
cp "$TOP/zig/lib/libunwind/LICENSE.TXT" zig/LICENSE-LLVM
"#
    );

    let mut inputs = toolchain::inputs(stack)?;
    // cargo does not notice a change to the tools or to what their scripts add, so each gets its own folder.
    let tools = Hasher::default().add(step::key(&inputs).0).add(toolchain::script(stack, "")?).finish();
    inputs.extend(toolchain::rust_inputs(stack)?);
    inputs.insert("source".into(), Input::Files(sources.workspace.clone()));
    inputs.insert("crates".into(), Input::Crates(sources.crates.clone()));
    let step = Step::new(format!("runtime-{}", stack.arch), toolchain::script(stack, &body)?, inputs);
    Ok(Step { kept_folder: Some(format!("cargo-{}-{}", stack.arch, tools.short())), ..step })
}

/// Leaves the runtime's part of an install in `prefix`. `linked` has the C libraries of the executable.
/// Copies with all their symbols, for profiling, are left in `unstripped`.
pub fn link(stack: &Stack, sources: &Sources, linked: Inputs) -> Result<Step> {
    let mut body = String::from(
        r#"cp -R runtime/crates runtime/licences out/
mkdir -p out/prefix/bin out/prefix/lib out/unstripped
cd out/licences
gzip -9n rust/COPYRIGHT-library.html
# Many crates have the same texts.
sha256sum */* | sort | while read -r hash file; do
    if [ "$hash" = "${last-}" ]; then ln -sf "../$first" "$file"; else last=$hash first=$file; fi
done
cd ../prefix
finish() {
    output=$1
    shift
    cc -o "$output" "$@" -lunwind -Wl,--gc-sections -Wl,-z,now -Wl,-z,defs
    objcopy --strip-debug "$output" "$TOP/out/unstripped/${output##*/}"
    # A backtrace still names the MPI call.
    objcopy --strip-all --wildcard '--keep-symbol=lockstep_*_MPI*' "$output"
}
finish bin/lockstep -pie "$TOP/runtime/lockstep.o" $(find "$TOP"/deps/*/prefix/ -name '*.a' 2>/dev/null | sort)
"#,
    );
    for name in TOOL_NAMES {
        writeln!(body, "ln -s lockstep bin/{name}")?;
    }
    for Library { abi, soname, other_names, header_folder } in &LIBRARIES {
        writeln!(
            body,
            r#"finish lib/{soname} -shared -Wl,-soname,{soname} "-Wl,--version-script=$TOP/abi/{abi}/exports.map" \
    "$TOP/abi/{abi}/shim.c" "$TOP/runtime/liblockstep_abi.a"
mkdir -p {header_folder}
cp "$TOP/abi/{abi}/mpi.h" {header_folder}/"#
        )?;
        for name in *other_names {
            writeln!(body, "ln -s {soname} lib/{name}")?;
        }
    }
    writeln!(
        body,
        r#"finish lib/libmpifort.so.12 -shared -Wl,-soname,libmpifort.so.12 "-Wl,--version-script=$TOP/fortran/exports.map" \
    -Wall -Werror -fno-plt -DNOTE_SIZE={} "-I$TOP/fortran" -Iinclude "$TOP/abi/fortran/bindings.c" "$TOP"/fortran/*.c \
    -Llib -lmpi '-Wl,-rpath,$ORIGIN'
ln -s libmpifort.so.12 lib/libmpifort.so
ln -s libmpifort.so.12 lib/libmpichfort.so.12
mkdir -p {FORTRAN_SOURCES}
cp "$TOP/abi/fortran/mpif.h" include/
cp "$TOP"/abi/fortran/*.F90 {FORTRAN_SOURCES}/"#,
        note::SIZE
    )?;

    let folder = |name: &str| {
        let files = sources.workspace.iter();
        Input::Files(
            files
                .filter_map(|(path, node)| Some((path.strip_prefix(name)?.to_owned(), node.clone())))
                .collect(),
        )
    };
    let mut inputs = toolchain::inputs(stack)?;
    inputs.extend(linked);
    inputs.insert("abi".into(), folder("runtime/abi/generated/"));
    inputs.insert("fortran".into(), folder("runtime/abi/fortran/"));
    inputs.insert("runtime".into(), Input::Step(Arc::new(compile(stack, sources)?)));
    Ok(Step::new(format!("link-{}", stack.arch), toolchain::script(stack, &body)?, inputs))
}
