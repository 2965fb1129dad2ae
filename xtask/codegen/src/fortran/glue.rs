//! Writes the entry points of `libmpifort`, in terms of `runtime/abi/fortran/binding.h`.

use std::collections::HashMap;

use super::{Binding, Form, Style, constants, interfaces};
use crate::constants::Section;
use crate::functions::{Function, Parameter, Passing};
use crate::rust::OWNERS;
use crate::{NOTICE, c};

/// An entry point in the making.
#[derive(Default)]
struct Glue {
    declarations: Vec<String>,
    /// The lengths of strings, which follow all other arguments.
    lengths: Vec<String>,
    before: String,
    arguments: Vec<String>,
    after: String,
    /// Arguments that a section supplies, by the name of the parameter.
    replaced: HashMap<String, String>,
    may_refuse: bool,
}

impl Glue {
    fn add(&mut self, binding: Binding<'_>, index: usize) {
        let parameters = &binding.function.parameters;
        let Parameter { name, kind, passing, .. } = &parameters[index];
        let (is_value, is_f08) = (*passing == Passing::Value, binding.style == Style::F08);
        // Lists that need converting have their length in the first parameter.
        let length = &parameters[0].name;
        let (declared, argument) = match kind.fortran {
            Form::Unbound | Form::Absent => {
                return self.arguments.extend((kind.c != "...").then(|| "0".into()));
            }
            form if form.is_choice() && is_f08 => ("struct descriptor", self.section(binding, index)),
            Form::Buffer | Form::Location => ("void", format!("c_buffer({name})")),
            Form::Place => ("void", format!("c_place({name})")),
            Form::Number(_) | Form::Handle if is_value && !kind.c.ends_with('*') => {
                (&*kind.c, format!("*{name}"))
            }
            Form::Key if is_value => ("int", format!("c_key(*{name})")),
            Form::File if is_value => ("int", format!("PMPI_File_f2c(*{name})")),
            Form::File => {
                self.before += &format!("MPI_File {name}_c = PMPI_File_f2c(*{name}); ");
                self.after += &format!("*{name} = PMPI_File_c2f({name}_c); ");
                ("int", format!("&{name}_c"))
            }
            Form::Index => {
                // Several indices come straight after their number. A call that fails may set neither.
                let is_list = *passing == Passing::Array;
                let holder = if is_list { &parameters[index - 1].name } else { name };
                let count = if is_list { format!("*{holder}") } else { "1".into() };
                self.before += &format!("*{holder} = MPI_UNDEFINED; ");
                self.after += &format!("fortran_indices({name}, {count}); ");
                ("int", name.clone())
            }
            Form::Room => {
                self.before += &format!("int {name}_c = *{name} + (*{name} > 0 && *{name} < INT32_MAX); ");
                self.after += &format!("*{name} = {name}_c - ({name}_c > 0); ");
                ("int", format!("&{name}_c"))
            }
            Form::Narrow if is_value => ("int", format!("*{name}")),
            Form::Narrow if *passing == Passing::Returned => {
                self.before += &format!("MPI_Aint {name}_c = 0; ");
                self.after += &format!("*{name} = (int){name}_c; ");
                ("int", format!("&{name}_c"))
            }
            Form::Narrow => ("int", self.owned(name, format!("c_addresses({name}, *{length})"))),
            Form::Weights => ("int", format!("c_weights({name})")),
            Form::Errcodes => ("int", format!("c_errcodes({name})")),
            Form::Status => ("MPI_Status", format!("c_status({name})")),
            Form::Conversion => ("void", format!("c_conversion({name})")),
            Form::Detached => {
                // Only `mpi_f08` has room for an address there.
                self.before += &format!("void *{name}_c = NULL; ");
                self.after.extend(is_f08.then(|| format!("*{name} = fortran_place({name}_c); ")));
                ("void *", format!("&{name}_c"))
            }
            Form::Text => self.text(name, "c_text", ""),
            Form::Name => self.text(name, "c_name", ""),
            Form::Argv => self.rooted_text(binding, name, "c_argv", ""),
            Form::Commands => self.rooted_text(binding, name, "c_commands", &format!(", *{length}")),
            Form::Argvs => self.rooted_text(binding, name, "c_argvs", &format!(", *{length}")),
            Form::TextOut => {
                self.lengths.push(format!("size_t {name}_length"));
                self.before += &format!("returned_text {name}_c; expect_text({name}_c); ");
                self.after += &format!("fortran_text({name}, {name}_length, {name}_c); ");
                ("char", format!("{name}_c"))
            }
            Form::Number(_) | Form::Handle | Form::Key if !is_value => (&*kind.c, name.clone()),
            _ => ("void", name.clone()),
        };
        self.declarations.push(format!("{declared} *{name}"));
        self.arguments.push(self.replaced.remove(name).unwrap_or(argument));
    }

    fn owned(&mut self, name: &str, value: String) -> String {
        self.before += &format!("OWNED {name}_c = {value}; ");
        format!("{name}_c")
    }

    fn text(&mut self, name: &str, convert: &str, more: &str) -> (&'static str, String) {
        self.lengths.push(format!("size_t {name}_length"));
        ("char", self.owned(name, format!("{convert}({name}, {name}_length{more})")))
    }

