//! The test matrix: its cells, and a report of test results by cell.

use std::fmt::Write;
use std::fs;
use std::path::Path;

use anyhow::Result;
use serde::Serialize;

#[derive(Serialize)]
struct Cell {
    name: &'static str,
    /// For `cargo xtask test --all FILTER`: how the names of its tests start.
    filter: &'static str,
    description: &'static str,
}

const fn cell(name: &'static str, filter: &'static str, description: &'static str) -> Cell {
    Cell { name, filter, description }
}

const CELLS: [Cell; 11] = [
    cell("native", "mpi::x86_64::", "x86_64, on one host"),
    cell("standard-abi", "mpi::abi::", "the same, through the standard ABI"),
    cell("two-hosts", "mpi::two_hosts::", "two x86_64 hosts, over ssh and TCP"),
    cell("qemu-user", "mpi::aarch64::", "aarch64, under qemu-user"),
    cell("mixed", "mpi::mixed::", "an x86_64 host and an aarch64 host in one job"),
    cell("no-avx", "cells::i6_no_avx", "an x86_64 CPU without AVX, under qemu-user"),
    cell("glibc-2.17", "cells::i6_glibc_2_17", "a root with CentOS 7's glibc"),
    cell("pages-64k", "cells::i6_pages_64k", "aarch64 with 64 KiB pages, as qemu-user imitates them"),
    cell("kernel-4k", "cells::kernel_4k", "a booted aarch64 kernel"),
    cell("kernel-16k", "cells::kernel_16k", "a booted aarch64 kernel with 16 KiB pages"),
    cell("docker", "cells::docker", "a Docker container with the default limits"),
];

/// `cargo xtask matrix`, in the form that GitHub Actions takes.
pub fn print() -> Result<()> {
    println!("{}", serde_json::json!({ "include": CELLS }));
    Ok(())
}

/// Each test's name, and libtest's word for its result.
#[derive(Debug, Default, PartialEq)]
pub struct Report(Vec<(String, String)>);

impl Report {
    /// Takes one line of a test runner's output.
    pub fn note(&mut self, line: &str) {
        if let Some((name, result)) = line.strip_prefix("test ").and_then(|rest| rest.split_once(" ... ")) {
            self.0.push((name.trim_end().to_owned(), result.to_owned()));
        }
    }

    /// Prints the table, and writes `target/junit.xml`.
    pub fn finish(&self, root: &Path) -> Result<()> {
        let (table, xml) = self.render()?;
        print!("\n{table}\n");
        Ok(fs::write(root.join("target/junit.xml"), xml)?)
    }

    fn render(&self) -> Result<(String, String)> {
        let cell_of = |test: &str| {
            CELLS.iter().find(|cell| test.starts_with(cell.filter)).map_or("other", |it| it.name)
        };
        let mut table = format!("{:14}{:>8}{:>8}{:>9}\n", "cell", "passed", "failed", "skipped");
        let mut xml = String::from("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n");
        for cell in CELLS.iter().map(|cell| cell.name).chain(["other"]) {
            let (mut passed, mut failed, mut skipped, mut cases) = (0, 0, 0, String::new());
            for (name, result) in self.0.iter().filter(|(name, _)| cell_of(name) == cell) {
                let (count, child) = match result.as_str() {
                    "ok" => (&mut passed, ""),
                    other if other.starts_with("ignored") => (&mut skipped, "<skipped/>"),
                    _ => (&mut failed, "<failure/>"),
                };
                *count += 1;
                let name = name.replace('&', "&amp;").replace('<', "&lt;").replace('"', "&quot;");
                writeln!(cases, r#"    <testcase classname="{cell}" name="{name}">{child}</testcase>"#)?;
            }
            if let tests @ 1.. = passed + failed + skipped {
                writeln!(table, "{cell:14}{passed:8}{failed:8}{skipped:9}")?;
                writeln!(
                    xml,
                    r#"  <testsuite name="{cell}" tests="{tests}" failures="{failed}" skipped="{skipped}">"#
                )?;
                writeln!(xml, "{cases}  </testsuite>")?;
            }
        }
        Ok((table, xml + "</testsuites>\n"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn results_are_counted_by_cell() {
        let mut report = Report::default();
        let output = "running 4 tests\ntest mpi::mixed::a_2   ... ok\ntest mpi::mixed::<b>_2 ... FAILED\n\
            test cells::docker ... ok\ntest unit ... ignored, why\ntest result: FAILED. 2 passed";
        output.lines().for_each(|line| report.note(line));
        let (table, xml) = report.render().unwrap();
        let rows =
            Vec::from_iter(table.lines().skip(1).map(|row| Vec::from_iter(row.split_whitespace()).join(" ")));
        assert_eq!(rows, ["mixed 1 1 0", "docker 1 0 0", "other 0 0 1"]);
        assert!(
            xml.contains(r#"<testcase classname="mixed" name="mpi::mixed::&lt;b>_2"><failure/></testcase>"#)
        );
    }
}
