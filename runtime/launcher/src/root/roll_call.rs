//! Hearing from every host before any rank starts, and the refusal if one is not fit.

use std::collections::{BTreeMap, HashMap};

use lockstep_identity::{
    Hello,
    hosts::fold,
    refusal::{self, columns},
};
use lockstep_pmi::machine;

use crate::message::{Answer, HostId};

pub struct RollCall {
    ours: Hello,
    names: Vec<String>,
    answers: BTreeMap<HostId, Answer>,
    pub has_other_hosts: bool,
}

impl RollCall {
    pub fn new(ours: Hello, names: Vec<String>, own: Option<HostId>) -> RollCall {
        let has_other_hosts = names.len() > usize::from(own.is_some());
        let machine = if has_other_hosts { machine::id() } else { String::new() };
        let answers =
            own.map(|own| (own, Answer::Ready { hello: ours.clone().into(), machine })).into_iter().collect();
        RollCall { ours, names, answers, has_other_hosts }
    }

    pub fn hear(&mut self, host: HostId, answer: Answer) {
        self.answers.insert(host, answer);
    }

    /// Once all have answered: the machine that each host is, or the refusal.
    pub fn verdict(&self) -> Option<Result<Vec<String>, String>> {
        if self.answers.len() < self.names.len() {
            return None;
        }
        let (mut machines, mut differing, mut skipped) = (Vec::new(), Vec::new(), Vec::new());
        let (mut missing, mut unreachable) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<_, Vec<_>>::new());
        // A parent of another architecture can compare only releases, so builds are compared here.
        let mut first_of_arch = HashMap::from([(&self.ours.identity.arch, ("this node", &self.ours))]);
        let mut rivals = Vec::new();
        for (answer, name) in self.answers.values().zip(&self.names) {
            let name = name.as_str();
            match answer {
                Answer::Ready { hello, machine } => {
                    let first = *first_of_arch.entry(&hello.identity.arch).or_insert((name, hello));
                    if !hello.identity.agrees_with(&first.1.identity) {
                        rivals.push(first);
                        differing.push((name, Hello::clone(hello)));
                    }
                    machines.push(machine.clone());
                }
                Answer::Differs(hello) => differing.push((name, Hello::clone(hello))),
                Answer::Missing(it) => missing.entry((&it.arch, &it.tried)).or_default().push(name),
                // ssh names the host, which would keep equal causes apart.
                Answer::Unreachable(words) => {
                    unreachable.entry(without(words, name)).or_default().push((name, words))
                }
                Answer::Skipped => skipped.push(name),
            }
        }
        if machines.len() == self.names.len() && differing.is_empty() {
            return Some(Ok(machines));
        }

        let mut parts = Vec::new();
        let to_repair = fold(differing.iter().map(|(name, _)| name).chain(missing.values().flatten()));
        if !differing.is_empty() {
            let headline = self.headline(differing.len(), ["has", "have"], "a different Lockstep build");
            let groups = refusal::group(differing).into_iter().map(|(names, hello)| (fold(names), hello));
            let reference = rivals.first().copied().unwrap_or(("this node", &self.ours));
            parts.push(format!("{headline}\n{}", refusal::table(&groups.collect::<Vec<_>>(), reference)));
        }
        if !missing.is_empty() {
            let count = missing.values().map(Vec::len).sum();
            let row = |((arch, tried), names): ((&String, _), _)| {
                vec![fold(names), arch.clone(), format!("tried {tried}")]
            };
            let mut rows: Vec<_> = missing.into_iter().map(row).collect();
            let Hello { path, identity } = &self.ours;
            let own = format!("{path}  release {}", identity.release.short());
            rows.push(vec!["this node".into(), identity.arch.clone(), own]);
            parts.push(format!(
                "{}\n{}",
                self.headline(count, ["has", "have"], "no usable Lockstep install"),
                columns(&rows)
            ));
        }
        if !to_repair.is_empty() {
            parts.push(format!("help: {}; --prefix names an install elsewhere", refusal::repair(&to_repair)));
        }
        if !unreachable.is_empty() {
            parts.push(self.headline(
                unreachable.values().map(Vec::len).sum(),
                ["was", "were"],
                "not reached",
            ));
            for group in unreachable.values() {
                parts.push(format!(
                    "  {}: {}",
                    fold(group.iter().map(|(name, _)| name)),
                    group[0].1.replace('\n', "\n    ")
                ));
            }
            parts.push(format!(
                "help: {}",
                reach_help(unreachable.values().flatten().next().map_or("", |it| it.0))
            ));
        }
        parts.extend((!skipped.is_empty()).then(|| format!("note: not tried: {}", fold(skipped))));
        Some(Err(parts.join("\n")))
    }

    fn headline(&self, count: usize, [one, many]: [&str; 2], what: &str) -> String {
        let nodes = if self.names.len() == 1 { "node" } else { "nodes" };
        format!(
            "error: {count} of {} {nodes} {} {what}",
            self.names.len(),
            if count == 1 { one } else { many }
        )
    }
}

fn reach_help(host: &str) -> String {
    let timeout = lockstep_settings::LAUNCH_TIMEOUT.name();
    format!(
        "`ssh {host} true`, or srun in an allocation, must work without a question; {timeout} sets the wait"
    )
}

/// The words of `text` other than `name`.
fn without<'a>(text: &'a str, name: &str) -> Vec<&'a str> {
    text.split([' ', ':', '@']).filter(|word| *word != name).collect()
}

#[cfg(test)]
mod tests {
    use lockstep_identity::{Digest, Identity};

    use super::*;

    fn ready(arch: &str, build: u8) -> Answer {
        let identity = Identity { arch: arch.into(), build: Digest([build; 32]), ..Identity::own().clone() };
        Answer::Ready { hello: Hello { path: "/opt".into(), identity }.into(), machine: format!("m{build}") }
    }

    fn verdict(answers: Vec<Answer>) -> Result<Vec<String>, String> {
        let mut call =
            RollCall::new(Hello::own("/opt"), (1..=answers.len()).map(|it| format!("n{it}")).collect(), None);
        for (host, answer) in (0..).zip(answers) {
            assert!(call.verdict().is_none());
            call.hear(host, answer);
        }
        call.verdict().unwrap()
    }

    #[test]
    fn two_builds_of_a_foreign_architecture_are_refused() {
        assert_eq!(verdict(vec![ready("vax", 1), ready("vax", 1)]).unwrap(), ["m1", "m1"]);
        let refusal = verdict(vec![ready("vax", 1), ready("vax", 2)]).unwrap_err();
        assert!(
            refusal.starts_with("error: 1 of 2 nodes has a different Lockstep build\n  n2 "),
            "{refusal}"
        );
        assert!(refusal.contains("build 01010101") && refusal.contains("build 02020202"), "{refusal}");
    }

    #[test]
    fn hosts_that_fail_alike_share_a_line() {
        let refused = |host| Answer::Unreachable(format!("ssh: connect to host {host}: refused"));
        let refusal = verdict(vec![refused("n1"), refused("n2"), ready("vax", 1)]).unwrap_err();
        assert!(
            refusal
                .contains("2 of 3 nodes were not reached\n  n[1-2]: ssh: connect to host n1: refused\nhelp")
        );
    }
}
