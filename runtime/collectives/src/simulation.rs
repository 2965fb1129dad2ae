//! Every algorithm against its definition, on a simulated network where a send waits for its receive
//! and ranks run in a scrambled order.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, VecDeque};
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};

use lockstep_datatype::{Basic, Datatype, Element, Operator, Scalar};

use crate::*;

struct Transfer(Rc<Cell<bool>>);

impl Future for Transfer {
    type Output = ();

    fn poll(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<()> {
        if self.0.get() { Poll::Ready(()) } else { Poll::Pending }
    }
}

/// For each sender and receiver, the sends and the receives that wait.
type Wires = RefCell<HashMap<(usize, usize), [VecDeque<(Memory, Rc<Cell<bool>>)>; 2]>>;

struct Rank<'a> {
    rank: usize,
    size: usize,
    is_crowded: bool,
    wires: &'a Wires,
    word: &'a Datatype,
}

impl Rank<'_> {
    fn post(&self, wire: (usize, usize), side: usize, memory: Memory) -> Transfer {
        let done = Rc::new(Cell::new(false));
        let mut wires = self.wires.borrow_mut();
        let queues = wires.entry(wire).or_default();
        queues[side].push_back((memory, done.clone()));
        if !queues[1 - side].is_empty() {
            let [(data, sent), (room, received)] = queues.each_mut().map(|queue| queue.pop_front().unwrap());
            assert_eq!(data.len(), room.len());
            room.copy_from(&data);
            sent.set(true);
            received.set(true);
        }
        Transfer(done)
    }

    fn buffer(&self, words: &mut [u64]) -> Buffer<'_> {
        // SAFETY: each test keeps its vectors until its collective has ended.
        unsafe { Buffer::new(words.as_mut_ptr().cast(), words.len(), self.word) }
    }
}

impl Network for Rank<'_> {
    type Transfer = Transfer;

    fn rank(&self) -> usize {
        self.rank
    }

    fn size(&self) -> usize {
        self.size
    }

    fn is_crowded(&self) -> bool {
        self.is_crowded
    }

    fn send(&self, to: usize, data: Memory) -> Transfer {
        self.post((self.rank, to), 0, data)
    }

    fn receive(&self, from: usize, into: Memory) -> Transfer {
        self.post((from, self.rank), 1, into)
    }

    fn receive_combining(&self, _: usize, _: Memory, _: &Memory, _: Kernel, _: bool) -> Option<Transfer> {
        None
    }
}

/// Runs `program` with many numbers of ranks and of words per rank. It also gets a root.
fn simulate(program: impl AsyncFn(&Rank<'_>, usize, usize)) {
    let word = Datatype::basic(Basic::of(Element::Integer(Scalar::U64)));
    let small = (1..=9).flat_map(|size| [0, 1, 5, 300, 17_000].map(|words| (size, words)));
    let mut seed = 1usize;
    let roomy =
        small.chain([(33, 2), (70, 3), (70, 300), (1000, 1)]).map(|(size, words)| (size, words, false));
    for (size, words, is_crowded) in
        roomy.chain([(10, 0), (10, 4), (40, 1)].map(|(size, words)| (size, words, true)))
    {
        let wires = Wires::default();
        let ranks: Vec<_> =
            (0..size).map(|rank| Rank { rank, size, is_crowded, wires: &wires, word: &word }).collect();
        let mut running: Vec<_> =
            ranks.iter().map(|rank| Box::pin(program(rank, words, (words + 2) % size))).collect();
        for polls in 0.. {
            assert!(polls < 5_000_000, "{size} ranks with {words} words hang");
            seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1);
            let Some(next) = (seed >> 33).checked_rem(running.len()) else { break };
            if running[next].as_mut().poll(&mut Context::from_waker(Waker::noop())).is_ready() {
                drop(running.swap_remove(next));
            }
        }
        assert!(wires.borrow().values().flatten().all(VecDeque::is_empty));
    }
}

fn data(rank: usize, words: usize) -> Vec<u64> {
    (0..words as u64).map(|index| (2 * rank as u64 + 3) << 32 | (index * 7 + rank as u64)).collect()
}

fn blocks<'a>(all: Buffer<'a>, words: usize) -> impl Fn(usize) -> Memory + 'a {
    move |rank| all.slice(rank * words, words).memory()
}

#[test]
fn nobody_leaves_a_barrier_before_all_have_come() {
    let (arrived, left) = (Cell::new(0), Cell::new(0));
    simulate(async |net, _, _| {
        arrived.set(arrived.get() + 1);
        barrier(net).await;
        assert_eq!(arrived.get(), net.size);
        if left.replace(left.get() + 1) + 1 == net.size {
            arrived.set(0);
            left.set(0);
        }
    });
}

#[test]
fn broadcasts() {
    simulate(async |net, words, root| {
        let mut own = data(net.rank, words);
        broadcast(net, root, net.buffer(&mut own).memory()).await;
        assert!(own == data(root, words));
    });
}

