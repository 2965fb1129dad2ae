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

use anyhow::{Context, Result, bail, ensure};
use lockstep_identity::Identity;
use lockstep_install::Install;
use lockstep_settings::{self as settings, Setting};

use crate::modules::Compiler;

pub struct Language {
    pub name: &'static str,
    compiler: Setting<OsString>,
    /// MPICH's flags that pick another compiler.
    pub flags: &'static [&'static str],
    /// The variables that other MPIs read, which build scripts already set.
    other_variables: &'static [&'static str],
}

const C: Language = Language {
    name: "C",
    compiler: settings::CC,
    flags: &["-cc="],
    other_variables: &["MPICH_CC", "OMPI_CC"],
};
const CXX: Language = Language {
    name: "C++",
    compiler: settings::CXX,
    flags: &["-cxx="],
    other_variables: &["MPICH_CXX", "OMPI_CXX"],
};
const FORTRAN: Language = Language {
    name: "Fortran",
    compiler: settings::FC,
    flags: &["-fc=", "-f90=", "-f77="],
    other_variables: &["MPICH_FC", "OMPI_FC", "MPICH_F90", "MPICH_F77"],
};

#[cfg(test)]
pub const LANGUAGES: [Language; 3] = [C, CXX, FORTRAN];

#[derive(Clone, Copy)]
pub enum Query {
    Command,
    CompileCommand,
    LinkCommand,
    Compiler,
    CompileFlags,
    LinkFlags,
    IncludeFolders,
    LibraryFolders,
    Libraries,
    Version,
}

/// In MPICH's and Open MPI's spellings, with their help.
pub const QUERIES: [(&str, Query, &str); 10] = [
    ("-show --showme", Query::Command, "Show the command, and do not run it"),
    ("-compile_info -compile-info", Query::CompileCommand, "Show the command that compiles"),
    ("-link_info -link-info", Query::LinkCommand, "Show the command that links"),
    ("--showme:command", Query::Compiler, "Show the compiler"),
    ("--showme:compile -show-compile-info", Query::CompileFlags, "Show the flags for compiling"),
    ("--showme:link -show-link-info", Query::LinkFlags, "Show the flags for linking"),
    ("--showme:incdirs", Query::IncludeFolders, "Show the folders of the headers and modules"),
    ("--showme:libdirs", Query::LibraryFolders, "Show the folder of the libraries"),
    ("--showme:libs", Query::Libraries, "Show the libraries"),
    ("--showme:version", Query::Version, "Show the version"),
];

struct Abi {
    include: &'static str,
    library: &'static str,
}

const MPICH_ABI: Abi = Abi { include: "include", library: "mpi" };
const STANDARD_ABI: Abi = Abi { include: "include/mpi_abi", library: "mpi_abi" };

/// With one of these the compiler stops before linking.
const COMPILE_ONLY: [&str; 6] = ["-c", "-S", "-E", "-M", "-MM", "-fsyntax-only"];

