//! Reads `functions.txt` and `kinds.txt`, whose heads describe their syntax.

use std::collections::HashMap;

use anyhow::{Context, Result, bail, ensure};

use crate::Abi;
use crate::fortran::Form;

#[derive(Clone)]
pub struct Kind {
    pub name: String,
    /// An `@` marks where the parameter's name goes, if not at the end.
    pub c: String,
    pub rust: String,
    pub class: String,
    pub fortran: Form,
    variant: Option<(Variant, String)>,
}

/// A further form of a function, in which some parameters have other kinds.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Variant {
    Large,
    Fortran,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Passing {
    Value,
    Read,
    Returned,
    Updated,
    Pointer,
    ConstArray,
    Array,
}

#[derive(Clone)]
pub struct Parameter {
    pub name: String,
    pub kind: Kind,
    pub passing: Passing,
    pub is_used: bool,
    /// Whether a tuple starts, or ends, with it.
    pub opens: bool,
    pub closes: bool,
}

#[derive(Clone)]
pub struct Function {
    pub name: String,
    /// The name that users know it by, which differs for a hidden form.
    pub label: String,
    pub parameters: Vec<Parameter>,
    pub returns: Option<Kind>,
    /// The path of the Rust function.
    pub target: String,
    /// A function to pass the target's result through.
    pub wrapper: Option<String>,
    flags: Vec<String>,
}

impl Function {
    pub fn has(&self, flag: &str) -> bool {
        self.flags.iter().any(|own| own == flag)
    }

    pub fn is_large(&self) -> bool {
        self.name.ends_with("_c")
    }

    pub fn is_in(&self, abi: Abi) -> bool {
        abi == Abi::Mpich || !self.has("mpich")
    }

    /// The parameters that have names, which is all but C's `...`.
    pub fn named(&self) -> impl Iterator<Item = &Parameter> {
        self.parameters.iter().filter(|parameter| parameter.kind.c != "...")
    }
}

#[derive(Default)]
struct Reader<'a> {
    kinds: HashMap<&'a str, Kind>,
    phrases: HashMap<&'a str, Vec<&'a str>>,
    module: &'a str,
    prefix: &'a str,
    flags: Vec<&'a str>,
}

impl<'a> Reader<'a> {
    fn kind(&self, name: &str, variant: Option<Variant>) -> Result<Kind> {
        let kind = self.kinds.get(name).with_context(|| format!("no kind is called `{name}`"))?;
        match &kind.variant {
            Some((its, other)) if Some(*its) == variant => self.kind(other, None),
            _ => Ok(kind.clone()),
        }
    }

    fn parameters(&self, words: &[&str], variant: Option<Variant>) -> Result<Vec<Parameter>> {
        let mut all = Vec::new();
        for word in words {
            let (bare, first) = (word.trim_matches(['(', ')']), all.len());
            match bare.split_once(':') {
                Some((name, kind)) => all.push(self.parameter(name, kind, variant)?),
                None => all.extend(self.parameters(
                    self.phrases.get(bare).with_context(|| format!("no phrase is called `{bare}`"))?,
                    variant,
                )?),
            }
            let last = all.len() - 1;
            all[first].opens |= word.starts_with('(');
            all[last].closes |= word.ends_with(')');
        }
        Ok(all)
    }

    fn parameter(&self, name: &str, spelling: &str, variant: Option<Variant>) -> Result<Parameter> {
        let (marks, kind) =
            spelling.split_at(spelling.find(char::is_alphabetic).context("a parameter has no kind")?);
        let passing = match marks {
            "" => Passing::Value,
            "<" => Passing::Read,
            ">" => Passing::Returned,
            "&" => Passing::Updated,
            "*" => Passing::Pointer,
            "[" => Passing::ConstArray,
            "[*" => Passing::Array,
            _ => bail!("`{marks}` is no way to pass a parameter"),
        };
        let (kind, is_used) = (self.kind(kind.trim_end_matches(']'), variant)?, !name.starts_with('_'));
        Ok(Parameter {
            name: name.trim_start_matches('_').into(),
            kind,
            passing,
            is_used,
            opens: false,
            closes: false,
        })
    }

