//! Reads `constants.txt`, whose head describes its syntax.

use anyhow::{Context, Result, bail};

use crate::Abi;

pub enum Form {
    Handle { rust: String, bases: [String; 2] },
    Enum { rust: String, open: Option<String> },
    Flags { rust: String },
    Shared,
    Plain,
}

pub struct Section {
    pub form: Form,
    pub c_type: String,
    pub constants: Vec<Constant>,
    /// The one language that has it, if not both.
    only: Option<String>,
}

pub struct Constant {
    pub name: String,
    pub rust: String,
    values: [String; 2],
    fortran_shift: i64,
}

impl Section {
    /// The constants that an ABI has, with their values there.
    pub fn of(&self, abi: Abi) -> impl Iterator<Item = (&Constant, &str)> {
        self.constants
            .iter()
            .map(move |constant| (constant, constant.values[abi as usize].as_str()))
            .filter(|(_, value)| *value != "-" && self.only.as_deref() != Some("fortran"))
    }

    /// The names that Fortran has, with their MPICH values and what to add to those.
    pub fn in_fortran(&self) -> impl Iterator<Item = (&str, &str, i64)> {
        self.constants
            .iter()
            .map(|it| (it.name.as_str(), it.values[Abi::Mpich as usize].as_str(), it.fortran_shift))
            .filter(|(_, value, _)| *value != "-" && self.only.as_deref() != Some("c"))
    }
}

pub fn parse(text: &str) -> Result<Vec<Section>> {
    let mut sections: Vec<Section> = Vec::new();
    for line in crate::lines(text) {
        let mut words: Vec<&str> = line.trim_matches(['[', ']']).split_whitespace().collect();
        let mark = words.pop_if(|word| word.starts_with('@')).map(|word| &word[1..]);
        let (form, c_type) = match words[..] {
            [name, .., mpich, standard] if !line.starts_with('[') => {
                let constant = Constant {
                    name: name.into(),
                    rust: words[1].into(),
                    values: [mpich.into(), standard.into()],
                    fortran_shift: mark.map_or(Ok(0), str::parse).with_context(|| format!("in `{line}`"))?,
                };
                sections.last_mut().context("a constant comes before any section")?.constants.push(constant);
                continue;
            }
            ["handle", c, rust, mpich, standard] => {
                (Form::Handle { rust: rust.into(), bases: [mpich.into(), standard.into()] }, c)
            }
            ["enum", rust] | ["enum", rust, _] => {
                (Form::Enum { rust: rust.into(), open: words.get(2).map(|&open| open.into()) }, "int")
            }
            ["flags", rust] => (Form::Flags { rust: rust.into() }, "int"),
            ["shared", c] => (Form::Shared, c),
            ["plain", c] => (Form::Plain, c),
            _ => bail!("constants.txt: cannot read `{line}`"),
        };
        sections.push(Section {
            form,
            c_type: c_type.into(),
            constants: Vec::new(),
            only: mark.map(String::from),
        });
    }
    Ok(sections)
}
