//! Host lists and hostfiles, as Open MPI, Hydra and Slurm write them.

use std::{
    collections::HashMap,
    fs::File,
    io::Read,
    net::{IpAddr, Ipv6Addr, ToSocketAddrs},
    path::Path,
    sync::LazyLock,
};

use anyhow::{Context, Result, bail, ensure};
use lockstep_pmi::{MAX_RANKS, machine};

/// The most names that a list or a file may expand to, repeats included.
pub const MAX_HOSTS: usize = 1 << 20;
pub const MAX_FILE_SIZE: usize = 32 << 20;
const MAX_NAME: usize = 320;

/// One mention of a host.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Host {
    /// As ssh takes it, perhaps with `user@`.
    pub name: String,
    pub slots: Option<u32>,
}

/// Reads `a,b:2,node[01-08,12]:4`.
pub fn parse_list(list: &str) -> Result<Vec<Host>> {
    let mut hosts = Vec::new();
    append_list(&mut hosts, list).with_context(|| format!("bad host list {list:?}"))?;
    ensure!(!hosts.is_empty(), "the host list is empty");
    Ok(hosts)
}

pub fn read_file(path: &Path) -> Result<Vec<Host>> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(MAX_FILE_SIZE as u64 + 1).read_to_end(&mut bytes));
    read.with_context(|| format!("cannot read the hostfile {}", path.display()))?;
    parse_file(&bytes).with_context(|| format!("hostfile {}", path.display()))
}

pub fn parse_file(bytes: &[u8]) -> Result<Vec<Host>> {
    ensure!(bytes.len() <= MAX_FILE_SIZE, "it is larger than the limit of {} MiB", MAX_FILE_SIZE >> 20);
    let text = encoding_rs::UTF_8.decode(bytes).0.replace("\r\n", "\n");
    let mut hosts = Vec::new();
    for (number, line) in (1..).zip(text.split(['\n', '\r'])) {
        append_line(&mut hosts, line).map_err(|error| {
            anyhow::anyhow!(
                "line {number}: {error}\nhelp: write one host to a line: `NAME`, `NAME:4` or `NAME slots=4`"
            )
        })?;
    }
    ensure!(!hosts.is_empty(), "it names no host");
    Ok(hosts)
}

fn append_line(hosts: &mut Vec<Host>, line: &str) -> Result<()> {
    // Joining two files leaves a byte-order mark in the middle.
    let mut line = line.split('#').next().unwrap_or_default().replace('\u{feff}', "");
    for sign in ["=", ":", ","] {
        line = line.split(sign).map(str::trim).collect::<Vec<_>>().join(sign);
    }
    let mut words = line.split_whitespace();
    let first = hosts.len();
    append_list(hosts, words.next().unwrap_or_default())?;
    for word in words {
        let (key, value) = word.split_once('=').unwrap_or(("slots", word));
        match key.to_ascii_lowercase().as_str() {
            "slots" | "cpu" | "count" => {
                let slots = slot_count(value)?;
                for host in &mut hosts[first..] {
                    ensure!(host.slots.replace(slots).is_none(), "the slots are given twice");
                }
            }
            // Open MPI's cap on oversubscription stands for the slots where there are none.
            "max_slots" | "max-slots" => {
                let slots = slot_count(value)?;
                if !line.to_ascii_lowercase().split_whitespace().any(|word| word.starts_with("slots=")) {
                    hosts[first..].iter_mut().for_each(|host| host.slots = host.slots.or(Some(slots)));
                }
            }
            _ => bail!("{:?} is not a known key", excerpt(key)),
        }
    }
    Ok(())
}

fn append_list(hosts: &mut Vec<Host>, list: &str) -> Result<()> {
    let mut in_brackets = false;
    let items = list.split(|c: char| {
        in_brackets = (in_brackets || c == '[') && c != ']';
        !in_brackets && (c == ',' || c.is_whitespace())
    });
    for item in items.filter(|item| !item.is_empty()) {
        let (pattern, slots) = match item.rsplit_once(':') {
            Some((pattern, slots)) if ipv6(item).is_none() => (pattern, Some(slot_count(slots)?)),
            _ => (item, None),
        };
        let names = match ipv6(pattern) {
            Some(address) => vec![address.to_string()],
            None => expand(pattern)?,
        };
        ensure!(hosts.len() + names.len() <= MAX_HOSTS, "there are more than the limit of {MAX_HOSTS} hosts");
        hosts.extend(names.into_iter().map(|name| Host { name, slots }));
    }
    Ok(())
}

