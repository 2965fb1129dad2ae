//! `cargo xtask test`: installs what the tests need, then runs the unit tests and the integration tests.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};
use duct::{Expression, cmd};

/// For all unit tests of a stage together, once they are compiled. Integration tests have a limit each.
const UNIT_TIME_LIMIT: &str = "15m";

/// Each stage of unit tests: its name for FILTER, and its arguments to `cargo test`.
const UNIT_STAGES: [(&str, &[&str]); 2] = [
    ("unit::crates", &["--workspace", "--exclude", "lockstep-tests", "--no-fail-fast"]),
    ("unit::model", &["--package", "lockstep-transport", "--features", "loom", "--lib", "model"]),
];

#[derive(clap::Args)]
pub struct Options {
    /// Build only this architecture, and run only the tests that need no other.
    #[arg(long, value_parser = ["x86_64", "aarch64"])]
    arch: Vec<String>,
    /// Run the slow tests too.
    #[arg(long)]
    all: bool,
    /// Run only the tests whose names hold this text. `unit` chooses the unit tests.
    filter: Option<String>,
}

pub fn run(root: &Path, options: Options) -> Result<()> {
    install_packages(&root.join("tests/packages"))?;
    let cargo = |arguments: &[&str]| cmd(env!("CARGO"), arguments).dir(root);
    let filter = options.filter.as_deref().unwrap_or("");
    let mut tally = Tally::default();

    for (name, arguments) in UNIT_STAGES.iter().filter(|(name, _)| name.contains(filter)) {
        let arguments = [&["test", "--locked"], *arguments].concat();
        cargo(&[&arguments[..], &["--no-run"]].concat())
            .run()
            .with_context(|| format!("compiling {name}"))?;
        let limited =
            [&["--foreground", "--verbose", UNIT_TIME_LIMIT, env!("CARGO")], &arguments[..]].concat();
        tally.add(cmd("timeout", limited).dir(root))?;
    }

    if !filter.starts_with("unit") {
        let mut dist = vec!["xtask", "dist"];
        dist.extend(options.arch.iter().flat_map(|arch| ["--arch", arch]));
        cargo(&dist).run().context("building the tarballs to test")?;

        let mut suite =
            cargo(&["test", "--locked", "--package", "lockstep-tests", "--test", "suite", "--", filter]);
        if !options.arch.is_empty() {
            suite = suite.env("LOCKSTEP_TEST_ARCHES", options.arch.join(","));
        }
        if options.all {
            suite = suite.env("LOCKSTEP_TEST_ALL", "1");
        }
        tally.add(suite.env_remove("LOCKSTEP_TEST_DIST"))?;
    }

    if env::var("CI").is_ok_and(|value| value == "true") && tally.skipped > 0 {
        eprintln!("{} tests were skipped, which fails under CI=true", tally.skipped);
        tally.failed += std::mem::take(&mut tally.skipped);
    }
    if options.all {
        tally.report.finish(root)?;
    }
    let Tally { passed, failed, skipped, .. } = tally;
    ensure!(passed + failed + skipped > 0, "no test's name holds `{filter}`");
    let skipped = if skipped > 0 { format!(", {skipped} skipped") } else { String::new() };
    println!("{passed} passed, {failed} failed{skipped}");
    if failed > 0 {
        // An error message would take the count's place as the last line.
        std::process::exit(1);
    }
    Ok(())
}

#[derive(Debug, Default, PartialEq)]
struct Tally {
    passed: u32,
    failed: u32,
    skipped: u32,
    report: crate::matrix::Report,
}

impl Tally {
    /// Runs tests, passing their output through and adding up their closing lines.
    fn add(&mut self, tests: Expression) -> Result<()> {
        let failed_before = self.failed;
        let output = tests.unchecked().reader()?;
        for line in BufReader::new(&output).split(b'\n') {
            let line = String::from_utf8_lossy(&line?).into_owned();
            println!("{line}");
            self.count(&line);
            self.report.note(&line);
        }
        let succeeded = output.try_wait()?.is_some_and(|ended| ended.status.success());
        // A crash or the time limit leaves no closing line.
        if !succeeded && self.failed == failed_before {
            self.failed += 1;
        }
        Ok(())
    }

    fn count(&mut self, line: &str) {
        let Some(result) = line.strip_prefix("test result: ") else { return };
        let words: Vec<&str> = result.split(' ').collect();
        for pair in words.windows(2) {
            match (pair[0].parse::<u32>(), pair[1]) {
                (Ok(count), "passed;") => self.passed += count,
                (Ok(count), "failed;") => self.failed += count,
                (Ok(count), "ignored;") => self.skipped += count,
                _ => {}
            }
        }
    }
}

/// Installs those of the listed packages that the machine lacks.
pub fn install_packages(list: &Path) -> Result<()> {
    let list = fs::read_to_string(list).with_context(|| format!("reading {}", list.display()))?;
    let wanted: Vec<&str> = list.lines().filter(|line| !line.is_empty() && !line.starts_with('#')).collect();
    let Ok(known) = cmd!("dpkg-query", "--show", "--showformat", "${db:Status-Status} ${Package}\n").read()
    else {
        eprintln!("note: the tests need this system's equivalents of Debian's {}", wanted.join(", "));
        return Ok(());
    };
    let installed: Vec<&str> = known.lines().filter_map(|line| line.strip_prefix("installed ")).collect();
    let missing: Vec<&str> = wanted.into_iter().filter(|package| !installed.contains(package)).collect();
    if missing.is_empty() {
        return Ok(());
    }
    if cmd!("id", "-u").read()? != "0" {
        bail!("the tests need more packages\nhelp: run `sudo apt-get install {}`", missing.join(" "));
    }
    eprintln!("Installing {}", missing.join(", "));
    let apt = |arguments: &[&str]| {
        cmd("apt-get", [&["-qq", "-o", "DPkg::Lock::Timeout=300"], arguments].concat())
            .env("DEBIAN_FRONTEND", "noninteractive")
            .stdout_null()
    };
    // One broken source of packages must not stop an install from the others.
    apt(&["update"]).unchecked().run()?;
    apt(&[&["install", "--no-install-recommends"], &missing[..]].concat())
        .run()
        .context("installing packages")?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn closing_lines_add_up_and_a_crash_counts() {
        let mut tally = Tally::default();
        let line = "test result: FAILED. 7 passed; 2 failed; 1 ignored; 0 measured; 9 filtered out";
        tally.add(cmd!("false")).unwrap();
        assert_eq!(tally, Tally { passed: 0, failed: 1, skipped: 0, ..Tally::default() });
        tally.count(line);
        tally.count("test a_name_with 3 passed; ... ok");
        assert_eq!(tally, Tally { passed: 7, failed: 3, skipped: 1, ..Tally::default() });
    }
}
