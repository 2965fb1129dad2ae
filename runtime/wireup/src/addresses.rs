//! Which addresses a rank offers, and in what order it tries a peer's.

use std::net::IpAddr;

use if_addrs::IfAddr;
use ipnet::IpNet;
use lockstep_settings as settings;

/// How to reach a rank.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Card {
    /// Only for messages, and for remembering which address of a node worked.
    pub node: String,
    pub port: u16,
    pub addresses: Vec<IpAddr>,
}

impl Card {
    pub fn encode(&self) -> String {
        let addresses: Vec<String> = self.addresses.iter().map(IpAddr::to_string).collect();
        format!("{} {} {}", self.port, addresses.join(","), self.node)
    }

    /// With as many of the addresses as fit in `room` bytes.
    pub fn encode_within(&self, room: usize) -> String {
        let node = self.node[..self.node.floor_char_boundary(room / 4)].to_owned();
        let mut card = Card { node, ..self.clone() };
        while card.encode().len() > room {
            card.addresses.pop();
        }
        card.encode()
    }

    pub fn decode(bytes: &[u8]) -> Option<Card> {
        let mut fields = str::from_utf8(bytes).ok()?.splitn(3, ' ');
        let port = fields.next()?.parse().ok()?;
        let addresses =
            fields.next()?.split(',').map(|address| address.parse().ok()).collect::<Option<_>>()?;
        Some(Card { node: fields.next()?.to_owned(), port, addresses })
    }
}

/// The addresses of this node, each with its subnet.
pub struct Interfaces {
    all: Vec<IpNet>,
    chosen: Vec<IpNet>,
}

impl Interfaces {
    /// The error completes a sentence that starts with the rank and its node.
    pub fn of_this_node() -> Result<Interfaces, String> {
        let list = settings::INTERFACES.get().map_err(|error| format!("has a bad setting: {error}"))?;
        let found =
            if_addrs::get_if_addrs().map_err(|error| format!("cannot list its interfaces: {error}"))?;
        let found = found.into_iter().filter_map(|interface| {
            let (IfAddr::V4(if_addrs::Ifv4Addr { prefixlen, .. })
            | IfAddr::V6(if_addrs::Ifv6Addr { prefixlen, .. })) = interface.addr;
            Some((interface.name.clone(), IpNet::new(interface.ip(), prefixlen).ok()?))
        });
        Interfaces::choose(found.collect(), &list)
    }

    /// Each item of `list` is an interface's name, an address or a subnet. After a leading `^`, they are
    /// the ones to leave out.
    pub fn choose(found: Vec<(String, IpNet)>, list: &[String]) -> Result<Self, String> {
        let excludes = list.first().is_none_or(|first| first.starts_with('^'));
        let place = |(name, net): &&(String, IpNet)| {
            list.iter().map(|item| item.trim_start_matches('^')).position(|item| {
                let subnet = item.parse().or_else(|_| item.parse::<IpAddr>().map(IpNet::from));
                subnet.map_or(item == name, |subnet| subnet.contains(&net.addr()))
            })
        };
        let mut chosen: Vec<_> = found.iter().filter(|it| place(it).is_some() != excludes).collect();
        // The user's order is a preference.
        chosen.sort_by_key(place);
        let mut chosen: Vec<IpNet> = chosen.into_iter().map(|(_, net)| *net).collect();
        if chosen.iter().any(|net| !net.addr().is_loopback()) {
            chosen.retain(|net| !net.addr().is_loopback());
        }
        if chosen.is_empty() {
            let found: Vec<String> = found.iter().map(|(name, net)| format!("{name} ({net})")).collect();
            return Err(format!(
                "has no network interface that it may use\n  it has: {}\n\
                 help: let LOCKSTEP_INTERFACES allow one of them, or unset it",
                found.join(", ")
            ));
        }
        Ok(Interfaces { all: found.into_iter().map(|(_, net)| net).collect(), chosen })
    }

    pub fn offered(&self) -> Vec<IpAddr> {
        self.chosen.iter().map(IpNet::addr).collect()
    }

    /// Those of a peer's addresses that are worth trying, the likeliest first.
    pub fn rank(&self, offered: &[IpAddr], worked_before: Option<IpAddr>) -> Vec<IpAddr> {
        let mut addresses = offered.to_vec();
        // An address that this node has too, as every `docker0` does, leads back here. If that is true of
        // all of them, the peer is here.
        let is_foreign = |address: &IpAddr| self.all.iter().all(|net| net.addr() != *address);
        if addresses.iter().any(is_foreign) {
            addresses.retain(is_foreign);
        }
        let is_routed = |address: &IpAddr| !self.chosen.iter().any(|net| net.contains(address));
        addresses.sort_by_key(|address| (Some(*address) != worked_before, is_routed(address)));
        addresses
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn addresses(text: &str) -> Vec<IpAddr> {
        text.split(' ').map(|address| address.parse().unwrap()).collect()
    }

    fn node(list: &str) -> Result<Interfaces, String> {
        let found = [
            ("lo", "127.0.0.1/8"),
            ("docker0", "172.17.0.1/16"),
            ("eth0", "10.0.0.1/24"),
            ("ib0", "fd00::1/64"),
        ];
        let list: Vec<_> = list.split_terminator(',').map(String::from).collect();
        let found = found.map(|(name, net)| (name.to_owned(), net.parse().unwrap()));
        Interfaces::choose(found.into(), &list)
    }

    #[test]
    fn settings_choose_by_name_address_or_subnet() {
        let offered = |list| node(list).unwrap().offered();
        assert_eq!(offered(""), addresses("172.17.0.1 10.0.0.1 fd00::1"));
        assert_eq!(offered("ib0,10.0.0.0/8"), addresses("fd00::1 10.0.0.1"));
        assert_eq!(offered("^docker0,fd00::1"), addresses("10.0.0.1"));
        assert_eq!(offered("lo"), addresses("127.0.0.1"));
        assert!(node("eth1").err().unwrap().contains("eth0 (10.0.0.1/24)"));
    }

    #[test]
    fn near_addresses_come_first_and_our_own_only_if_there_is_no_other() {
        let node = node("").unwrap();
        let offered = addresses("172.17.0.1 192.0.2.2 10.0.0.2");
        assert_eq!(node.rank(&offered, None), addresses("10.0.0.2 192.0.2.2"));
        assert_eq!(node.rank(&offered, Some(offered[1])), addresses("192.0.2.2 10.0.0.2"));
        assert_eq!(node.rank(&node.offered(), None), node.offered());
    }

    #[test]
    fn a_card_survives_its_encoding() {
        let card = Card { node: "a node".into(), port: 9, addresses: addresses("10.0.0.1 fd00::1") };
        assert_eq!(Card::decode(card.encode().as_bytes()), Some(card));
        assert_eq!(Card::decode(b"9 nonsense node"), None);
    }
}