#[test]
fn two_levels_give_the_same_results_on_uneven_nodes() {
    let sum = Reduction::Kernel(Kernel::new(Operator::Sum, Element::Integer(Scalar::U64)).unwrap());
    let arrived = RefCell::new(HashMap::new());
    simulate(async |net, words, root| {
        let Some(nodes) = Nodes::new((0..net.size).map(|rank| rank * rank % 7), net.rank) else { return };
        *arrived.borrow_mut().entry((net.size, words)).or_insert(0) += 1;
        nodes.barrier(net).await;
        assert_eq!(arrived.borrow()[&(net.size, words)], net.size);

        let (mut own, mut total) = (data(net.rank, words), vec![0; words]);
        nodes.allreduce(net, net.buffer(&mut own), net.buffer(&mut total), sum).await;
        let rows = (0..net.size).map(|rank| data(rank, words));
        assert!(
            Some(total) == rows.reduce(|left, right| left.iter().zip(right).map(|(a, b)| a + b).collect())
        );
        nodes.broadcast(net, root, net.buffer(&mut own).memory()).await;
        assert!(own == data(root, words));
    });
    assert!(arrived.borrow().contains_key(&(1000, 1)));
}

#[test]
fn gathers_and_scatters() {
    simulate(async |net, words, root| {
        let expected: Vec<u64> = (0..net.size).flat_map(|rank| data(rank, words)).collect();
        let (mut own, mut all, mut back) = (data(net.rank, words), vec![0; expected.len()], vec![0; words]);
        let (own_memory, block) = (net.buffer(&mut own).memory(), blocks(net.buffer(&mut all), words));
        gather_evenly(net, root, Some(own_memory.clone()), &block).await;
        assert!(net.rank != root || all == expected);
        scatter_evenly(net, root, &block, Some(net.buffer(&mut back).memory())).await;
        assert!(back == own);
        allgather(net, Some(own_memory), &block).await;
        assert!(all == expected);
    });
}

#[test]
fn alltoall_transposes() {
    simulate(async |net, words, _| {
        if net.size < 1000 {
            let row = |block: &dyn Fn(usize) -> usize| {
                (0..net.size).flat_map(|peer| data(block(peer), words)).collect()
            };
            let mut ours: Vec<u64> = row(&|to| net.rank * net.size + to);
            let mut theirs = vec![0; ours.len()];
            let incoming = blocks(net.buffer(&mut theirs), words);
            alltoall(net, blocks(net.buffer(&mut ours), words), &incoming).await;
            assert!(theirs == row(&|from| from * net.size + net.rank));
            alltoall_in_place(net, incoming).await;
            assert!(theirs == ours);
        }
    });
}

/// Composes maps `x -> high * x + low`, which is associative but not commutative.
fn compose(first: u64, second: u64) -> u64 {
    let [a, b, c, d] = [first >> 32, first, second >> 32, second].map(|half| half as u32);
    u64::from(a.wrapping_mul(c)) << 32 | u64::from(b.wrapping_mul(c).wrapping_add(d))
}

fn check_reductions(how: Reduction<'_>, model: fn(u64, u64) -> u64) {
    simulate(async |net, words, root| {
        let up_to = |end: usize| {
            let rows = (0..end).map(|rank| data(rank, words));
            rows.reduce(|left, right| left.iter().zip(right).map(|(&a, b)| model(a, b)).collect())
        };
        let total = up_to(net.size).unwrap();
        for in_place in [false, true] {
            let (mut own, mut result) = (data(net.rank, words), vec![0; words]);
            let (source, output) = (net.buffer(&mut own), net.buffer(&mut result));
            let input = || {
                output.copy_from(source);
                if in_place { output } else { source }
            };
            allreduce(net, input(), output, how).await;
            assert!(result == total);
            reduce(net, root, input(), (net.rank == root).then_some(output), how).await;
            assert!(net.rank != root || result == total);
            scan(net, input(), output, how).await;
            assert!(Some(&result) == up_to(net.rank + 1).as_ref());
            exclusive_scan(net, input(), output, how).await;
            assert!(result == up_to(net.rank).unwrap_or(own.clone()));
            let (input, mine) = (input(), share(words, net.size, net.rank));
            let block =
                |rank| input.slice(share(words, net.size, rank).start, share(words, net.size, rank).len());
            reduce_scatter(net, input, block, output.slice(0, mine.len()), how).await;
            assert!(result[..mine.len()] == total[mine]);
        }
    });
}

#[test]
fn predefined_reductions() {
    check_reductions(
        Reduction::Kernel(Kernel::new(Operator::Sum, Element::Integer(Scalar::U64)).unwrap()),
        u64::wrapping_add,
    );
}

#[test]
fn reductions_that_do_not_commute_keep_rank_order() {
    let function = |left: Buffer<'_>, right: Buffer<'_>| {
        for index in 0..left.count() {
            let [left, right] = [left, right].map(|buffer| buffer.slice(index, 1).address().cast::<u64>());
            // SAFETY: both are aligned words of their buffers.
            unsafe { *right = compose(*left, *right) };
        }
    };
    check_reductions(Reduction::User { function: &function, commutes: false }, compose);
}