fn ipv6(text: &str) -> Option<Ipv6Addr> {
    text.strip_prefix('[').and_then(|text| text.strip_suffix(']')).unwrap_or(text).parse().ok()
}

fn slot_count(text: &str) -> Result<u32> {
    let count = text.parse().ok().filter(|&count| count <= MAX_RANKS);
    count.with_context(|| format!("{:?} is not a number of slots", excerpt(text)))
}

fn excerpt(text: &str) -> &str {
    &text[..text.floor_char_boundary(60)]
}

/// The names that Slurm's `rack[1-2]n[01-04,7]` stands for.
fn expand(pattern: &str) -> Result<Vec<String>> {
    let not_a_name = || format!("{:?} is not a host name", excerpt(pattern));
    let mut names = vec![String::new()];
    let mut rest = pattern;
    while !rest.is_empty() {
        let (text, bracketed) =
            rest.split_once('[').map_or((rest, None), |(text, after)| (text, Some(after)));
        let plain = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._@".contains(&byte));
        ensure!(plain && names[0].len() + text.len() <= MAX_NAME, not_a_name());
        let (numbers, after) = match bracketed {
            None => (vec![String::new()], ""),
            Some(bracketed) => {
                let (ranges, after) = bracketed.split_once(']').with_context(not_a_name)?;
                (numbers(ranges, MAX_HOSTS / names.len())?, after)
            }
        };
        names =
            names.iter().flat_map(|name| numbers.iter().map(move |it| format!("{name}{text}{it}"))).collect();
        rest = after;
    }
    // ssh would take a leading dash for an option.
    ensure!(pattern.split('@').all(|part| !part.is_empty() && !part.starts_with('-')), not_a_name());
    Ok(names)
}

fn numbers(ranges: &str, room: usize) -> Result<Vec<String>> {
    let mut numbers = Vec::new();
    for range in ranges.split(',').map(str::trim) {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let number = |text: &str| text.parse::<u32>().ok().filter(|_| text.len() <= 10);
        let (from, to) = (number(first).zip(number(last)).filter(|(from, to)| from <= to))
            .with_context(|| format!("{:?} is not a range such as 01-16", excerpt(range)))?;
        ensure!(
            numbers.len() + ((to - from) as usize) < room,
            "there are more than the limit of {MAX_HOSTS} hosts"
        );
        numbers.extend((from..=to).map(|number| format!("{number:0width$}", width = first.len())));
    }
    Ok(numbers)
}

/// Whether `name` is this machine. No name is looked up.
pub fn is_local(name: &str) -> bool {
    static OWN_NAME: LazyLock<String> = LazyLock::new(machine::host_name);
    static OWN_ADDRESSES: LazyLock<Vec<IpAddr>> =
        LazyLock::new(|| if_addrs::get_if_addrs().unwrap_or_default().iter().map(|it| it.ip()).collect());

    if let Ok(address) = name.parse::<IpAddr>() {
        return address.is_loopback() || OWN_ADDRESSES.contains(&address);
    }
    let short = OWN_NAME.split('.').next().unwrap_or_default();
    ["localhost", &OWN_NAME, short].iter().any(|own| name.eq_ignore_ascii_case(own))
}

/// Numbers hosts in order of first mention, giving all the spellings of one host the same number.
#[derive(Default)]
pub struct Directory {
    /// The first spelling of each host.
    pub names: Vec<String>,
    numbers: HashMap<String, usize>,
}

