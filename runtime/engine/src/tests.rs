//! Two engines on real shared memory, against a model of matching that searches plain lists.

use lockstep_datatype::{Element, Kernel, Operator, Scalar};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::*;

struct Pair {
    sender: Engine,
    receiver: Engine,
    buffers: Vec<Vec<u8>>,
}

impl Pair {
    fn new(hold_limit: usize) -> Self {
        let file = Segment::create(2).unwrap();
        let [sender, receiver] = [0, 1].map(|own| {
            // SAFETY: each has its own number.
            let shm = unsafe { SharedMemory::open(file.try_clone().unwrap(), &[0, 1], own) };
            Engine::new(shm.unwrap(), hold_limit, |lost| panic!("{lost:?}"))
        });
        Self { sender, receiver, buffers: Vec::new() }
    }

    fn lend(&mut self, mut bytes: Vec<u8>) -> Memory {
        // SAFETY: the pair keeps the bytes for as long as its engines.
        let memory = unsafe { Memory::of(bytes.as_mut_slice()) };
        self.buffers.push(bytes);
        memory
    }

    fn settle(&mut self) {
        while self.sender.progress() | self.receiver.progress() {}
    }
}

const ENVELOPE: Envelope = Envelope { context: 1, source: 0, tag: 0 };

#[derive(Clone, Debug)]
enum Step {
    Send(Envelope, usize, bool),
    Receive(Envelope),
    /// One round only, so that a message can be caught halfway.
    Poll,
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let envelope = |least| {
        (0..2u64, least..2, least..3).prop_map(|(context, source, tag)| Envelope { context, source, tag })
    };
    let len = prop::sample::select(vec![1, 33, 97, 3000, 70_000, 200_000]);
    let send =
        (envelope(0), len, any::<bool>()).prop_map(|(envelope, len, sync)| Step::Send(envelope, len, sync));
    prop::collection::vec(prop_oneof![send, envelope(ANY).prop_map(Step::Receive), Just(Step::Poll)], 0..250)
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), cases: 60, failure_persistence: None, ..Config::default() })]

    #[test]
    fn each_receive_gets_the_oldest_matching_message(steps in steps(), hold_limit in 0..1_000_000usize) {
        const ROOM: usize = 150_000;
        let mut pair = Pair::new(hold_limit);
        let (mut messages, mut receives) = (Vec::new(), Vec::new());
        for (mark, step) in steps.into_iter().enumerate() {
            match step {
                Step::Send(envelope, len, synchronous) => {
                    let data = pair.lend(vec![mark as u8; len]);
                    let completion = if synchronous { Completion::Synchronous } else { Completion::Local };
                    messages.push((envelope, len, mark as u8, pair.sender.send(1, envelope, data, completion)));
                }
                Step::Receive(pattern) => {
                    let room = pair.lend(vec![255; ROOM]);
                    let mut landing = Landing::from(room.clone());
let soon = pair.receiver.receive_soon(0, pattern, &mut landing, 0);
receives.push((pattern, room, soon.ok_or_else(|| pair.receiver.receive(pattern, landing))));
                }
                Step::Poll => drop((pair.receiver.progress(), pair.sender.progress())),
            }
        }
        pair.settle();
        // With one sender, the outcome does not depend on how sends and receives interleave.
        for (pattern, room, begun) in receives {
let receipt = begun.map_or_else(|ticket| pair.receiver.collect(ticket), Some);
            let fits = |it: &Envelope| it.context == pattern.context
                && [ANY, it.source].contains(&pattern.source) && [ANY, it.tag].contains(&pattern.tag);
            let Some(at) = messages.iter().position(|(envelope, ..)| fits(envelope)) else {
                prop_assert_eq!(receipt, None);
                continue;
            };
            let (Envelope { source, tag, .. }, sent, mark, send) = messages.remove(at);
            let kept = sent.min(ROOM);
            prop_assert_eq!(receipt, Some(Receipt { source, tag, sent, kept, cancelled: false }));
            prop_assert!(room.to_vec() == [vec![mark; kept], vec![255; ROOM - kept]].concat());
            prop_assert!(send.is_none_or(|send| pair.sender.collect(send).is_some()));
        }
    }
}

#[test]
fn a_sender_that_runs_ahead_is_held_back_and_let_go() {
    let mut pair = Pair::new(100_000);
    let data = pair.lend(vec![1; 1000]);
    let send = |pair: &mut Pair| {
        let ticket = pair.sender.send(1, ENVELOPE, data.clone(), Completion::Local);
        pair.settle();
        ticket.is_none()
    };
    let ahead = (0..1000).take_while(|_| send(&mut pair)).count();
    assert!((50..=100).contains(&ahead), "{ahead} messages were kept");
    for _ in 0..=ahead {
        pair.receiver.receive(ENVELOPE, Landing::default());
    }
    pair.settle();
    assert!(send(&mut pair));
}

#[test]
fn an_offer_can_be_withdrawn_until_it_is_claimed() {
    let mut pair = Pair::new(0);
    let sends =
        [(); 2].map(|()| pair.sender.send(1, ENVELOPE, Memory::default(), Completion::Synchronous).unwrap());
    pair.settle();
    let (claim, _) = pair.receiver.claim(ENVELOPE).unwrap();
    sends.iter().for_each(|&send| pair.sender.cancel(send));
    pair.settle();
    pair.receiver.receive_claimed(claim, Landing::default());
    pair.settle();
    assert_eq!(sends.map(|send| pair.sender.collect(send).unwrap().cancelled), [false, true]);
    assert_eq!(pair.receiver.probe(ENVELOPE), None);
}

#[test]
fn a_reduction_survives_pieces_that_split_elements() {
    let words =
        |factor: u64| -> Vec<u8> { (0..100).flat_map(|word| (word * factor).to_le_bytes()).collect() };
    let kernel = Kernel::new(Operator::Sum, Element::Integer(Scalar::U64)).unwrap();
    for piece in 1..20 {
        let mut pair = Pair::new(0);
        let own = pair.lend(words(1 << 40));
        let mut landing = Landing::combining(own.clone(), &own, kernel, Side::Left).unwrap();
        words(300).chunks(piece).enumerate().for_each(|(index, bytes)| landing.write(index * piece, bytes));
        assert_eq!(own.to_vec(), words((1 << 40) + 300));
    }
}