/// What a compiler needs in order to compile.
struct Compiling {
    folders: Vec<PathBuf>,
    /// Only for the compiler's own command line: a build system would give it to the C compiler too.
    leniency: Option<&'static str>,
}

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
            "mpifort" | "mpif90" | "mpif77" if abi.library == MPICH_ABI.library => FORTRAN,
            _ => return None,
        };
        Some(Wrapper { language, abi })
    }

    pub fn run(&self, arguments: impl Iterator<Item = OsString>) -> Result<ExitCode> {
        let (mut compiler, mut query, mut passed) = (None, None, Vec::new());
        for argument in arguments {
            let mut flags = self.language.flags.iter();
            if let Some(name) = flags.find_map(|flag| argument.as_bytes().strip_prefix(flag.as_bytes())) {
                compiler = Some(OsStr::from_bytes(name).to_owned());
            } else if let Some(asked) = query_in(&argument)? {
                query = Some(asked);
            } else {
                passed.push(argument);
            }
        }
        let compiler = self.compiler(compiler)?;
        let install = Install::own()?;
        let link = self.link_flags(&install);
        let compiling = || self.compiling(&compiler, &install);
        let command = |links: bool| {
            let Compiling { folders, leniency } = compiling()?;
            let leniency = Vec::from_iter(leniency.map(OsString::from));
            // Our -L goes first, as one of the user's may hold another MPI.
            let (folder, libraries) = if links { link.split_at(1) } else { Default::default() };
            anyhow::Ok([&compiler[..], &leniency, &included(&folders), folder, &passed, libraries].concat())
        };
        let links = !passed.iter().any(|argument| COMPILE_ONLY.iter().any(|flag| argument == flag));

        let words = match query {
            None => {
                // Given a library, `cc -v` would try to link a program.
                let idle = passed.iter().all(|argument| argument == "-v");
                let command = command(links && !idle)?;
                return Err(self.unrunnable(&command, Command::new(&command[0]).args(&command[1..]).exec()));
            }
            Some(Query::Command) => command(links)?,
            Some(Query::CompileCommand) => command(false)?,
            Some(Query::LinkCommand) => command(true)?,
            Some(Query::Compiler) => compiler.clone(),
            Some(Query::CompileFlags) => included(&compiling()?.folders),
            Some(Query::LinkFlags) => link.clone(),
            Some(Query::IncludeFolders) => compiling()?.folders.into_iter().map(OsString::from).collect(),
            Some(Query::LibraryFolders) => vec![install.lib().into()],
            Some(Query::Libraries) => self.libraries().map(OsString::from).collect(),
            Some(Query::Version) => vec!["Lockstep".into(), Identity::own().version.clone().into()],
        };
        let mut line = words.iter().map(|word| quoted(word)).collect::<Vec<_>>().join(&b' ');
        line.push(b'\n');
        io::stdout().write_all(&line)?;
        Ok(ExitCode::SUCCESS)
    }

    /// The compiler's command, from the flag, our variable, another MPI's variable, or the default.
    fn compiler(&self, flag: Option<OsString>) -> Result<Vec<OsString>> {
        let setting = &self.language.compiler;
        let variables = [setting.name()].into_iter().chain(self.language.other_variables.iter().copied());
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
        flags.push("-Wl,--enable-new-dtags".into());
        flags.extend(self.libraries().map(|library| joined("-l", library)));
        flags
    }

    fn is_fortran(&self) -> bool {
        self.language.name == FORTRAN.name
    }

    fn libraries(&self) -> impl Iterator<Item = &'static str> {
        self.is_fortran().then_some("mpifort").into_iter().chain([self.abi.library])
    }

    fn compiling(&self, command: &[OsString], install: &Install) -> Result<Compiling> {
        let mut compiling =
            Compiling { folders: vec![install.prefix.join(self.abi.include)], leniency: None };
        if self.is_fortran() {
            let compiler = Compiler::ask(command).map_err(|error| self.unrunnable(command, error))?;
            compiling.leniency = compiler.leniency();
            match compiler.modules(install) {
                Ok(folder) => compiling.folders.push(folder),
                Err(error) => writeln!(
                    io::stderr(),
                    "warning: only mpif.h can be used, and not the MPI modules: {error:#}"
                )?,
            }
        }
        Ok(compiling)
    }

    fn unrunnable(&self, command: &[OsString], error: io::Error) -> anyhow::Error {
        anyhow::anyhow!(
            "cannot run the compiler {}: {error}\nhelp: install it, or name another with {}NAME or {}",
            command[0].display(),
            self.language.flags[0],
            self.language.compiler.name()
        )
    }
}

/// The question that an argument asks, with one dash or two.
fn query_in(argument: &OsStr) -> Result<Option<Query>> {
    let Some(word) = argument.to_str().and_then(|it| it.strip_prefix("--").or_else(|| it.strip_prefix('-')))
    else {
        return Ok(None);
    };
    let found =
        QUERIES.iter().find(|(names, ..)| names.split(' ').any(|it| it.trim_start_matches('-') == word));
    ensure!(
        found.is_some() || !word.starts_with("showme:"),
        "--{word} is not a query\nhelp: --showme: takes command, compile, link, incdirs, libdirs, libs or version"
    );
    Ok(found.map(|&(_, query, _)| query))
}

fn included(folders: &[PathBuf]) -> Vec<OsString> {
    folders.iter().map(|folder| joined("-I", folder)).collect()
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
