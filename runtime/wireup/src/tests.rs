//! Whole ranks, talking over loopback.

use std::io::{Read, Write};
use std::net::{IpAddr, Ipv4Addr};
use std::time::Instant;

use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::*;

fn loopback(last: u8) -> IpAddr {
    Ipv4Addr::new(127, 0, 0, last).into()
}

/// Ranks that each answer on 127.0.0.2 and 127.0.0.3. `publish` may change what the others are told.
fn job(size: u32, timeout: Duration, publish: impl Fn(&mut [Card])) -> (Vec<Wireup>, Vec<Card>) {
    let listeners: Vec<_> = (0..size).map(|_| system::listen(None, 0).unwrap()).collect();
    let card = |(rank, (_, port)): (usize, &(_, u16))| Card {
        node: format!("node{rank}"),
        port: *port,
        addresses: vec![loopback(2), loopback(3)],
    };
    let cards: Vec<Card> = listeners.iter().enumerate().map(card).collect();
    let mut published = cards.clone();
    publish(&mut published);
    let ranks = (0..size).zip(listeners).map(|(rank, (listener, _))| {
        let published = published.clone();
        let setup = Setup {
            credentials: Credentials::new(Name { rank, ..Name::default() }, size, [7; 32], Hello::own("")),
            key: [0; 32],
            card: cards[rank as usize].clone(),
            interfaces: Interfaces::choose(vec![("lo".into(), loopback(1).into())], &[]).unwrap(),
            timeout,
            lookup: Box::new(move |peer| Ok(published[peer as usize].clone())),
        };
        Wireup::start(Some(listener), setup).unwrap()
    });
    (ranks.collect(), cards)
}

const PATIENT: Duration = Duration::from_secs(60);

fn is_readable(wireup: &Wireup, within: Duration) -> bool {
    poll(&mut [PollFd::new(wireup, PollFlags::IN)], Some(&Timespec::try_from(within).unwrap())).unwrap() == 1
}

fn next(wireup: &Wireup) -> Connection {
    assert!(is_readable(wireup, PATIENT));
    wireup.take().unwrap()
}

#[test]
fn every_pair_gets_one_connection_when_all_dial_at_once() {
    const SIZE: u32 = 12;
    let (ranks, _) = job(SIZE, PATIENT, |_| {});
    let pairs = (0..SIZE).flat_map(|rank| (0..SIZE).map(move |peer| (rank, peer)));
    let mut dials: Vec<_> = pairs.filter(|(rank, peer)| rank != peer).collect::<Vec<_>>().repeat(2);
    fastrand::Rng::with_seed(4).shuffle(&mut dials);
    dials.into_iter().for_each(|(rank, peer)| ranks[rank as usize].dial(peer));

    // Each writes as soon as it has the connection, so a handshake that read too far would eat this.
    let mut ends = Vec::new();
    for (rank, wireup) in (0..SIZE).zip(&ranks) {
        for _ in 1..SIZE {
            let (peer, mut stream) = next(wireup).unwrap();
            assert!(stream.nodelay().unwrap());
            stream.write_all(&[rank as u8, peer as u8]).unwrap();
            ends.push((rank, peer, stream));
        }
    }
    for (rank, peer, stream) in &mut ends {
        let mut message = [0; 2];
        stream.set_nonblocking(false).and_then(|()| stream.read_exact(&mut message)).unwrap();
        assert_eq!(message, [*peer as u8, *rank as u8]);
    }
    assert_eq!(
        ends.iter().map(|end| (end.0, end.1)).collect::<std::collections::HashSet<_>>().len(),
        ends.len()
    );
    assert!(ranks.iter().all(|wireup| !is_readable(wireup, Duration::from_millis(10))));
}

#[test]
fn an_address_that_leads_nowhere_is_passed_over() {
    let (ranks, _) = job(2, PATIENT, |cards| cards[1].addresses.insert(0, loopback(9)));
    ranks[0].dial(1);
    assert_eq!(next(&ranks[0]).unwrap().1.peer_addr().unwrap().ip(), loopback(2));
    assert_eq!(next(&ranks[1]).unwrap().0, 0);
}

#[test]
fn a_silent_peer_is_a_bounded_failure_that_names_both_ends() {
    let silent = TcpListener::bind((loopback(2), 0)).unwrap();
    let port = silent.local_addr().unwrap().port();
    let (ranks, _) = job(2, Duration::from_secs(2), |cards| cards[1].port = port);
    ranks[0].dial(1);
    let error = next(&ranks[0]).unwrap_err().to_string();
    for text in [
        format!("rank 0 on node0 cannot connect to rank 1 on node1, TCP port {port}"),
        format!("127.0.0.2:{port}  connected, but the rank does not answer"),
        format!("127.0.0.3:{port}  Connection refused"),
    ] {
        assert!(error.contains(&text), "{error}");
    }
}

#[test]
fn a_crowd_of_strangers_is_dropped_and_keeps_nobody_out() {
    let (ranks, cards) = job(2, PATIENT, |_| {});
    let call = || TcpStream::connect((loopback(2), cards[1].port)).unwrap();
    let mut silent: Vec<_> = (0..service::MAX_UNPROVEN + 20).map(|_| call()).collect();
    let mut talker = call();
    talker.write_all(b"GET / HTTP/1.0\r\n\r\n").unwrap();

    let started = Instant::now();
    ranks[0].dial(1);
    assert_eq!((next(&ranks[0]).unwrap().0, next(&ranks[1]).unwrap().0), (1, 0));
    for stranger in [&mut talker, &mut silent[0]] {
        assert!(!stranger.read(&mut [0]).is_ok_and(|count| count > 0), "a stranger was answered");
    }
    assert!(started.elapsed() < PATIENT / 2, "the strangers left only when their time ran out");
    assert!(ranks[1].take().is_none());
}

#[test]
fn a_port_range_is_searched_and_a_full_one_reported() {
    let (_taken, port) = system::listen(None, 0).unwrap();
    let error = system::listen(Some(port..=port), 5).unwrap_err();
    assert!(error.contains(&format!("from {port} to {port}")) && error.contains("LOCKSTEP_PORTS"));
    let (_, other) = system::listen(Some(port - 50..=port), 50).unwrap();
    assert!((port - 50..port).contains(&other));
}
