//! Writes the headers, and the shims that give the entry points their public names.

use std::collections::HashSet;

use crate::constants::Section;
use crate::functions::{Function, Parameter, Passing};
use crate::{Abi, NOTICE};

fn declaration(Parameter { name, kind, passing, .. }: &Parameter) -> String {
    // Arrays are declared as the pointers that they are, or GCC warns of sentinels such as `MPI_UNWEIGHTED`.
    let (before, pointer) = match passing {
        _ if kind.c == "..." => return kind.c.clone(),
        _ if kind.c.contains('@') => return kind.c.replace('@', name),
        Passing::Value => ("", ""),
        Passing::Read | Passing::ConstArray => ("const ", "*"),
        Passing::Returned | Passing::Updated | Passing::Pointer | Passing::Array => ("", "*"),
    };
    format!("{before}{}{}{pointer}{name}", kind.c, if kind.c.ends_with('*') { "" } else { " " })
}

fn list(items: impl Iterator<Item = String>) -> String {
    items.collect::<Vec<_>>().join(", ")
}

/// The return type, and the parameter list.
fn signature(function: &Function) -> (&str, String) {
    let parameters = if function.parameters.is_empty() {
        "void".into()
    } else {
        list(function.parameters.iter().map(declaration))
    };
    (function.returns.as_ref().map_or("int", |kind| &kind.c), parameters)
}

pub fn prototype(prefix: &str, function: &Function) -> String {
    let (returns, parameters) = signature(function);
    format!("{returns} {prefix}{}({parameters});\n", function.name)
}

pub fn header(abi: Abi, types: &str, constants: &[Section], functions: &[Function]) -> String {
    let mut defined = HashSet::new();
    let mut text =
        format!("/* {NOTICE} */\n#ifndef LOCKSTEP_MPI_H\n#define LOCKSTEP_MPI_H\n\n#include <stdint.h>\n\n");
    text += &format!("#ifdef __cplusplus\nextern \"C\" {{\n#endif\n\n{types}");
    for section in constants.iter().filter(|section| section.of(abi).next().is_some()) {
        text += "\n";
        for (constant, value) in section.of(abi).filter(|(constant, _)| defined.insert(&constant.name)) {
            // Plain integers stay usable in `#if`.
            let value = match section.c_type.as_str() {
                "int" if value.starts_with('-') => format!("({value})"),
                "int" => value.into(),
                c_type => format!("(({c_type}){value})"),
            };
            text += &format!("#define {} {value}\n", constant.name);
        }
    }
    for prefix in ["", "P"] {
        text += "\n";
        let public = functions.iter().filter(|function| function.is_in(abi) && !function.has("hidden"));
        text.extend(public.map(|function| prototype(prefix, function)));
    }
    text + "\n#ifdef __cplusplus\n}\n#endif\n\n#endif\n"
}

pub fn shim(abi: Abi, data: &str, functions: &[Function]) -> String {
    let mut text = format!(
        "/* {NOTICE} */
#include \"mpi.h\"

/* PMPI_x jumps to Rust. MPI_x is a weak alias, which a profiling library may replace. */
#define ENTRY(type, name, parameters, arguments) \\
    type lockstep_{0}_##name parameters; \\
    type P##name parameters {{ return lockstep_{0}_##name arguments; }} \\
    type name parameters __attribute__((weak, alias(\"P\" #name)));

{data}
",
        abi.name()
    );
    for function in functions.iter().filter(|function| function.is_in(abi)) {
        let ((returns, parameters), arguments) =
            (signature(function), list(function.named().map(|it| it.name.clone())));
        text += &format!("ENTRY({returns}, {}, ({parameters}), ({arguments}))\n", function.name);
    }
    text
}

pub fn exports() -> String {
    format!("/* {NOTICE} */\n{{\n  global: MPI*; PMPI*;\n  local: *;\n}};\n")
}
