//! The step that builds one recipe. It leaves what was installed in `prefix`, and the texts in `licences`.

use std::fmt::Write;

use anyhow::Result;
use lockstep_identity::note;

use super::step::{Input, Inputs, Step, quote};
use super::{PREFIX, crates, toolchain};
use crate::files::{Files, Node};
use crate::recipe::{MPI, Package, Source, Stack, System};

pub fn step(stack: &Stack, package: &Package, dependencies: Inputs) -> Result<Step> {
    let mut inputs = toolchain::inputs(stack)?;
    inputs.extend(dependencies);
    let source = match &package.source {
        Source::Pin(pin) => Input::Pin(pin.clone()),
        Source::Folder(_, files) => Input::Files(files.clone()),
    };
    inputs.insert("source".into(), source);
    if package.build.system == System::Cmake {
        inputs.insert("cmake".into(), Input::Pin(stack.tool("cmake")?.clone()));
        inputs.insert("loader/libstdcxx".into(), Input::Pin(stack.tool("host-libstdcxx")?.clone()));
    }
    if package.build.system == System::Cargo {
        let crates = match &package.source {
            Source::Pin(pin) => Input::CratesOf(pin.clone()),
            Source::Folder(folder, _) => Input::Crates(crates::of_source(folder)?),
        };
        inputs.insert("crates".into(), crates);
        inputs.extend(toolchain::rust_inputs(stack)?);
    }

    let mut extras = Files::from([("note".to_owned(), Node::file(note::blank()))]);
    let mut body = String::from("cp -R source/. build\nchmod -R u+w build\ncd build\n");
    // With equal times, make's choices follow from the patches alone.
    body += "find . -type f -exec touch -d \"@$SOURCE_DATE_EPOCH\" {} +\n";
    for (index, (name, text)) in package.patches.iter().enumerate() {
        extras.insert(format!("{index}.patch"), Node::file(text.clone()));
        writeln!(body, "echo applying {}\npatch -p1 -i \"$TOP/extras/{index}.patch\"", quote([name])?)?;
    }
    if package.build.system == System::Make {
        extras.insert("make-shell".into(), Node::file(include_str!("tools/make-shell")));
    }
    inputs.insert("extras".into(), Input::Files(extras));

    writeln!(body, "export DESTDIR=\"$TOP/stage\" RUN_PATH='$ORIGIN/../lib'\nprefix=\"$DESTDIR{PREFIX}\"")?;
    if package.dependencies.iter().any(|name| name == MPI) {
        body += "export CC=mpicc CXX=mpicxx MPICC=mpicc MPICXX=mpicxx\n";
    }
    body += &build(package)?;
    for (to, from) in &package.build.install {
        let (to, from) = (quote([&to.0])?, quote([&from.0])?);
        writeln!(body, "mkdir -p \"$(dirname \"$prefix\"/{to})\"\ncp -R ./{from} \"$prefix\"/{to}")?;
    }
    let name = &package.name;
    writeln!(body, "mkdir -p \"$prefix\" \"$TOP/out/licences/{name}\"")?;
    for file in &package.licence_files {
        writeln!(body, "cp ./{} \"$TOP/out/licences/{name}/\"", quote([file])?)?;
    }
    body += r#"cp -R "$prefix" "$TOP/out/prefix"
find "$TOP/out/prefix" -type f | while IFS= read -r file; do
    if [ "$(head -c 4 "$file")" = "$(printf '\177ELF')" ]; then
        objcopy --strip-debug --remove-section .note.lockstep --add-section ".note.lockstep=$TOP/extras/note" "$file"
    fi
done
"#;
    Ok(Step::new(format!("{name}-{}", stack.arch), toolchain::script(stack, &body)?, inputs))
}

/// The commands that configure, build and, unless the recipe lists its files, install.
fn build(package: &Package) -> Result<String> {
    let arguments = quote(package.arguments())?;
    let installs = package.build.install.is_empty();
    let folders = Vec::from_iter(package.build.folders.iter().map(|folder| format!("./{}", folder.0)));
    let folders = if folders.is_empty() { ".".to_owned() } else { quote(folders)? };
    let make = |arguments: &str| {
        let each =
            |goal| format!("for folder in {folders}; do make -C \"$folder\" {arguments} {goal}; done\n");
        each("") + &if installs { each("DESTDIR=\"$DESTDIR\" install") } else { String::new() }
    };
    Ok(match package.build.system {
        // A host that differs from the build machine stops configure from running programs to probe it.
        System::Autotools => format!(
            "sh ./configure --build=x86_64-build-linux-gnu --host=$ARCH-unknown-linux-gnu --prefix={PREFIX} \\
    --enable-option-checking=fatal {arguments}\n{}",
            make("")
        ),
        System::Make => make(&format!(
            "SHELL=\"$TOP/extras/make-shell\" CC=$CC CXX=$CXX AR=$AR RANLIB=$RANLIB \\
    PREFIX={PREFIX} prefix={PREFIX} {arguments}"
        )),
        System::Cmake => format!(
            r#"cmake -S . -B cmake-build -DCMAKE_BUILD_TYPE=Release -DCMAKE_INSTALL_PREFIX={PREFIX} \
    -DCMAKE_INSTALL_LIBDIR=lib -DCMAKE_SKIP_RPATH=ON -DCMAKE_LINK_DEPENDS_USE_LINKER=OFF \
    -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=$ARCH \
    "-DCMAKE_AR=$TOP/bin/llvm-ar" "-DCMAKE_RANLIB=$TOP/bin/llvm-ranlib" \
    "-DCMAKE_FIND_ROOT_PATH=$(printf '%s;' "$TOP"/deps/*/prefix)" -DCMAKE_PREFIX_PATH=/ \
    -DCMAKE_FIND_ROOT_PATH_MODE_INCLUDE=ONLY -DCMAKE_FIND_ROOT_PATH_MODE_LIBRARY=ONLY \
    -DCMAKE_FIND_ROOT_PATH_MODE_PACKAGE=ONLY -DCMAKE_FIND_USE_CMAKE_SYSTEM_PATH=OFF {arguments}
(cd cmake-build
{})
"#,
            make("")
        ),
        System::Cargo => format!(
            r#"export RUST_LINKER=gcc
cargo build --release --locked --no-default-features {arguments}
cargo-licences --locked --no-default-features {choice}
mkdir -p "$prefix/bin"
find "$TOP/target/$ARCH-unknown-linux-gnu/release" -maxdepth 1 -type f -perm -100 -exec cp {{}} "$prefix/bin/" \;
"#,
            choice = quote(
                package
                    .arguments()
                    .filter(|it| it.starts_with("--features=") || it.starts_with("--package="))
            )?
        ),
    })
}
