//! Figures for several MPIs. Each case is set against whichever peer is best at it.

use std::fmt::Write;

use anyhow::{Context, Result};

use super::peers::Mpi;

const ROUNDS: usize = 3;
/// More are run until each case has been seen under every MPI with the cores placed alike.
const MOST_ROUNDS: usize = 8;

/// A case, and each MPI's figures for it. Less is better.
pub struct Row {
    pub case: String,
    samples: Vec<Vec<f64>>,
}

impl Row {
    fn is_complete(&self) -> bool {
        self.samples.iter().all(|samples| !samples.is_empty())
    }

    fn unplaced(&self) -> &str {
        self.case.trim_start_matches("near:").trim_start_matches("far:")
    }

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
pub fn measure(mpis: &[Mpi], run: impl Fn(&Mpi) -> Result<String>) -> Result<Vec<Row>> {
    let mut rows: Vec<Row> = Vec::new();
    for (turn, (index, mpi)) in (0..MOST_ROUNDS * mpis.len()).zip(mpis.iter().enumerate().cycle()) {
        let is_covered =
            |row: &Row| rows.iter().any(|it| it.is_complete() && it.unplaced() == row.unplaced());
        if turn >= ROUNDS * mpis.len() && rows.iter().all(is_covered) {
            break;
        }
        let output = run(mpi).with_context(|| format!("under {}", mpi.name))?;
        for (case, figure) in output.lines().filter_map(|line| line.split_once(' ')) {
            let Ok(figure @ f64::MIN_POSITIVE..) = figure.parse() else { continue };
            let at = rows.iter().position(|row| row.case == case).unwrap_or_else(|| {
                rows.push(Row { case: case.into(), samples: vec![Vec::new(); mpis.len()] });
                rows.len() - 1
            });
            rows[at].samples[index].push(figure);
        }
    }
    rows.retain(Row::is_complete);
    rows.sort_by_key(|row| row.case.starts_with("far:"));
    Ok(rows)
}

/// Prints it, too. Lockstep is the first MPI, and alone it has no lead.
pub fn table(title: &str, mpis: &[Mpi], rows: &[Row]) -> Result<String> {
    let names = Vec::from_iter(mpis.iter().map(|mpi| mpi.name).chain((mpis.len() > 1).then_some("Lead")));
    let mut text = format!("\n| {title} | {} |\n|---|{}\n", names.join(" | "), "--:|".repeat(names.len()));
    let cell = |figure: f64| format!("{figure:.0$}", if figure < 100.0 { 2 } else { 0 });
    for row in rows {
        let figures = (0..mpis.len()).map(|mpi| row.median(mpi)).chain([Some(row.ratio())]).take(names.len());
        let cells = Vec::from_iter(figures.map(|figure| figure.map(cell).unwrap_or_default()));
        writeln!(text, "| {} | {} |", row.case, cells.join(" | "))?;
    }
    let ratios = Vec::from_iter(rows.iter().map(Row::ratio).filter(|ratio| ratio.is_finite()));
    if !ratios.is_empty() {
        let mean = (ratios.iter().map(|ratio| ratio.ln()).sum::<f64>() / ratios.len() as f64).exp();
        let behind = ratios.iter().filter(|&&ratio| ratio < 1.0).count();
        writeln!(text, "\nGeometric mean {mean:.2}; behind in {behind} of {} cases.", ratios.len())?;
    }
    print!("{text}");
    Ok(text)
}
