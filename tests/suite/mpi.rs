//! Runs each line of `tests/programs/mpi/list` in each cell.
//!
//! A line is `[@heavy] PROGRAM RANKS [NAME=VALUE]... [ARG]... [! TEXT]`. It passes when the job exits with 0 and
//! its last line is `ok`; with `! TEXT`, when the job fails with TEXT in its standard error.

use std::fs;

use lockstep_tests::Arch::{self, Aarch64, X86_64};
use lockstep_tests::{Host, Run, Test, checkout};

struct Cell {
    name: &'static str,
    wrapper: &'static str,
    /// The architecture of each host.
    hosts: &'static [Arch],
}

const CELLS: [Cell; 5] = [
    Cell { name: "x86_64", wrapper: "mpicc", hosts: &[X86_64] },
    Cell { name: "abi", wrapper: "mpicc_abi", hosts: &[X86_64] },
    Cell { name: "aarch64", wrapper: "mpicc", hosts: &[Aarch64] },
    Cell { name: "two_hosts", wrapper: "mpicc", hosts: &[X86_64, X86_64] },
    Cell { name: "mixed", wrapper: "mpicc", hosts: &[X86_64, Aarch64] },
];

#[derive(Clone)]
pub struct Line {
    pub name: String,
    /// Emulated, or through the second ABI, it runs only with `--all`.
    pub is_heavy: bool,
    pub source: String,
    pub ranks: usize,
    pub settings: Vec<(String, String)>,
    pub arguments: Vec<String>,
    pub error: Option<String>,
}

impl Line {
    fn parse(text: &str) -> Line {
        let (is_heavy, text) = text.strip_prefix("@heavy").map_or((false, text), |rest| (true, rest));
        let (job, error) =
            text.split_once(" ! ").map_or((text, None), |(job, error)| (job, Some(error.trim())));
        let words: Vec<&str> = job.split_whitespace().collect();
        let Some(Ok(ranks)) = words.get(1).map(|ranks| ranks.parse()) else {
            panic!("tests/programs/mpi/list: `{text}` does not start with PROGRAM RANKS");
        };
        let settings: Vec<_> = words[2..].iter().map_while(|word| word.split_once('=')).collect();
        Line {
            name: words.join("_"),
            is_heavy,
            source: format!("tests/programs/mpi/{}.c", words[0]),
            ranks,
            arguments: words[2 + settings.len()..].iter().map(|&word| word.into()).collect(),
            settings: settings.into_iter().map(|(name, value)| (name.into(), value.into())).collect(),
            error: error.map(String::from),
        }
    }
}

pub fn lines() -> Vec<Line> {
    let list = fs::read_to_string(checkout().join("tests/programs/mpi/list")).expect("the list is readable");
    let lines =
        list.lines().map(|line| line.split('#').next().unwrap().trim()).filter(|line| !line.is_empty());
    lines.map(Line::parse).collect()
}

pub fn tests() -> Vec<Test> {
    let mut tests = Vec::new();
    for line in lines() {
        // One rank cannot be split across hosts.
        for cell in CELLS.iter().filter(|cell| cell.hosts.len() <= line.ranks) {
            let (name, line) = (format!("{}::{}", cell.name, line.name), line.clone());
            let is_slow = line.is_heavy && !["x86_64", "two_hosts"].contains(&cell.name);
            let test = Test::new(name, move || run(cell, line)).arches(cell.hosts);
            tests.push(if is_slow { test.slow().limit(900) } else { test.limit(180) });
        }
    }
    tests
}

fn run(cell: &Cell, line: Line) {
    let hosts = match *cell.hosts {
        [a, b] => vec![Host::new("a", a), Host::new("b", b)],
        _ => vec![Host::laptop(cell.hosts[0])],
    };
    let program = hosts[0].compile_with(cell.wrapper, &line.source);
    let mut mpiexec = hosts[0].command("mpiexec");
    mpiexec.args(["-n", &line.ranks.to_string()]);
    if let [a, b] = &hosts[..] {
        if b.arch != a.arch {
            b.compile_with(cell.wrapper, &line.source);
        }
        mpiexec.args(["-H", &format!("a:{},b:{}", line.ranks.div_ceil(2), line.ranks / 2)]);
    }
    for (name, value) in &line.settings {
        mpiexec.env(name, value).args(["-x", name]);
    }
    let outcome = mpiexec.arg(program).args(&line.arguments).run();
    match &line.error {
        None => outcome.ok(),
        Some(text) => outcome.fails().says(&[text]),
    };
    hosts.iter().for_each(Host::assert_clean);
}
