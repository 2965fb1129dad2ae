//! A TOML file that people write, and errors that point into it.

use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use anyhow::{Context, Error, Result, anyhow, ensure};
use serde::{Deserialize, de::DeserializeOwned};
use serde_spanned::Spanned;

/// Raised only when an older xtask would misread a file.
const FORMAT: u32 = 1;
const MAX_SIZE: u64 = 1 << 20;

pub struct Document {
    pub path: PathBuf,
    pub text: String,
}

impl Document {
    pub fn read(path: &Path) -> Result<Document> {
        let text = (File::open(path).and_then(|file| io::read_to_string(file.take(MAX_SIZE + 1))))
            .with_context(|| format!("cannot read {}", path.display()))?;
        ensure!(text.len() as u64 <= MAX_SIZE, "{} is larger than the limit of 1 MiB", path.display());
        Ok(Document { path: path.to_owned(), text })
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        #[derive(Deserialize)]
        struct Versioned {
            format: Option<Spanned<u32>>,
        }

        match self.deserialize::<Versioned>()?.format {
            None => Err(self.error(0..0, "the format is not stated", "start the file with `format = 1`")),
            Some(format) if *format.get_ref() != FORMAT => Err(self.error(
                format.span(),
                &format!("this xtask reads only format {FORMAT}"),
                "use the Lockstep release that the file was written for",
            )),
            Some(_) => self.deserialize(),
        }
    }

    fn deserialize<T: DeserializeOwned>(&self) -> Result<T> {
        toml_edit::de::from_str(&self.text).map_err(|error| {
            let span = error.span().unwrap_or(0..0);
            // serde's words: "unknown field `a`, expected one of `b`, `c`" and "missing field `a`".
            let message = error.message();
            let names: Vec<&str> = message.split('`').skip(1).step_by(2).collect();
            match (message.split(" `").next(), &names[..]) {
                (Some("unknown field"), [name, known @ ..]) => self.unknown(span, "key", name, known),
                (Some("unknown variant"), [name, known @ ..]) => self.unknown(span, "value", name, known),
                (Some("missing field"), [name]) => {
                    self.error(span, &format!("`{name}` is missing"), &format!("add `{name} = ...` here"))
                }
                _ => self.error(span, message.trim_end(), "docs/recipes.md describes every key"),
            }
        })
    }

    pub fn unknown(&self, span: Range<usize>, kind: &str, name: &str, known: &[impl AsRef<str>]) -> Error {
        self.error(span, &format!("unknown {kind} `{name}`"), &suggest(name, known))
    }

    pub fn error(&self, span: Range<usize>, message: &str, help: &str) -> Error {
        let path = self.path.to_string_lossy();
        let snippet = Snippet::source(&self.text).path(&*path).annotation(AnnotationKind::Primary.span(span));
        // No level: `main` writes the word "error".
        let title = Level::ERROR.no_name().primary_title(message);
        anyhow!(Renderer::plain().render(&[title.element(snippet).element(Level::HELP.message(help))]))
    }
}

/// What to write instead of `name`.
pub fn suggest(name: &str, known: &[impl AsRef<str>]) -> String {
    let name = match name.to_lowercase().as_str() {
        "arm64" | "arm" => "aarch64".to_owned(),
        "amd64" | "x64" => "x86_64".to_owned(),
        other => other.to_owned(),
    };
    let known = || known.iter().map(AsRef::as_ref);
    let likeness = |candidate: &str| strsim::jaro_winkler(&name, candidate);
    match known().max_by(|a, b| likeness(a).total_cmp(&likeness(b))) {
        Some(best) if likeness(best) > 0.8 => format!("did you mean `{best}`?"),
        Some(_) => format!("the choices are {}", known().collect::<Vec<_>>().join(", ")),
        None => "none is defined; remove it".to_owned(),
    }
}
