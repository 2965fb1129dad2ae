//! Turns resolved recipes into a graph of steps, and runs those whose output is not in the store yet.

pub mod crates;
pub mod plan;
mod recipe;
pub mod runtime;
mod sandbox;
pub mod step;
mod toolchain;

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::thread;
use std::time::Instant;

use anyhow::{Context, Result, bail};

use sandbox::Job;
use step::{Input, Step};

use crate::pins::Cache;
use crate::{files, progress, store};

/// `$TOP` in the sandbox.
const TOP: &str = "/lockstep-build";
/// The prefix that every recipe is configured for. No node has it.
const PREFIX: &str = "/lockstep-prefix";

/// How the name of `$TOP` starts where it must be a temporary folder.
const SCRATCH: &str = "lockstep-step-";

pub struct Builder {
    pub cache: Cache,
    folder: PathBuf,
    jobs: jobserver::Client,
    sandboxed: OnceLock<bool>,
}

/// Runs `work` on every item at once. All of it ends before the first error is returned.
pub fn in_parallel<T: Send, U: Send>(
    items: impl IntoIterator<Item = T>,
    work: impl Fn(T) -> Result<U> + Sync,
) -> Result<Vec<U>> {
    thread::scope(|scope| {
        let threads: Vec<_> = items.into_iter().map(|item| scope.spawn(|| work(item))).collect();
        threads.into_iter().map(|thread| thread.join().expect("the thread has said why")).collect()
    })
}

impl Builder {
    /// All that the builder makes goes in `folder`.
    pub fn new(cache: Cache, folder: &Path, sandbox: bool) -> Result<Builder> {
        fs::create_dir_all(folder.join("store"))
            .with_context(|| format!("cannot create {}", folder.display()))?;
        fs::create_dir_all(folder.join("work"))?;
        let jobs = jobserver::Client::new(thread::available_parallelism()?.get())?;
        let sandboxed = if sandbox { OnceLock::new() } else { OnceLock::from(false) };
        Ok(Builder { cache, folder: folder.canonicalize()?, jobs, sandboxed })
    }

    /// Parts of the paths that steps see, with or without a sandbox. None may end up in what they make.
    pub fn paths(&self) -> Vec<String> {
        let real = [self.folder.join("store/"), self.folder.join("work/"), self.cache.folder.join("trees/")];
        let real = real.map(|folder| folder.to_string_lossy().into_owned());
        [TOP, PREFIX, SCRATCH].map(String::from).into_iter().chain(real).collect()
    }

    pub fn prune(&self) -> Result<()> {
        store::prune(&self.folder.join("store")).and(store::prune(&self.folder.join("work")))
    }

    /// The folder that holds the input, once it is fetched or built.
    pub fn realise(&self, input: &Input) -> Result<PathBuf> {
        let entry = |name| self.folder.join(format!("store/{name}-{}", &input.key().to_string()[..32]));
        let stored = |entry: PathBuf, fill: &dyn Fn(&Path) -> Result<()>| {
            store::ensure(&entry, fill)?;
            store::mark_used(&entry).map(|()| entry)
        };
        match input {
            Input::Pin(pin) => self.cache.tree(pin),
            Input::Files(files) => stored(entry("files"), &|out| files::mirror(files, out)),
            Input::Step(step) => stored(entry(&step.name), &|out| self.run(step, out)),
            Input::Crates(pins) => stored(entry("crates"), &|out| crates::vendor(&self.cache, pins, out)),
            Input::CratesOf(pin) => self.realise(&Input::Crates(crates::of_source(&self.cache.tree(pin)?)?)),
        }
    }

