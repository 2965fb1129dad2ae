//! Ray 2.3.1, a genome assembler, built unmodified, assembles a random genome exactly.

use std::fmt::Write;
use std::fs;
use std::path::Path;
use std::process::Command;

use lockstep_tests::Arch::X86_64;
use lockstep_tests::{Fixture, Host, Run, SHARED, Test, xtask};

const GENOME_SIZE: usize = 20_000;
const PAIRS: usize = 3_000;
const READ_SIZE: usize = 100;
const FRAGMENT_SIZE: usize = 300;

static SOURCE: Fixture = Fixture { name: "ray", prepare: fetch };

pub fn tests() -> Vec<Test> {
    // One test, as building takes far longer than assembling.
    vec![Test::new("assembles_on_one_host_and_across_two", assemble).needs(&SOURCE).limit(900)]
}

fn fetch(folder: &Path) {
    let source = xtask().args(["fetch", "ray"]).run().succeeds().stdout;
    Command::new("ln").args(["-sfn", source.trim_end()]).arg(folder.join("source")).run().succeeds();
}

fn assemble() {
    let [a, b] = Host::several(["a", "b"]);
    Command::new("cp").arg("-RH").arg(SOURCE.path().join("source")).arg(a.path("ray")).run().succeeds();
    a.sh(&format!("chmod -R u+w ray; make -C ray -j2 MPICXX=mpicxx >make.log 2>&1 || tail -n 40 make.log; cp ray/Ray {SHARED}"))
        .succeeds();

    // Ray must start with no launcher, too.
    let laptop = Host::laptop(X86_64);
    laptop.sh(&format!("{SHARED}/Ray --version")).succeeds().prints(&["2.3.1"]);

    let genome = write_reads();
    for (host, placement, output) in [(&laptop, "-n 2", "one"), (&a, "-n 2 -H a,b", "two")] {
        let ray = format!("./Ray -k 21 -p r1.fasta r2.fasta -o {output}");
        host.sh(&format!("cd {SHARED}; mpiexec {placement} {ray} >{output}.log")).succeeds();
        check_contigs(output, &genome);
    }
    assert!(
        fs::read_to_string(format!("{SHARED}/two/NetworkTest.txt")).unwrap().contains("\n1\tb\t"),
        "no rank ran on b"
    );
    [a, b].iter().for_each(Host::assert_clean);
}

/// `output`, in the shared folder, holds one contig: the genome, read in either direction.
pub fn check_contigs(output: &str, genome: &str) {
    let contigs = fs::read_to_string(format!("{SHARED}/{output}/Contigs.fasta")).unwrap();
    assert_eq!(contigs.matches('>').count(), 1, "the number of contigs");
    let contig: String = contigs.lines().skip(1).collect();
    assert!(genome.contains(&contig) || reverse_complement(genome).contains(&contig), "the contig is wrong");
    // Too few reads cover the very ends.
    assert!(contig.len() >= GENOME_SIZE - READ_SIZE, "the contig has only {} bases", contig.len());
}

/// Writes both ends of random fragments of a random genome, and returns the genome.
pub fn write_reads() -> String {
    let mut random = fastrand::Rng::with_seed(21);
    let genome: String = (0..GENOME_SIZE).map(|_| ['A', 'C', 'G', 'T'][random.usize(..4)]).collect();
    let (mut first, mut second) = (String::new(), String::new());
    for pair in 0..PAIRS {
        let fragment = &genome[random.usize(..=GENOME_SIZE - FRAGMENT_SIZE)..][..FRAGMENT_SIZE];
        writeln!(first, ">{pair}/1\n{}", &fragment[..READ_SIZE]).unwrap();
        writeln!(second, ">{pair}/2\n{}", &reverse_complement(fragment)[..READ_SIZE]).unwrap();
    }
    fs::write(format!("{SHARED}/r1.fasta"), first).unwrap();
    fs::write(format!("{SHARED}/r2.fasta"), second).unwrap();
    genome
}

fn reverse_complement(bases: &str) -> String {
    bases.chars().rev().map(|base| char::from(b"TGCA"["ACGT".find(base).unwrap()])).collect()
}
