//! Reads `functions.txt` and `kinds.txt`, whose heads describe their syntax.

use std::collections::HashMap;

use anyhow::{Context, Result, bail, ensure};

use crate::Abi;

#[derive(Clone)]
pub struct Kind {
    pub name: String,
    /// An `@` marks where the parameter's name goes, if not at the end.
    pub c: String,
    pub rust: String,
    pub class: String,
    large: Option<String>,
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
    fn kind(&self, name: &str, is_large: bool) -> Result<Kind> {
        let kind = self.kinds.get(name).with_context(|| format!("no kind is called `{name}`"))?;
        kind.large.as_ref().filter(|_| is_large).map_or(Ok(kind.clone()), |large| self.kind(large, false))
    }

    fn parameters(&self, words: &[&str], is_large: bool) -> Result<Vec<Parameter>> {
        let mut all = Vec::new();
        for word in words {
            let (bare, first) = (word.trim_matches(['(', ')']), all.len());
            match bare.split_once(':') {
                Some((name, kind)) => all.push(self.parameter(name, kind, is_large)?),
                None => all.extend(self.parameters(
                    self.phrases.get(bare).with_context(|| format!("no phrase is called `{bare}`"))?,
                    is_large,
                )?),
            }
            let last = all.len() - 1;
            all[first].opens |= word.starts_with('(');
            all[last].closes |= word.ends_with(')');
        }
        Ok(all)
    }

    fn parameter(&self, name: &str, spelling: &str, is_large: bool) -> Result<Parameter> {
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
        let (kind, is_used) = (self.kind(kind.trim_end_matches(']'), is_large)?, !name.starts_with('_'));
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
            for (is_large, suffix) in
                [(false, ""), (true, "_c")].into_iter().take(1 + usize::from(words[0].ends_with('+')))
            {
                all.push(Function {
                    name: format!("{}{name}{suffix}", if name.starts_with("MPI") { "" } else { "MPI_" }),
                    parameters: self.parameters(&[&words[1..], more].concat(), is_large)?,
                    returns: returns.map(|kind| self.kind(kind, is_large)).transpose()?,
                    target: target.clone(),
                    wrapper: wrapper.map(|wrapper| format!("{}::{wrapper}", self.module)),
                    flags: flags.clone(),
                });
            }
        }
        Ok(all)
    }
}

pub fn parse(functions: &str, kinds: &str) -> Result<Vec<Function>> {
    let (mut reader, mut all) = (Reader::default(), Vec::new());
    for line in crate::lines(kinds) {
        let columns: Vec<&str> = line.split('|').map(str::trim).collect();
        ensure!(columns.len() >= 4, "kinds.txt: `{line}` has too few columns");
        let [name, c, rust, class] = [0, 1, 2, 3].map(|column| columns[column].to_owned());
        reader.kinds.insert(
            columns[0],
            Kind { name, c, rust, class, large: columns.get(4).map(|&large| large.into()) },
        );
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
