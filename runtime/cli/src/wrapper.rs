//! The compiler wrappers: they run the system's compiler with this install's header and library.

use std::{
    env,
    ffi::{OsStr, OsString},
    io::{self, Write},
    os::unix::{
        ffi::{OsStrExt, OsStringExt},
        process::CommandExt,
    },
    path::PathBuf,
    process::{Command, ExitCode},
};

use anyhow::{Context, Result, bail};
use lockstep_identity::Identity;
use lockstep_install::Install;
use lockstep_settings::{self as settings, Setting};

struct Language {
    compiler: Setting<OsString>,
    /// MPICH's flag that picks another compiler.
    flag: &'static str,
    /// The variables that other MPIs read, which build scripts already set.
    other_variables: [&'static str; 2],
}

const C: Language =
    Language { compiler: settings::CC, flag: "-cc=", other_variables: ["MPICH_CC", "OMPI_CC"] };
const CXX: Language =
    Language { compiler: settings::CXX, flag: "-cxx=", other_variables: ["MPICH_CXX", "OMPI_CXX"] };

struct Abi {
    include: &'static str,
    library: &'static str,
}

const MPICH_ABI: Abi = Abi { include: "include", library: "mpi" };
const STANDARD_ABI: Abi = Abi { include: "include/mpi_abi", library: "mpi_abi" };

/// With one of these the compiler stops before linking.
const COMPILE_ONLY: [&str; 6] = ["-c", "-S", "-E", "-M", "-MM", "-fsyntax-only"];

pub struct Wrapper {
    language: Language,
    abi: Abi,
}

impl Wrapper {
    pub fn named(name: &str) -> Option<Wrapper> {
        let (name, abi) = name.strip_suffix("_abi").map_or((name, MPICH_ABI), |name| (name, STANDARD_ABI));
        let language = match name {
            "mpicc" => C,
            "mpicxx" | "mpic++" | "mpiCC" => CXX,
            _ => return None,
        };
        Some(Wrapper { language, abi })
    }

    pub fn run(&self, arguments: impl Iterator<Item = OsString>) -> Result<ExitCode> {
        let (mut compiler, mut query, mut passed) = (None, None, Vec::new());
        for argument in arguments {
            if let Some(name) = argument.as_bytes().strip_prefix(self.language.flag.as_bytes()) {
                compiler = Some(OsStr::from_bytes(name).to_owned());
            } else if let Some(asked) = argument.to_str().and_then(query_in) {
                query = Some(asked.to_owned());
            } else {
                passed.push(argument);
            }
        }
        let compiler = self.compiler(compiler)?;
        let install = Install::own()?;
        let include = install.prefix.join(self.abi.include);
        let compile = vec![joined("-I", &include)];
        let link = self.link_flags(&install);
        let command =
            |links: bool| [&compiler[..], &compile, &passed, if links { &link } else { &[] }].concat();
        let links = !passed.iter().any(|argument| COMPILE_ONLY.iter().any(|flag| argument == flag));

        let words = match query.as_deref() {
            None => {
                // Given a library, `cc -v` would try to link a program.
                let idle = passed.iter().all(|argument| argument == "-v");
                return Err(self.execute(&command(links && !idle)));
            }
            Some("show" | "showme") => command(links),
            Some("compile_info" | "compile-info") => command(false),
            Some("link_info" | "link-info") => command(true),
            Some("showme:command") => compiler,
            Some("showme:compile" | "show-compile-info") => compile,
            Some("showme:link" | "show-link-info") => link,
            Some("showme:incdirs") => vec![include.into()],
            Some("showme:libdirs") => vec![install.lib().into()],
            Some("showme:libs") => vec![self.abi.library.into()],
            Some("showme:version") => vec!["Lockstep".into(), Identity::own().version.clone().into()],
            Some(other) => bail!(
                "--{other} is not a query\nhelp: --showme: takes command, compile, link, incdirs, libdirs, libs or version"
            ),
        };
        let mut line = words.iter().map(|word| quoted(word)).collect::<Vec<_>>().join(&b' ');
        line.push(b'\n');
        io::stdout().write_all(&line)?;
        Ok(ExitCode::SUCCESS)
    }

