//! What every step has: the pinned tools, and scripts that give them their usual names.

use anyhow::Result;

use super::step::{Input, Inputs, quote};
use crate::arch::Arch;
use crate::files::{Files, Node};
use crate::recipe::Stack;

const SCRIPTS: [(&str, &str); 6] = [
    ("cargo", include_str!("tools/cargo")),
    ("cargo-licences", include_str!("tools/cargo-licences")),
    ("host-gcc", include_str!("tools/host-gcc")),
    ("partial-gcc", include_str!("tools/partial-gcc")),
    ("rustc", include_str!("tools/rustc")),
    ("zig-cc", include_str!("tools/zig-cc")),
];

const ALIASES: [(&str, &str); 10] = [
    ("cc", "zig-cc cc"),
    ("c++", "zig-cc c++"),
    ("gcc", "zig-cc cc"),
    ("g++", "zig-cc c++"),
    ("mpicc", "zig-cc cc -lmpi"),
    ("mpicxx", "zig-cc c++ -lmpi"),
    ("ld", r#""$TOP/zig/zig" ld.lld"#),
    ("llvm-ar", r#""$TOP/zig/zig" ar"#),
    ("llvm-ranlib", r#""$TOP/zig/zig" ranlib"#),
    ("objcopy", r#"env LD_LIBRARY_PATH="$TOP/rust/lib" "$TOP"/rust/lib/rustlib/*/bin/rust-objcopy"#),
];

/// The tools that a step may use, by the folder in which it finds each.
const TOOLS: [(&str, &str); 7] = [
    ("busybox", "busybox"),
    ("make", "make"),
    ("rust", "rust"),
    ("zig", "zig"),
    ("loader/libc", "host-libc"),
    ("loader/libgcc", "host-libgcc"),
    ("loader/libz", "host-libz"),
];

pub fn inputs(stack: &Stack) -> Result<Inputs> {
    let scripts = SCRIPTS.map(|(name, text)| (name.to_owned(), Node::file(text)));
    let alias =
        |(name, command)| (String::from(name), Node::file(format!("#!/bin/sh\nexec {command} \"$@\"\n")));
    let bin: Files = scripts.into_iter().chain(ALIASES.map(alias)).collect();
    let mut inputs = Inputs::from([("bin".to_owned(), Input::Files(bin))]);
    for (folder, tool) in TOOLS {
        inputs.insert(folder.to_owned(), Input::Pin(stack.tool(tool)?.clone()));
    }
    Ok(inputs)
}

/// What a step needs besides to compile Rust: the standard library for the host and for the target.
pub fn rust_inputs(stack: &Stack) -> Result<Inputs> {
    let std =
        |arch| Ok((format!("std/{arch}"), Input::Pin(stack.tool(&format!("rust-std-{arch}"))?.clone())));
    [Arch::X86_64, stack.arch].into_iter().map(std).collect()
}

/// A whole script, for the stack's architecture.
pub fn script(stack: &Stack, body: &str) -> Result<String> {
    let variables = [
        format!("ARCH={}", stack.arch),
        format!("GLIBC={}", stack.glibc_version()),
        format!("C_FLAGS={}", quote(&stack.flags.c_flags)?),
        format!("TARGET_FLAGS={}", quote(&stack.flags.rust_flags)?),
    ];
    Ok(format!("export {}\n{}\n{body}", quote(variables)?, include_str!("prelude.sh")))
}