    /// Every function that one line stands for.
    fn functions(&self, line: &'a str) -> Result<Vec<Function>> {
        let (flags, mut words): (Vec<&str>, Vec<&str>) =
            line.split_whitespace().partition(|word| word.starts_with('@'));
        let flags: Vec<String> = flags.iter().chain(&self.flags).map(|flag| flag[1..].into()).collect();
        let mut take_after =
            |mark: &str| words.iter().position(|&word| word == mark).and_then(|at| words.split_off(at).pop());
        let (target, returns) = (take_after("="), take_after("->"));
        let name = words[0].trim_end_matches('+');
        let target = match target {
            Some(path)
                if path.split('<').next().is_some_and(|path| path.trim_end_matches(':').contains("::")) =>
            {
                path.into()
            }
            Some(function) => format!("{}::{function}", self.module),
            None => {
                format!("{}::{}", self.module, name.strip_prefix(self.prefix).unwrap_or(name).to_lowercase())
            }
        };
        let mut forms = vec![(name.to_owned(), None, &[][..])];
        if flags.iter().any(|flag| flag == "forms") {
            forms[0].1 = Some("blocking");
            forms.push((format!("I{}", name.to_lowercase()), Some("nonblocking"), &["request"]));
            forms.push((format!("{name}_init"), Some("persistent"), &["_info:Info", "request"]));
        }
        let mut all = Vec::new();
        for (name, wrapper, more) in forms {
            let form = |variant, suffix| {
                let name = format!("{}{name}{suffix}", if name.starts_with("MPI") { "" } else { "MPI_" });
                anyhow::Ok(Function {
                    label: name.clone(),
                    name,
                    parameters: self.parameters(&[&words[1..], more].concat(), variant)?,
                    returns: returns.map(|kind| self.kind(kind, variant)).transpose()?,
                    target: target.clone(),
                    wrapper: wrapper.map(|wrapper| format!("{}::{wrapper}", self.module)),
                    flags: flags.clone(),
                })
            };
            let mut plain = form(None, "")?;
            if plain.parameters.iter().any(|it| matches!(it.kind.variant, Some((Variant::Fortran, _)))) {
                let mut hidden = form(Some(Variant::Fortran), "")?;
                hidden.name = hidden.label.replacen("MPI_", "MPIR_F_", 1);
                hidden.flags.extend(["mpich", "hidden"].map(String::from));
                plain.flags.push("c".into());
                all.push(hidden);
            }
            all.push(plain);
            if words[0].ends_with('+') {
                all.push(form(Some(Variant::Large), "_c")?);
            }
        }
        Ok(all)
    }
}

pub fn parse(functions: &str, kinds: &str) -> Result<Vec<Function>> {
    let (mut reader, mut all) = (Reader::default(), Vec::new());
    for line in crate::lines(kinds) {
        let columns: Vec<&str> = line.split('|').map(str::trim).collect();
        ensure!(columns.len() >= 5, "kinds.txt: `{line}` has too few columns");
        let [name, c, rust, class] = [0, 1, 2, 3].map(|column| columns[column].to_owned());
        let variant = match columns.get(5).map(|column| column.split_once(' ')) {
            None => None,
            Some(Some(("_c", kind))) => Some((Variant::Large, kind.into())),
            Some(Some(("Fortran", kind))) => Some((Variant::Fortran, kind.into())),
            _ => bail!("kinds.txt: `{line}` has no such variant as `{}`", columns[5]),
        };
        let fortran = Form::named(columns[4]).with_context(|| format!("kinds.txt: in `{line}`"))?;
        reader.kinds.insert(columns[0], Kind { name, c, rust, class, fortran, variant });
    }
    for line in crate::lines(functions) {
        match line.trim_matches(['[', ']']).split_whitespace().collect::<Vec<_>>()[..] {
            [module, ref rest @ ..] if line.starts_with('[') => {
                let (flags, prefix): (_, Vec<&str>) = rest.iter().partition(|word| word.starts_with('@'));
                (reader.module, reader.prefix, reader.flags) =
                    (module, prefix.first().copied().unwrap_or(""), flags);
            }
            ["let", name, ref words @ ..] => drop(reader.phrases.insert(name, words.to_vec())),
            _ => all.extend(reader.functions(line).with_context(|| format!("functions.txt: in `{line}`"))?),
        }
    }
    Ok(all)
}
