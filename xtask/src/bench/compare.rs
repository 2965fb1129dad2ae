//! Lockstep beside other MPIs on one machine. Each case is set against whichever peer is best at it.

use std::fmt::Write;
use std::fs;
use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result};

use super::peers::{self, Mpi};
use super::plot;

const ROUNDS: usize = 3;

/// A case, and each MPI's figures for it. Less is better.
pub struct Row {
    pub case: String,
    samples: Vec<Vec<f64>>,
}

impl Row {
    fn median(&self, mpi: usize) -> Option<f64> {
        let mut samples = self.samples[mpi].clone();
        samples.sort_by(f64::total_cmp);
        samples.get(samples.len() / 2).copied()
    }

    /// The best peer's figure over ours.
    pub fn ratio(&self) -> f64 {
        let best = (1..self.samples.len()).filter_map(|mpi| self.median(mpi)).fold(f64::NAN, f64::min);
        best / self.median(0).unwrap_or(f64::NAN)
    }
}

/// The MPIs take turns, so that a change in the machine reaches all alike. `run` gives lines of `CASE FIGURE`.
fn measure(
    mpis: &[Mpi],
    source: &Path,
    folder: &Path,
    run: impl Fn(&Mpi, &Path) -> Result<String>,
) -> Result<Vec<Row>> {
    let programs = mpis.iter().map(|mpi| mpi.compile(source, folder)).collect::<Result<Vec<_>>>()?;
    let mut rows: Vec<Row> = Vec::new();
    for (index, mpi) in mpis.iter().enumerate().cycle().take(ROUNDS * mpis.len()) {
        let output = run(mpi, &programs[index]).with_context(|| format!("under {}", mpi.name))?;
        for (case, figure) in output.lines().filter_map(|line| line.split_once(' ')) {
            let Ok(figure) = figure.parse() else { continue };
            let at = rows.iter().position(|row| row.case == case).unwrap_or_else(|| {
                rows.push(Row { case: case.into(), samples: vec![Vec::new(); mpis.len()] });
                rows.len() - 1
            });
            rows[at].samples[index].push(figure);
        }
    }
    Ok(rows)
}

fn table(title: &str, mpis: &[Mpi], rows: &[Row]) -> Result<String> {
    let names = String::from_iter(mpis.iter().map(|mpi| format!(" {} |", mpi.name)));
    let mut text = format!("\n| {title} |{names} Lead |\n|---|{}\n", "--:|".repeat(mpis.len() + 1));
    for row in rows {
        let cell = |mpi| {
            row.median(mpi).map_or(" |".into(), |it| format!(" {it:.0$} |", if it < 100.0 { 2 } else { 0 }))
        };
        writeln!(
            text,
            "| {} |{} {:.2} |",
            row.case,
            String::from_iter((0..mpis.len()).map(cell)),
            row.ratio()
        )?;
    }
    let mean = (rows.iter().map(|row| row.ratio().ln()).sum::<f64>() / rows.len() as f64).exp();
    let behind = rows.iter().filter(|row| row.ratio() < 1.0).count();
    writeln!(text, "\nGeometric mean {mean:.2}; behind in {behind} of {} cases.", rows.len())?;
    print!("{text}");
    Ok(text)
}

/// Writes `report.md` and `plot.svg` in `folder`.
pub fn run(root: &Path, folder: &Path, lockstep: &Path, only: &str) -> Result<()> {
    let (operations, hello) = (root.join("tests/bench/operations.c"), root.join("examples/hello.c"));
    let (mpis, crowded) = (peers::install(folder, lockstep, false)?, peers::install(folder, lockstep, true)?);
    let time = |mpis, ranks, arguments: &[&str]| {
        measure(mpis, &operations, folder, |mpi, program| Ok(mpi.job(ranks, program, arguments)?.read()?))
    };
    let pair = time(&mpis, 2, &[only])?;
    let mut report = table("2 ranks, µs", &mpis, &pair)?;
    fs::write(folder.join("plot.svg"), plot::leads(&pair)?)?;

    // MPICH only spins, so with more ranks than CPUs it would take hours.
    let (ranks, yielding) = (4 * std::thread::available_parallelism()?.get() as u32, &crowded[..3]);
    report += &table(&format!("{ranks} ranks, µs"), yielding, &time(yielding, ranks, &[only, "200000"])?)?;
    if only.is_empty() {
        let (mut launches, mut memory) = (Vec::new(), Vec::new());
        for (mpis, to_launch, to_weigh) in [(&mpis, 2, 2), (&crowded, 16, 64)] {
            launches.extend(measure(mpis, &hello, folder, |mpi, program| {
                let (job, start) = (mpi.job(to_launch, program, &[])?, Instant::now());
                job.read()?;
                Ok(format!("hello/{to_launch} {}", start.elapsed().as_secs_f64() * 1e3))
            })?);
            memory.extend(time(mpis, to_weigh, &["idle"])?);
        }
        report += &table("Whole job, by ranks, ms", &mpis, &launches)?;
        report += &table("Memory of a rank, by ranks, KiB", &mpis, &memory)?;
    }
    Ok(fs::write(folder.join("report.md"), report)?)
}
