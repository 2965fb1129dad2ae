//! Declares the procedures.

use super::{ADDRESS, Binding, Form, INTEGER, Style};
use crate::functions::{Function, Parameter, Passing};

/// A dummy argument.
struct Dummy<'a> {
    name: &'a str,
    of_type: String,
    attributes: &'static str,
    shape: String,
}

impl<'a> Dummy<'a> {
    fn new(parameter: &'a Parameter, binding: Binding<'_>, c_pointers: bool) -> Self {
        let (form, is_f08) = (parameter.kind.fortran, binding.style == Style::F08);
        let c_type = parameter.kind.c.trim_end_matches([' ', '*']);
        let is_array = matches!(parameter.passing, Passing::ConstArray | Passing::Array);
        let list = if is_array { "(*)" } else { "" };
        let (of_type, shape): (String, String) = match form {
            Form::Number(of_type) => (of_type.into(), list.into()),
            Form::Handle | Form::File if is_f08 => (format!("type({c_type})"), list.into()),
            Form::Ranges => (INTEGER.into(), "(3, *)".into()),
            Form::TypedStatus => ("type(MPI_Status)".into(), list.into()),
            Form::Status if is_f08 => ("type(MPI_Status)".into(), list.into()),
            Form::Status | Form::IntegerStatus => {
                (INTEGER.into(), format!("(MPI_STATUS_SIZE{})", if is_array { ", *" } else { "" }))
            }
            Form::Pointer | Form::Detached if is_f08 || c_pointers => ("type(c_ptr)".into(), list.into()),
            Form::Pointer | Form::Reference => (ADDRESS.into(), list.into()),
            Form::Buffer | Form::Place | Form::Location | Form::Detached => {
                ("type(*)".into(), if is_f08 { "(..)" } else { "(*)" }.into())
            }
            Form::Argvs => ("character(*)".into(), format!("({}, *)", binding.function.parameters[0].name)),
            Form::Text | Form::Name | Form::TextOut | Form::Commands | Form::Argv => {
                ("character(*)".into(), list.into())
            }
            Form::Procedure | Form::Conversion if is_f08 => (format!("procedure({c_type})"), list.into()),
            Form::Procedure | Form::Conversion => ("external".into(), list.into()),
            _ => (INTEGER.into(), list.into()),
        };
        // The module `mpi` declares no intents, as old programs were never held to them.
        let is_read = parameter.kind.c.starts_with("const");
        let attributes = match parameter.passing {
            _ if !is_f08 => "",
            _ if form.is_choice() => {
                let is_lasting = form != Form::Buffer
                    || !parameter.is_used
                    || binding.request().is_some()
                    || binding.keeps(parameter);
                match (is_read && form == Form::Buffer, is_lasting) {
                    (true, true) => ", intent(in), asynchronous",
                    (true, false) => ", intent(in)",
                    (false, true) => ", asynchronous",
                    (false, false) => "",
                }
            }
            _ if matches!(form, Form::Procedure | Form::Conversion | Form::TextOut | Form::Reference) => "",
            _ if parameter.kind.c == "void *" => "",
            _ if matches!(form, Form::Commands | Form::Argv | Form::Argvs) => ", intent(in)",
            Passing::Value | Passing::Read | Passing::ConstArray => ", intent(in)",
            Passing::Returned => ", intent(out)",
            Passing::Updated | Passing::Pointer | Passing::Array => "",
        };
        Dummy { name: &parameter.name, of_type, attributes, shape }
    }

    /// What tells the procedures of one generic name apart. All kinds of 8 bytes are one to a compiler.
    fn distinction(&self) -> &str {
        match &self.of_type {
            of_type if of_type.starts_with("procedure") => "procedure",
            of_type if of_type.ends_with("_KIND)") => ADDRESS,
            of_type => of_type,
        }
    }
}

/// A statement, continued so as to stay within the 132 columns of free form.
fn statement(start: &str, items: impl IntoIterator<Item = String>, end: &str) -> String {
    let mut text = start.to_owned();
    for (index, item) in items.into_iter().enumerate() {
        let column = text.len() - text.rfind('\n').unwrap_or(0);
        text += match index {
            0 => "",
            _ if column + item.len() > 120 => ", &\n    ",
            _ => ", ",
        };
        text += &item;
    }
    text + end + "\n"
}

