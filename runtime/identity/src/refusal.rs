//! The text that says who has a different build, and in what.

use crate::{Hello, difference};

/// The hosts or ranks that gave each distinct hello, in order of first appearance.
pub fn group<T>(answers: impl IntoIterator<Item = (T, Hello)>) -> Vec<(Vec<T>, Hello)> {
    let mut groups: Vec<(Vec<T>, Hello)> = Vec::new();
    for (who, hello) in answers {
        match groups.iter_mut().find(|(_, known)| *known == hello) {
            Some((members, _)) => members.push(who),
            None => groups.push((vec![who], hello)),
        }
    }
    groups
}

/// An indented line for each of `others`, then one for `reference`. Each is named by who has that build,
/// and shows its path, its fingerprint and the values that set it apart.
pub fn table(others: &[(String, Hello)], reference: (&str, &Hello)) -> String {
    let ours = &reference.1.identity;
    let same_release = others.iter().any(|(_, other)| other.identity.release == ours.release);
    let mixed = others.iter().any(|(_, other)| other.identity.arch != ours.arch);
    let row = |who: &str, hello: &Hello, values: &[String]| {
        let identity = &hello.identity;
        let mut cells = vec![who.to_owned(), hello.path.clone()];
        cells.extend(mixed.then(|| identity.arch.clone()));
        cells.push(format!("release {}", identity.release.short()));
        cells.extend(same_release.then(|| format!("build {}", identity.build.short())));
        cells.push(values.join(", "));
        cells
    };

    let mut rows = Vec::new();
    let mut our_values = Vec::new();
    for (who, hello) in others {
        let mut values = Vec::new();
        for difference in difference::between(&hello.identity, ours) {
            values.push(format!("{}: {}", difference.subject, difference.left));
            let value = format!("{}: {}", difference.subject, difference.right);
            if !our_values.contains(&value) {
                our_values.push(value);
            }
        }
        if values.is_empty() {
            values.push("same features and dependencies; other sources or toolchain".into());
        }
        rows.push(row(who, hello, &values));
    }
    rows.push(row(reference.0, reference.1, &our_values));
    columns(&rows)
}

/// What to do about `hosts`, which have another build or none.
pub fn repair(hosts: &str) -> String {
    format!("run `mpiexec --ship ...`, or `lockstep ship dist/*.tar.gz --hosts {hosts}`")
}

/// Lays out rows as indented, aligned columns, with no newline at the end.
pub fn columns(rows: &[Vec<String>]) -> String {
    let width = |column| {
        rows.iter().filter_map(|row| row.get(column)).map(|cell: &String| cell.chars().count()).max()
    };
    let widths: Vec<usize> = (0..).map_while(width).collect();
    let lines = rows.iter().map(|row| {
        let line: String = row.iter().zip(&widths).map(|(cell, width)| format!("  {cell:width$}")).collect();
        line.trim_end().to_owned()
    });
    lines.collect::<Vec<_>>().join("\n")
}
