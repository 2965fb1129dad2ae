//! Writes the Rust side, in terms of the macros of `runtime/abi/src`.

use crate::constants::{Form, Section};
use crate::functions::{Function, Parameter, Passing};
use crate::{Abi, NOTICE};

/// Kinds whose objects have error handlers.
pub const OWNERS: [&str; 4] = ["Comm", "Win", "File", "Session"];

fn variable(parameter: &Parameter) -> String {
    format!("{}{}", if parameter.is_used { "" } else { "_" }, parameter.name)
}

fn declaration(parameter: &Parameter) -> String {
    let pointer = match parameter.passing {
        Passing::Value => "",
        Passing::Read | Passing::ConstArray => "*const ",
        Passing::Returned | Passing::Updated | Passing::Pointer | Passing::Array => "*mut ",
    };
    format!("{}: {pointer}{}", variable(parameter), parameter.kind.rust)
}

fn argument(parameter: &Parameter) -> String {
    let (name, class) = (&parameter.name, &parameter.kind.class);
    let value = match parameter.passing {
        Passing::Updated => format!("&mut {name}_value"),
        Passing::Read => format!("load!({name}, {class})"),
        _ => format!("get!({name}, {class})"),
    };
    format!("{}{value}{}", if parameter.opens { "(" } else { "" }, if parameter.closes { ")" } else { "" })
}

fn body(function: &Function) -> String {
    let used = || function.named().filter(|parameter| parameter.is_used);
    let each = |passing: Passing, write: &dyn Fn(&str, &str) -> String| -> Vec<String> {
        used().filter(|it| it.passing == passing).map(|it| write(&it.name, &it.kind.class)).collect()
    };
    if function.returns.is_some() {
        return format!("{}({})", function.target, each(Passing::Value, &|name, _| name.into()).join(", "));
    }
    let arguments: Vec<String> = used().filter(|it| it.passing != Passing::Returned).map(argument).collect();
    let mut call = format!("{}({})", function.target, arguments.join(", "));
    if let Some(wrapper) = &function.wrapper {
        call = format!("{call}.and_then({wrapper})");
    }
    let results = each(Passing::Returned, &|name, _| format!("{name}_value"));
    let steps = [
        each(Passing::Returned, &|name, class| format!("need!({name}, {class});")),
        // A call that fails to make a communicator leaves a null one.
        used()
            .filter(|it| it.passing == Passing::Returned && it.kind.name == "Comm")
            .map(|it| format!("nullify!({});", it.name))
            .collect(),
        each(Passing::Updated, &|name, class| format!("let mut {name}_value = load!({name}, {class});")),
        vec![format!("let returned = {call};")],
        each(Passing::Updated, &|name, class| format!("put!({name}, {class}, {name}_value);")),
        vec![if results.len() == 1 {
            format!("let {} = returned?;", results[0])
        } else {
            format!("let ({}) = returned?;", results.join(", "))
        }],
        each(Passing::Returned, &|name, class| format!("put!({name}, {class}, {name}_value);")),
    ];
    let owner = function.named().find(|it| {
        OWNERS.contains(&it.kind.name.as_str()) && matches!(it.passing, Passing::Value | Passing::Updated)
            || it.kind.name == "Errhandler" && it.passing == Passing::Value
    });
    let errors = match owner {
        _ if function.has("quiet") => "quiet".into(),
        Some(owner) if owner.passing == Passing::Updated => format!("(behind {})", variable(owner)),
        Some(owner) => format!("(of {})", variable(owner)),
        None => "default".into(),
    };
    let entry = if function.has("unlocked") { "unlocked" } else { "enter" };
    format!("call!({}, {entry}, {errors}, {{ {} }})", function.label, steps.concat().join(" "))
}

pub fn entries(functions: &[Function]) -> String {
    let mut text = format!("// {NOTICE}\n");
    for function in functions {
        let parameters: Vec<String> = function.named().map(declaration).collect();
        let returns = function.returns.as_ref().map_or("c_int", |kind| &kind.rust);
        let only = if function.is_in(Abi::Standard) { "entry" } else { "mpich_entry" };
        text += &format!(
            "{only}! {{ {}({}) -> {returns} {{ {} }} }}\n",
            function.name,
            parameters.join(", "),
            body(function)
        );
    }
    text
}

pub fn constants(sections: &[Section]) -> String {
    let mut text = format!("// {NOTICE}\n");
    for (abi, marker) in Abi::ALL.into_iter().zip(["Mpich", "Standard"]) {
        let mut shared = String::new();
        for section in sections {
            let pairs = |by_c_name: bool| -> String {
                section
                    .of(abi)
                    .map(|(it, value)| {
                        format!("\n    {} = {value},", if by_c_name { &it.name } else { &it.rust })
                    })
                    .collect()
            };
            match &section.form {
                Form::Handle { rust, bases } => {
                    text += &format!(
                        "handles! {{ {marker}, {rust}, {};{}\n}}\n",
                        bases[abi as usize],
                        pairs(true)
                    )
                }
                Form::Enum { rust, open } => {
                    let open = open.as_ref().map(|open| format!(", {open}")).unwrap_or_default();
                    text += &format!("enumeration! {{ {marker}, {rust}{open};{}\n}}\n", pairs(false));
                }
                Form::Flags { rust } => text += &format!("flags! {{ {marker}, {rust};{}\n}}\n", pairs(false)),
                Form::Shared => shared += &pairs(true),
                Form::Plain => {}
            }
        }
        text += &format!("shared! {{ {marker};{shared}\n}}\n");
    }
    text
}