    /// The compiler's command, from the flag, our variable, another MPI's variable, or the default.
    fn compiler(&self, flag: Option<OsString>) -> Result<Vec<OsString>> {
        let setting = &self.language.compiler;
        let variables = [setting.name()].into_iter().chain(self.language.other_variables);
        let chosen = flag.into_iter().chain(variables.filter_map(env::var_os)).find(|text| !text.is_empty());
        let text = setting.parse(chosen)?;
        if PathBuf::from(&text).is_file() {
            return Ok(vec![text]);
        }
        let words = shlex::bytes::split(text.as_bytes()).filter(|words| !words.is_empty());
        let words: Vec<_> = words
            .with_context(|| format!("the compiler {text:?} is not a command; check its quotes"))?
            .into_iter()
            .map(OsString::from_vec)
            .collect();
        let name = PathBuf::from(&words[0]);
        if name.file_name().and_then(OsStr::to_str).and_then(Wrapper::named).is_some() {
            bail!(
                "{} is an MPI wrapper itself\nhelp: set {} to a plain compiler",
                name.display(),
                setting.name()
            );
        }
        Ok(words)
    }

    /// The search path is a RUNPATH, not an RPATH: `mpiexec` must be able to put its own install first, as
    /// it lies elsewhere on other nodes and after a move.
    fn link_flags(&self, install: &Install) -> Vec<OsString> {
        let lib = install.lib();
        let mut flags = vec![joined("-L", &lib)];
        if lib.as_os_str().as_bytes().contains(&b',') {
            // -Wl would split the path.
            flags.extend(["-Xlinker".into(), "-rpath".into(), "-Xlinker".into(), lib.into()]);
        } else {
            flags.push(joined("-Wl,-rpath,", &lib));
        }
        flags.extend(["-Wl,--enable-new-dtags".into(), joined("-l", self.abi.library)]);
        flags
    }

    fn execute(&self, command: &[OsString]) -> anyhow::Error {
        let error = Command::new(&command[0]).args(&command[1..]).exec();
        anyhow::anyhow!(
            "cannot run the compiler {}: {error}\nhelp: install it, or name another with {}NAME or {}",
            command[0].display(),
            self.language.flag,
            self.language.compiler.name()
        )
    }
}

/// The question that an argument asks in MPICH's or Open MPI's spelling, without its dashes.
fn query_in(argument: &str) -> Option<&str> {
    let word = argument.strip_prefix("--").or_else(|| argument.strip_prefix('-'))?;
    let plain = [
        "show",
        "showme",
        "compile_info",
        "compile-info",
        "link_info",
        "link-info",
        "show-compile-info",
        "show-link-info",
    ];
    (plain.contains(&word) || word.starts_with("showme:")).then_some(word)
}

fn joined(flag: &str, value: impl AsRef<OsStr>) -> OsString {
    [OsStr::new(flag), value.as_ref()].into_iter().collect()
}

/// Quotes a word for a shell, only if it must be and only after its flag, as in `-I"/a b"`: that is the
/// form that build systems can pick apart.
fn quoted(word: &OsStr) -> Vec<u8> {
    let word = word.as_bytes();
    let plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"-_+=/.,:@%".contains(byte) || !byte.is_ascii();
    if !word.is_empty() && word.iter().all(plain) {
        return word.into();
    }
    let flag = ["-I", "-L", "-Wl,"].into_iter().find(|flag| word.starts_with(flag.as_bytes())).unwrap_or("");
    let mut text = [flag.as_bytes(), b"\""].concat();
    for byte in &word[flag.len()..] {
        text.extend(b"\"$\\`".contains(byte).then_some(b'\\'));
        text.push(*byte);
    }
    text.push(b'"');
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shown_words_survive_a_shell() {
        for word in ["-I/plain", "-I/a b/it's \"$x\" `y` \\é", "-Wl,-rpath,/a b", "", "*"] {
            let script = [b"printf %s ".as_slice(), &quoted(word.as_ref())].concat();
            let output = Command::new("sh").arg("-c").arg(OsStr::from_bytes(&script)).output().unwrap();
            assert_eq!(output.stdout, word.as_bytes());
        }
        assert_eq!(quoted("-I/a b".as_ref()), b"-I\"/a b\"");
    }
}
