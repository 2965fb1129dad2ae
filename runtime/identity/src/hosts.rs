//! Host names in Slurm's short form.

use std::collections::{BTreeMap, BTreeSet};

/// Folds names into one list, as in `login,node[07-08,12]`.
pub fn fold(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    // By the text around the last number; ordering by length first keeps 9 before 10.
    let mut families = BTreeMap::<(String, String), BTreeSet<(usize, String)>>::new();
    let mut plain = BTreeSet::new();
    for name in names {
        let name = name.as_ref();
        let stem = name.trim_end_matches(|c: char| !c.is_ascii_digit());
        let prefix = stem.trim_end_matches(|c: char| c.is_ascii_digit());
        let digits = &stem[prefix.len()..];
        // An IPv6 address has brackets of its own.
        if digits.parse::<u32>().is_err() || name.contains(':') {
            plain.insert(name.to_owned());
        } else {
            let family = families.entry((prefix.into(), name[stem.len()..].into())).or_default();
            family.insert((digits.len(), digits.into()));
        }
    }
    plain.extend(families.into_iter().map(|((prefix, suffix), numbers)| {
        let numbers: Vec<_> = numbers.into_iter().map(|(_, digits)| digits).collect();
        match numbers.as_slice() {
            [only] => format!("{prefix}{only}{suffix}"),
            _ => format!("{prefix}[{}]{suffix}", ranges(&numbers)),
        }
    }));
    plain.into_iter().collect::<Vec<_>>().join(",")
}

/// Joins ascending numbers, with each run as `first-last`.
pub fn ranges(numbers: &[String]) -> String {
    let follows = |before: &String, after: &String| {
        before.parse::<u64>().is_ok_and(|number| format!("{:01$}", number + 1, before.len()) == *after)
    };
    let runs = numbers.chunk_by(follows).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run.concat(),
    });
    runs.collect::<Vec<_>>().join(",")
}