    /// A list of strings has no end on ranks other than the root, where it means nothing.
    fn rooted_text(
        &mut self,
        binding: Binding<'_>,
        name: &str,
        convert: &str,
        more: &str,
    ) -> (&'static str, String) {
        let of_kind = |kind: &str| binding.parameters().find(|it| it.kind.name == kind).map(|it| &it.name);
        let condition = of_kind("Root")
            .zip(of_kind("Comm"))
            .map(|(root, comm)| format!("!is_root(*{root}, *{comm}) ? NULL : "));
        self.text(name, &(condition.unwrap_or_default() + convert), more)
    }

    /// A choice buffer of `mpi_f08`.
    fn section(&mut self, binding: Binding<'_>, index: usize) -> String {
        let parameters = &binding.function.parameters;
        let buffer @ Parameter { name, kind, .. } = &parameters[index];
        // In a collective or a local reduction, one count and datatype also describe other data.
        let is_one_sided = binding.takes("Win");
        let is_alone = !binding.function.has("forms") && (is_one_sided || !binding.takes("Op"));
        let layout = match &parameters[index + 1..] {
            [count, datatype, ..] if count.kind.class == "Count" && datatype.kind.name == "Datatype" => {
                is_alone.then_some((&count.name, &datatype.name))
            }
            _ => None,
        };
        // A one-sided call with no count moves one item.
        let is_one = kind.fortran == Form::Buffer && is_one_sided && layout.is_none();
        let uses = [
            ("WRITTEN", !kind.c.starts_with("const")),
            ("TYPED", layout.is_some()),
            ("KEPT", binding.keeps(buffer)),
            ("FIRST", kind.fortran == Form::Location || is_one || !buffer.is_used),
        ];
        let uses = Vec::from_iter(uses.into_iter().filter(|(_, holds)| *holds).map(|(name, _)| name));
        let uses = if uses.is_empty() { "0".into() } else { uses.join(" | ") };
        let described = layout.map_or("0, 0".into(), |(count, datatype)| format!("*{count}, *{datatype}"));
        if let Some((count, datatype)) = layout {
            self.replaced.insert(count.clone(), format!("{name}_c.count"));
            self.replaced.insert(datatype.clone(), format!("{name}_c.datatype"));
        }
        let request = binding.request().map_or("NULL".into(), |it| format!("code ? NULL : {}", it.name));
        self.may_refuse = true;
        self.before += &format!(
            "struct section {name}_c; open_section(&{name}_c, {name}, {uses}, {described}, &refusal); "
        );
        self.after += &format!("close_section(&{name}_c, {request}); ");
        if kind.fortran == Form::Place {
            format!("c_place({name}_c.address)")
        } else {
            format!("{name}_c.address")
        }
    }
}

/// What follows the name in a `BINDING`.
fn definition(binding: Binding<'_>) -> String {
    let mut glue = Glue::default();
    (0..binding.function.parameters.len()).for_each(|index| glue.add(binding, index));
    let Glue { mut declarations, lengths, before, arguments, after, may_refuse, .. } = glue;
    declarations.extend(binding.has_ierror().then(|| "int *ierror".into()));
    declarations.extend(lengths);
    let call = format!("call({})", arguments.join(", "));
    let body = match binding.function.returns {
        Some(_) => format!("return {call};"),
        None if !binding.has_ierror() => format!("{call};"),
        None if may_refuse => {
            // The error goes to the handler that the call itself would have used.
            let mut passed = binding.function.parameters.iter().zip(&arguments);
            let owner =
                passed.find(|(it, _)| OWNERS.contains(&&*it.kind.name) && it.passing == Passing::Value);
            let (kind, handle) =
                owner.map_or(("Comm", "MPI_COMM_NULL"), |(it, handle)| (&it.kind.name, handle));
            let refuse = format!("PMPIR_F_Refuse_{kind}({:?}, refusal, {handle})", binding.function.label);
            format!(
                "const char *refusal = NULL; {before}int code = refusal ? {refuse} : {call}; {after}RETURN(code);"
            )
        }
        None => format!("{before}int code = {call}; {after}RETURN(code);"),
    };
    let declarations = if declarations.is_empty() { "void".into() } else { declarations.join(", ") };
    format!("{}, ({declarations}), {body}", binding.function.name)
}

pub fn library(sections: &[Section], functions: &[Function]) -> String {
    let mut text = format!("/* {NOTICE} */\n#include \"binding.h\"\n\n");
    for (index, handle) in constants::handle_names(sections).enumerate() {
        text += &format!("HANDLE_TYPE({}, {})\n", constants::short(handle), index + 1);
    }
    for function in functions.iter().filter(|function| function.has("hidden")) {
        text.extend(["", "P"].map(|prefix| c::prototype(prefix, function)));
    }
    // Without a choice buffer, the two styles mostly have the same code.
    let mut defined = HashMap::new();
    for binding in Binding::all(functions, Style::Classic).chain(Binding::all(functions, Style::F08)) {
        let (name, definition) = (binding.specific().to_lowercase(), definition(binding));
        let returns = binding.function.returns.as_ref().map_or("void", |kind| &kind.c);
        text += &match defined.get(&definition) {
            Some(first) => format!("SYNONYM({name}, {first})\n"),
            None => format!("BINDING({returns}, {name}, {definition})\n"),
        };
        if binding.style == Style::Classic {
            text += &format!("SPELLINGS({name}, {:?})\n", name.to_uppercase());
            if let Some(other) = interfaces::with_c_pointer(binding).map(|other| other.to_lowercase()) {
                text +=
                    &format!("SYNONYM({other}, {name})\nSPELLINGS({other}, {:?})\n", other.to_uppercase());
            }
        }
        defined.entry(definition).or_insert(name);
    }
    text
}
