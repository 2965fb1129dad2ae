//! Package registries, reached through their own clients as this machine has them set up.

use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::{env, fmt, fs};

use anyhow::{Context, Result, bail};
use duct::{Expression, cmd};
use tempfile::TempDir;

use crate::store;

#[derive(Clone, Debug)]
pub enum Client {
    /// `NAME=VERSION` on conda-forge.
    Conda(String),
    /// `NAME==VERSION` on PyPI.
    Pip(String),
    /// A Debian binary package, or the upstream archive of a source package.
    Apt { suite: String, package: String, source: bool },
    /// `NAME-VERSION`, in the lock file beside this manifest.
    Cargo { package: String, manifest: PathBuf },
}

impl fmt::Display for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Client::Conda(package) => write!(f, "micromamba ({package})"),
            Client::Pip(package) => write!(f, "pip ({package})"),
            Client::Apt { suite, package, .. } => write!(f, "apt-get ({suite}/{package})"),
            Client::Cargo { package, .. } => write!(f, "cargo ({package})"),
        }
    }
}

/// The clients' indexes and downloads, kept for one run. They leave the machine's own state alone.
#[derive(Default)]
pub struct Session(Mutex<Option<TempDir>>);

impl Session {
    /// The archive, or the folder that the client has unpacked it into.
    pub fn get(&self, client: &Client, cache: &Path) -> Result<PathBuf> {
        let mut session = self.0.lock().expect("no holder panics");
        let scratch = session.take().map_or_else(|| new_scratch(&cache.join("clients")), Ok)?;
        let scratch = session.insert(scratch).path();
        let into = TempDir::new_in(scratch)?.keep();
        match client {
            Client::Conda(package) => conda(package, scratch, &into),
            Client::Pip(package) => {
                // A wheel only: pip would run the code of a source archive before we had checked it.
                let flags = ["download", "--no-deps", "--only-binary=:all:", "--", package];
                run(cmd("pip", flags).dir(&into))?;
                find(&into, "*.whl")
            }
            Client::Apt { suite, package, source } => apt(suite, package, *source, scratch, &into),
            Client::Cargo { package, manifest } => cargo(package, manifest),
        }
    }
}

fn new_scratch(folder: &Path) -> Result<TempDir> {
    fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))?;
    // What killed runs have left.
    store::prune(folder)?;
    Ok(TempDir::new_in(folder)?)
}

fn run(command: Expression) -> Result<String> {
    let output = command.stdin_null().stdout_capture().stderr_capture().unchecked().run();
    let output = output.context("cannot run it")?;
    if !output.status.success() {
        let words = String::from_utf8_lossy(&output.stderr);
        bail!("{}: {}", output.status, words.trim().replace('\n', "\n    "));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

fn find(folder: &Path, pattern: &str) -> Result<PathBuf> {
    let found = glob::glob(&format!("{}/{pattern}", glob::Pattern::escape(&folder.to_string_lossy())))?;
    (found.flatten().find(|path| path.extension().is_none_or(|end| end != "asc")))
        .with_context(|| format!("it left no {pattern}"))
}

fn conda(package: &str, scratch: &Path, into: &Path) -> Result<PathBuf> {
    let flags =
        ["create", "--yes", "--no-deps", "--download-only", "--override-channels", "-c", "conda-forge"];
    let packages = scratch.join("conda");
    let command = cmd("micromamba", flags.into_iter().chain(["--prefix", "./environment", package]));
    run(command.dir(into).env("CONDA_PKGS_DIRS", &packages))?;
    let mut index = find(&packages, &format!("**/{}-*/info", package.replace('=', "-")))?;
    index.pop();
    Ok(index)
}

fn apt(suite: &str, package: &str, source: bool, scratch: &Path, into: &Path) -> Result<PathBuf> {
    let kind = if source { "deb-src" } else { "deb" };
    let arch = if package.contains(":arm64") { "arm64" } else { "amd64" };
    let state = scratch.join(format!("{kind}-{suite}-{arch}"));
    let apt_get = |state: &Path, arguments: &[&str]| {
        let mut words = vec!["-c".into(), state.join("apt.conf").display().to_string()];
        for (key, name) in
            [("Etc::SourceList", "sources.list"), ("State::Lists", "lists"), ("Cache", "cache")]
        {
            words.push(format!("-oDir::{key}={}", state.join(name).display()));
        }
        words.push(format!("-oAPT::Architectures={arch}"));
        words.extend(arguments.iter().map(|&word| word.to_owned()));
        run(cmd("apt-get", words).dir(into))
    };
    store::ensure(&state, |state| {
        let known = run(cmd!("apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)"))?;
        let archive = (known.lines().find(|uri| uri.ends_with("/debian/")))
            .context("none of this machine's apt sources is a Debian archive")?;
        let keyring = "/usr/share/keyrings/debian-archive-keyring.gpg";
        fs::write(
            state.join("sources.list"),
            format!("{kind} [signed-by={keyring}] {archive} {suite} main\n"),
        )?;
        fs::write(state.join("apt.conf"), include_str!("apt.conf"))?;
        fs::create_dir_all(state.join("lists/partial"))?;
        fs::create_dir(state.join("cache"))?;
        apt_get(state, &["update"]).map(drop)
    })?;
    if source {
        apt_get(&state, &["source", "--download-only", "--only-source", "--", package])?;
        find(into, "*.orig.tar.*")
    } else {
        apt_get(&state, &["download", "--", package])?;
        find(into, "*.deb")
    }
}

fn cargo(package: &str, manifest: &Path) -> Result<PathBuf> {
    let home = (env::var_os("CARGO_HOME").map(PathBuf::from))
        .or_else(|| Some(env::home_dir()?.join(".cargo")))
        .context("CARGO_HOME is not set")?;
    let pattern = format!("registry/cache/*/{}.crate", glob::Pattern::escape(package));
    find(&home, &pattern).or_else(|_| {
        run(cmd!("cargo", "fetch", "--locked", "--manifest-path", manifest))?;
        find(&home, &pattern)
    })
}
