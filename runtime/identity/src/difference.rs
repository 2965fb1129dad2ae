//! What differs between two builds, in words.

use std::collections::{BTreeMap, BTreeSet};

use crate::{Dependency, Identity};

const ABSENT: &str = "absent";

/// One thing that differs, with its value on each side.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Difference {
    /// `version`, or the name of a feature or dependency.
    pub subject: String,
    pub left: String,
    pub right: String,
}

/// The version, features and dependencies that differ. If there are none and the fingerprints still differ,
/// the cause is in the sources or the toolchain.
pub fn between(left: &Identity, right: &Identity) -> Vec<Difference> {
    let version = (left.version != right.version).then(|| Difference {
        subject: "version".into(),
        left: left.version.clone(),
        right: right.version.clone(),
    });
    let features = unequal(&left.features, &right.features).map(|(name, left, right)| Difference {
        subject: name.into(),
        left: left.map_or(ABSENT, |feature| feature.state()).into(),
        right: right.map_or(ABSENT, |feature| feature.state()).into(),
    });
    let dependencies = unequal(&left.dependencies, &right.dependencies).map(|(name, left, right)| {
        Difference { subject: name.into(), left: describe(left, right), right: describe(right, left) }
    });
    version.into_iter().chain(features).chain(dependencies).filter(|it| it.left != it.right).collect()
}

/// The keys whose values differ, or that only one map has.
pub fn unequal<'a, T: PartialEq>(
    left: &'a BTreeMap<String, T>,
    right: &'a BTreeMap<String, T>,
) -> impl Iterator<Item = (&'a str, Option<&'a T>, Option<&'a T>)> {
    let keys: BTreeSet<_> = left.keys().chain(right.keys()).collect();
    keys.into_iter().map(|key| (key.as_str(), left.get(key), right.get(key))).filter(|(_, a, b)| a != b)
}

/// A dependency's version, and what sets its configuration apart from `other`'s.
fn describe(dependency: Option<&Dependency>, other: Option<&Dependency>) -> String {
    let Some(dependency) = dependency else { return ABSENT.into() };
    let version = &dependency.version;
    let Some(other) = other else { return version.clone() };
    let only_in = |one: &Dependency, two: &Dependency| {
        let flags = one.configuration.iter().filter(|flag| !two.configuration.contains(flag));
        flags.map(String::as_str).collect::<Vec<_>>().join(" ")
    };
    match (only_in(dependency, other), only_in(other, dependency)) {
        (own, _) if !own.is_empty() => format!("{version} with {own}"),
        (_, others) if !others.is_empty() => format!("{version} without {others}"),
        _ => version.clone(),
    }
}
