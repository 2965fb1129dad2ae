//! The Fortran bindings: `mpif.h`, the sources of the modules, and the C of `libmpifort`.

mod constants;
mod glue;
mod interfaces;

use anyhow::{Result, bail};

use crate::NOTICE;
use crate::constants::Section;
use crate::functions::{Function, Parameter, Passing};

/// How Fortran passes a kind of parameter. The head of `kinds.txt` explains each.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    Unbound,
    Absent,
    Number(&'static str),
    Handle,
    File,
    Index,
    Key,
    Room,
    Narrow,
    Weights,
    Errcodes,
    Ranges,
    Reference,
    Status,
    IntegerStatus,
    TypedStatus,
    Buffer,
    Place,
    Location,
    Pointer,
    Detached,
    Text,
    Name,
    TextOut,
    Commands,
    Argv,
    Argvs,
    Procedure,
    Conversion,
}

const INTEGER: &str = "integer(4)";
const ADDRESS: &str = "integer(MPI_ADDRESS_KIND)";

impl Form {
    pub fn named(name: &str) -> Result<Form> {
        Ok(match name {
            "-" => Self::Unbound,
            "absent" => Self::Absent,
            "integer" => Self::Number(INTEGER),
            "logical" => Self::Number("logical(4)"),
            "address" => Self::Number(ADDRESS),
            "count" => Self::Number("integer(MPI_COUNT_KIND)"),
            "offset" => Self::Number("integer(MPI_OFFSET_KIND)"),
            "double" => Self::Number("real(8)"),
            "handle" => Self::Handle,
            "file" => Self::File,
            "index" => Self::Index,
            "key" => Self::Key,
            "room" => Self::Room,
            "narrow" => Self::Narrow,
            "weights" => Self::Weights,
            "errcodes" => Self::Errcodes,
            "ranges" => Self::Ranges,
            "reference" => Self::Reference,
            "status" => Self::Status,
            "integer-status" => Self::IntegerStatus,
            "typed-status" => Self::TypedStatus,
            "buffer" => Self::Buffer,
            "place" => Self::Place,
            "location" => Self::Location,
            "pointer" => Self::Pointer,
            "detached" => Self::Detached,
            "text" => Self::Text,
            "name" => Self::Name,
            "text-out" => Self::TextOut,
            "commands" => Self::Commands,
            "argv" => Self::Argv,
            "argvs" => Self::Argvs,
            "procedure" => Self::Procedure,
            "conversion" => Self::Conversion,
            _ => bail!("`{name}` is no Fortran form"),
        })
    }

    /// Whether it takes a variable of any type and rank.
    fn is_choice(self) -> bool {
        matches!(self, Self::Buffer | Self::Place | Self::Location)
    }
}

/// `mpif.h` and the module `mpi` have the same procedures.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Style {
    Classic,
    F08,
}

/// One function, as one style has it.
#[derive(Clone, Copy)]
struct Binding<'a> {
    function: &'a Function,
    style: Style,
}

impl<'a> Binding<'a> {
    fn all(functions: &'a [Function], style: Style) -> impl Iterator<Item = Binding<'a>> {
        let has = move |function: &&Function| match style {
            Style::Classic => !function.is_large(),
            Style::F08 => !function.has("classic"),
        };
        let bound = functions.iter().filter(|function| !function.has("c"));
        bound.filter(has).map(move |function| Binding { function, style })
    }

    /// The name of the procedure itself, which a profiling library defines.
    fn specific(self) -> String {
        let suffix = match self.style {
            Style::Classic => "",
            Style::F08 if self.any(|it| it.kind.fortran.is_choice()) => "_f08ts",
            Style::F08 => "_f08",
        };
        format!("{}{suffix}", self.function.label)
    }

    fn parameters(self) -> impl Iterator<Item = &'a Parameter> {
        self.function.parameters.iter().filter(|parameter| parameter.kind.fortran != Form::Absent)
    }

    fn any(self, test: impl Fn(&Parameter) -> bool) -> bool {
        self.parameters().any(test)
    }

    fn takes(self, kind: &str) -> bool {
        self.any(|parameter| parameter.kind.name == kind)
    }

    /// The standard gives none to a function that returns a value, or that C lets take any arguments.
    fn has_ierror(self) -> bool {
        self.function.returns.is_none() && self.function.named().count() == self.function.parameters.len()
    }

    fn request(self) -> Option<&'a Parameter> {
        self.parameters().find(|it| it.kind.name == "Request" && it.passing == Passing::Returned)
    }

    /// Whether the library goes on using a buffer after the call, with no request to say for how long.
    fn keeps(self, buffer: &Parameter) -> bool {
        let outlasts = self.takes("Win") || self.takes("File") && !self.takes("Status");
        buffer.kind.fortran == Form::Place || outlasts && self.request().is_none()
    }
}

/// Each file's name and content. `read` gives a file of the table's `fortran` folder.
pub fn files(
    read: impl Fn(&str) -> Result<String>,
    sections: &[Section],
    functions: &[Function],
) -> Result<Vec<(&'static str, String)>> {
    for Binding { function, .. } in
        [Style::Classic, Style::F08].map(|it| Binding::all(functions, it)).into_iter().flatten()
    {
        if let Some(parameter) = function.parameters.iter().find(|it| it.kind.fortran == Form::Unbound) {
            bail!(
                "Fortran cannot pass {} of {}; give it another kind, or mark it @c",
                parameter.name,
                function.name
            );
        }
    }
    // In a template, a line that starts with @ stands for a generated part, or for another file.
    let expand = |line: &str| {
        Ok(match line.strip_prefix('@') {
            None => format!("{line}\n"),
            Some("numbers") => constants::numbers(sections)?,
            Some("integer handles") => constants::handles(sections, Style::Classic)?,
            Some("typed handles") => constants::handles(sections, Style::F08)?,
            Some("handle types") => constants::handle_types(sections),
            Some("functions") => interfaces::externals(functions),
            Some("interfaces") => interfaces::classic(functions),
            Some("f08 interfaces") => interfaces::f08(functions),
            Some(file) => read(file)?,
        })
    };
    let mut files = vec![("bindings.c", glue::library(sections, functions))];
    for name in ["mpif.h", "mpi.F90", "mpi_f08.F90"] {
        let text = read(name)?.lines().map(expand).collect::<Result<String>>()?;
        files.push((name, format!("! {NOTICE}\n{text}")));
    }
    Ok(files)
}