    fn run(&self, step: &Step, out: &Path) -> Result<()> {
        let mounted = step.inputs.iter().filter(|(_, input)| !matches!(input, Input::Files(_)));
        let read_only = in_parallel(mounted, |(name, input)| Ok((name.clone(), self.realise(input)?)))?;
        let sandboxed = *self.sandboxed.get_or_init(|| self.can_sandbox(&read_only));
        let mode = if sandboxed { "sandbox" } else { "host" };

        let top =
            self.folder.join(format!("work/{}-{mode}", step.kept_folder.as_ref().unwrap_or(&step.name)));
        // The script inherits this lock, so one that outlives a killed xtask still keeps others out.
        let lock = store::lock(&top)?;
        store::empty(out)?;
        let log = top.with_added_extension("log");
        // Makefiles cannot cope with spaces and the like, and without a sandbox they would see them.
        let plain =
            top.to_string_lossy().chars().all(|it| it.is_ascii_alphanumeric() || "/._+-".contains(it));
        let scratch =
            (!sandboxed && !plain).then(|| tempfile::TempDir::with_prefix_in(SCRATCH, "/tmp")).transpose()?;
        let top = scratch.as_ref().map_or(top, |scratch| scratch.path().to_owned());
        if step.kept_folder.is_none() || clock_went_back(&top)? {
            store::empty(&top)?;
        }
        for (name, input) in &step.inputs {
            if let Input::Files(files) = input {
                files::mirror(files, &top.join(name))?;
            }
        }

        let zig_cache = self.folder.join(format!("zig-cache-{mode}"));
        fs::create_dir_all(&zig_cache)?;
        let writable = vec![("out".to_owned(), out.to_owned()), ("zig-cache".to_owned(), zig_cache)];
        let job = Job { top: &top, read_only: &read_only, writable: &writable, script: &step.script };

        let _token = self.jobs.acquire()?;
        let _spinner = progress::spinner(format!("building {}", step.name));
        let start = Instant::now();
        let (jobs, slots) = (self.jobs.clone(), thread::available_parallelism()?);
        let command =
            if sandboxed { job.in_sandbox() } else { job.on_host() }?.before_spawn(move |command| {
                jobs.configure(command);
                // With a bare -j, a Makefile that passes its flags on would start every job at once.
                let flags =
                    command.get_envs().find_map(|(name, value)| value.filter(|_| name == "CARGO_MAKEFLAGS"));
                let flags =
                    flags.unwrap_or_default().to_string_lossy().replacen("-j ", &format!("-j{slots} "), 1);
                command.env("MAKEFLAGS", flags);
                Ok(())
            });
        let status =
            command.stdin_file(lock.try_clone()?).stderr_to_stdout().stdout_path(&log).unchecked().run();
        let status = status.with_context(|| format!("cannot start {}", step.name))?.status;
        if !status.success() {
            let text = String::from_utf8_lossy(&fs::read(&log)?).into_owned();
            let lines = Vec::from_iter(text.lines());
            let tail = lines[lines.len().saturating_sub(40)..].join("\n  ");
            let top = scratch.map_or(top, tempfile::TempDir::keep);
            let (log, top) = (log.display(), top.display());
            bail!(
                "{} failed ({status})\n  {tail}\nhelp: the whole log is {log}, and its files are in {top}",
                step.name
            );
        }
        progress::say(format!("built {} in {:.0} s", step.name, start.elapsed().as_secs_f32()));
        if step.kept_folder.is_some() { store::mark_used(&top) } else { store::remove(&top) }
    }

    fn can_sandbox(&self, read_only: &[(String, PathBuf)]) -> bool {
        let attempt = || {
            let top = tempfile::tempdir_in(self.folder.join("work"))?;
            let command = Job { top: top.path(), read_only, writable: &[], script: "" }.in_sandbox()?;
            let output = command.stdin_null().stderr_capture().unchecked().run()?;
            anyhow::ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim());
            Ok(())
        };
        let warn = |error: &anyhow::Error| {
            progress::say(format!(
                "note: this host allows no sandbox ({error:#}); the same bytes are built without"
            ))
        };
        attempt().inspect_err(warn).is_ok()
    }
}

/// cargo finds edits by their time, so after the clock is set back it would miss some.
fn clock_went_back(top: &Path) -> Result<bool> {
    fs::create_dir_all(top)?;
    let last = top.metadata()?.modified()?;
    let stamp = top.join("clock");
    fs::write(&stamp, "now")?;
    Ok(File::open(stamp)?.metadata()?.modified()? + std::time::Duration::from_millis(20) < last)
}