fn dummies(binding: Binding<'_>, c_pointers: bool) -> Vec<Dummy<'_>> {
    let mut all = Vec::from_iter(binding.parameters().map(|it| Dummy::new(it, binding, c_pointers)));
    let attributes = if binding.style == Style::F08 { ", optional, intent(out)" } else { "" };
    let ierror = Dummy { name: "ierror", of_type: INTEGER.into(), attributes, shape: String::new() };
    all.extend(binding.has_ierror().then_some(ierror));
    all
}

fn returned_type(function: &Function) -> Option<&'static str> {
    match function.returns.as_ref()?.fortran {
        Form::Number(of_type) => Some(of_type),
        _ => Some(INTEGER),
    }
}

fn body(name: &str, binding: Binding<'_>, c_pointers: bool) -> String {
    let mut dummies = dummies(binding, c_pointers);
    let returned = returned_type(binding.function);
    let word = if returned.is_some() { "function" } else { "subroutine" };
    let mut text = statement(&format!(" {word} {name}("), dummies.iter().map(|it| it.name.into()), ")");
    text += "  import\n";
    text.extend(returned.map(|of_type| format!("  {of_type} :: {name}\n")));
    if binding.style == Style::Classic {
        for Dummy { name, .. } in dummies.iter().filter(|it| it.of_type == "type(*)") {
            text += &format!("  !GCC$ ATTRIBUTES NO_ARG_CHECK :: {name}\n  !DIR$ IGNORE_TKR {name}\n");
        }
    }
    while let Some(first) = dummies.first() {
        let start = format!("  {}{} :: ", first.of_type, first.attributes);
        let key = (first.of_type.clone(), first.attributes);
        let alike = dummies.extract_if(.., |it| it.of_type == key.0 && it.attributes == key.1);
        text += &statement(&start, alike.map(|it| format!("{}{}", it.name, it.shape)), "");
    }
    text + " end " + word + "\n"
}

/// Declares a procedure's profiling form to be like it, which halves the source.
fn profiled(name: &str) -> String {
    format!("procedure({name}) :: P{name}\n")
}

/// For `mpif.h`, which needs only the types of those that return a value.
pub fn externals(functions: &[Function]) -> String {
    let declare = |Binding { function, .. }: Binding<'_>| {
        let (of_type, name) = (returned_type(function)?.to_uppercase(), function.label.to_uppercase());
        Some(format!("      {of_type} {name}, P{name}\n      EXTERNAL {name}, P{name}\n"))
    };
    Binding::all(functions, Style::Classic).filter_map(declare).collect()
}

/// The second name of a classic procedure that returns an address, which takes a `TYPE(C_PTR)` for it.
pub fn with_c_pointer(binding: Binding<'_>) -> Option<String> {
    binding.any(|it| it.kind.fortran == Form::Pointer).then(|| format!("{}_cptr", binding.specific()))
}

pub fn classic(functions: &[Function]) -> String {
    let declare = |binding: Binding<'_>| {
        let name = binding.specific();
        let Some(other) = with_c_pointer(binding) else {
            return format!("interface\n{}end interface\n{}", body(&name, binding, false), profiled(&name));
        };
        // A generic may have the name of one of its procedures only if it holds that one's body.
        let generic = |prefix| {
            let [first, second] = [(&name, false), (&other, true)]
                .map(|(name, c_pointers)| body(&format!("{prefix}{name}"), binding, c_pointers));
            format!("interface {prefix}{name}\n{first}{second}end interface\n")
        };
        generic("") + &generic("P")
    };
    Binding::all(functions, Style::Classic).map(declare).collect()
}

/// A large-count form shares its generic name, unless a compiler could not tell the two apart.
pub fn f08(functions: &[Function]) -> String {
    let mut generics: Vec<(&str, Vec<Binding<'_>>)> = Vec::new();
    let signature =
        |binding| Vec::from_iter(dummies(binding, true).iter().map(|it| it.distinction().to_owned()));
    for binding in Binding::all(functions, Style::F08) {
        let name = binding.function.label.as_str();
        match generics.iter_mut().find(|(generic, _)| name.strip_suffix("_c") == Some(generic)) {
            Some((_, members)) if signature(members[0]) != signature(binding) => members.push(binding),
            _ => generics.push((name, vec![binding])),
        }
    }
    let declare = |(generic, members): (&str, Vec<Binding<'_>>)| {
        let names = Vec::from_iter(members.iter().map(|it| it.specific()));
        let bodies = String::from_iter(names.iter().zip(members).map(|(name, it)| body(name, it, true)));
        let (likenesses, list) = (String::from_iter(names.iter().map(|it| profiled(it))), names.join(", P"));
        format!(
            "interface {generic}\n{bodies}end interface\n{likenesses}interface P{generic}\n procedure P{list}\nend interface\n"
        )
    };
    generics.into_iter().map(declare).collect()
}