impl Directory {
    pub fn of<'a>(mentions: impl Iterator<Item = &'a str> + Clone) -> Directory {
        // Looking names up is slow, and is needed only to match them with addresses.
        let resolve = mentions.clone().any(|name| name.parse::<IpAddr>().is_ok() && !is_local(name));
        let mut directory = Directory::default();
        for name in mentions {
            if directory.numbers.contains_key(&name.to_ascii_lowercase()) {
                continue;
            }
            let mut aliases = vec![name.to_ascii_lowercase()];
            if is_local(name) {
                aliases.push("localhost".into());
            } else if resolve {
                let addresses = (name, 0).to_socket_addrs().into_iter().flatten().map(|address| address.ip());
                aliases.extend(addresses.filter(|address| !address.is_loopback()).map(|it| it.to_string()));
            }
            let known = aliases.iter().find_map(|alias| directory.numbers.get(alias).copied());
            let number = known.unwrap_or_else(|| {
                directory.names.push(name.into());
                directory.names.len() - 1
            });
            aliases.into_iter().for_each(|alias| _ = directory.numbers.entry(alias).or_insert(number));
        }
        directory
    }

    /// The number of a name that was mentioned.
    pub fn number(&self, name: &str) -> usize {
        self.numbers[&name.to_ascii_lowercase()]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(hosts: Result<Vec<Host>>) -> String {
        let show =
            |host: Host| host.slots.map_or(host.name.clone(), |slots| format!("{}*{slots}", host.name));
        hosts.map_or_else(
            |error| format!("{error:#}"),
            |it| it.into_iter().map(show).collect::<Vec<_>>().join(" "),
        )
    }

    #[test]
    fn lists_take_ranges_slots_and_addresses() {
        assert_eq!(shown(parse_list("a,me@b:2, n[09-10,7].x:3")), "a me@b*2 n09.x*3 n10.x*3 n7.x*3");
        assert_eq!(shown(parse_list("r[1-2]n[1-2]")), "r1n1 r1n2 r2n1 r2n2");
        assert_eq!(shown(parse_list("fd00::1,[fd00::2]:4,10.1.1.1:2")), "fd00::1 fd00::2*4 10.1.1.1*2");
    }

    #[test]
    fn a_name_is_never_an_option_or_a_command() {
        for list in ["-oProxyCommand", "me@-x", "a;b", "$(a)", "n[1-", "n[2-1]", ":2", "a:x", ""] {
            assert!(parse_list(list).is_err(), "{list}");
        }
        assert!(shown(parse_list("n[0-4000000000]")).contains("limit"));
        assert!(shown(parse_list("n[1-2000][1-2000]")).contains("limit"));
    }

    #[test]
    fn a_file_reads_the_same_however_it_was_saved() {
        let utf16: Vec<u8> = "\u{feff}a:2\r\nb:3\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
        let files: [&[u8]; 6] = [
            b"a:2\nb:3\n",
            b"\xef\xbb\xbfa slots=2\r\n\r\n\tb\tslots = 3 max_slots=9",
            b"# caf\xe9\ra : 2 # one\rb 3\r",
            b"a max_slots=4 slots=2\nb max-slots=3",
            b"a:2, b:3",
            &utf16,
        ];
        for file in files {
            assert_eq!(shown(parse_file(file)), "a*2 b*3", "{}", file.escape_ascii());
        }
    }

    #[test]
    fn a_bad_line_is_reported_by_number() {
        assert!(
            shown(parse_file(b"a\r\n\r\nb slots=two"))
                .starts_with("line 3: \"two\" is not a number of slots")
        );
        assert!(shown(parse_file(b"a:1 slots=2")).starts_with("line 1: the slots are given twice"));
        assert!(shown(parse_file(b"a\nb slot=2")).starts_with("line 2: \"slot\" is not a known key"));
    }

    #[test]
    fn any_file_gives_an_error_or_names_that_fold_and_read_back() {
        let pieces = [
            "a", "n", "07", "9", "-", "[", "]", "[1-3]", ",", ":", " ", "=", "slots", "\n", "\r", "#", "é",
            "@",
        ];
        let mut random = fastrand::Rng::with_seed(4);
        let mut accepted = 0;
        for _ in 0..30_000 {
            let file: String = (0..random.usize(..10)).map(|_| random.choice(pieces).unwrap()).collect();
            let Ok(hosts) = parse_file(file.as_bytes()) else { continue };
            let names = |hosts: Vec<Host>| {
                hosts.into_iter().map(|it| it.name).collect::<std::collections::BTreeSet<_>>()
            };
            let expected = names(hosts);
            assert_eq!(
                names(parse_list(&lockstep_identity::hosts::fold(&expected)).unwrap()),
                expected,
                "{file:?}"
            );
            accepted += 1;
        }
        assert!(accepted > 1000);
    }

    #[test]
    fn spellings_of_one_host_share_a_number() {
        let directory = Directory::of(["Far", "localhost", "far", "127.0.0.1"].into_iter());
        assert_eq!(directory.names, ["Far", "localhost"]);
        assert_eq!([directory.number("far"), directory.number("127.0.0.1")], [0, 1]);
    }
}
