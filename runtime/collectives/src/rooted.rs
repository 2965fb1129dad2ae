//! Collectives that move data to or from one rank.

use std::ops::Range;

use lockstep_datatype::{Memory, Packed};

use crate::all::{WINDOW, exchange};
use crate::{Network, SHORT, after, before, powers_below, share};

/// A rank's place in a binomial tree. Places count on from the root, and a subtree's are consecutive.
#[derive(Clone, Copy)]
pub(crate) struct Tree {
    root: usize,
    place: usize,
    size: usize,
}

impl Tree {
    #[inline]
    pub(crate) fn new(network: &impl Network, root: usize) -> Self {
        Self { root, place: before(network.rank(), root, network.size()), size: network.size() }
    }

    #[inline]
    fn rank_at(self, place: usize) -> usize {
        after(self.root, place, self.size)
    }

    #[inline]
    pub(crate) fn parent(self) -> Option<usize> {
        (self.place > 0).then(|| self.rank_at(self.place & (self.place - 1)))
    }

    #[inline]
    fn subtree(self) -> Range<usize> {
        let width = if self.place == 0 { self.size } else { 1 << self.place.trailing_zeros() };
        self.place..self.size.min(self.place + width)
    }

    /// Each child's rank and subtree, nearest first.
    #[inline]
    pub(crate) fn children(self) -> impl DoubleEndedIterator<Item = (usize, Range<usize>)> {
        powers_below(self.subtree().len()).map(move |distance| {
            let child = Self { place: self.place + distance, ..self };
            (self.rank_at(child.place), child.subtree())
        })
    }

    /// Passes data down: each rank gets `part` of its own subtree, and hands on its children's.
    #[inline]
    async fn descend(self, network: &impl Network, part: impl Fn(Range<usize>) -> Memory) {
        if let Some(parent) = self.parent() {
            network.receive(parent, part(self.subtree())).await;
        }
        for (child, subtree) in self.children().rev() {
            network.send(child, part(subtree)).await;
        }
    }

    /// Room for a block of `len` bytes from each rank of the subtree, and a way to address it by place.
    fn staging(self, len: usize) -> (Packed, impl Fn(Range<usize>) -> Memory) {
        let mut packed = Packed::new(self.subtree().len() * len);
        let all = packed.memory();
        (packed, move |places: Range<usize>| {
            all.part((places.start - self.place) * len..(places.end - self.place) * len)
        })
    }
}

#[inline]
pub async fn broadcast(network: &impl Network, root: usize, data: Memory) {
    let (tree, size) = (Tree::new(network, root), network.size());
    if size <= 4 || data.len() / size < 8 * SHORT {
        return tree.descend(network, |_| data.clone()).await;
    }
    // A tree would send everything log(size) times from the root. Scattering sends it once.
    let shares = |places: Range<usize>| {
        data.part(share(data.len(), size, places.start).start..share(data.len(), size, places.end - 1).end)
    };
    tree.descend(network, shares).await;
    // Then the shares go round the ring, but not back into the root, which has them all.
    let share_from = |steps: usize| before(tree.place, steps, size);
    for step in 0..size - 1 {
        let transfer = |peer: usize, place: usize| (peer, shares(place..place + 1));
        let send =
            (tree.place + 1 < size).then(|| transfer(after(network.rank(), 1, size), share_from(step)));
        let receive =
            (tree.place > 0).then(|| transfer(before(network.rank(), 1, size), share_from(step + 1)));
        exchange(network, send, receive).await;
    }
}

/// The root fills its blocks. `own` is each rank's data, unless the root's is in its block already.
pub async fn gather(
    network: &impl Network,
    root: usize,
    own: Option<Memory>,
    block: impl Fn(usize) -> Memory,
) {
    if network.rank() != root {
        return exchange(network, own.map(|own| (root, own)), []).await;
    }
    own.inspect(|own| block(root).copy_from(own));
    for others in windows(network.size(), root) {
        exchange(network, [], others.map(|from| (from, block(from)))).await;
    }
}

/// The mirror image of [`gather`].
pub async fn scatter(
    network: &impl Network,
    root: usize,
    block: impl Fn(usize) -> Memory,
    own: Option<Memory>,
) {
    if network.rank() != root {
        return exchange(network, [], own.map(|own| (root, own))).await;
    }
    for others in windows(network.size(), root) {
        exchange(network, others.map(|to| (to, block(to))), []).await;
    }
    own.inspect(|own| own.copy_from(&block(root)));
}

fn windows(size: usize, root: usize) -> impl Iterator<Item = impl Iterator<Item = usize>> {
    (0..size)
        .step_by(WINDOW)
        .map(move |first| (first..size.min(first + WINDOW)).filter(move |&rank| rank != root))
}

/// The common block length, if a tree would beat the root dealing with each rank itself.
fn length_for_tree(
    network: &impl Network,
    own: Option<&Memory>,
    block: impl Fn(usize) -> Memory,
) -> Option<usize> {
    let len = own.map_or_else(|| block(network.rank()).len(), Memory::len);
    (network.size() > WINDOW && len < SHORT).then_some(len)
}

/// [`gather`], where all blocks have one length.
pub async fn gather_evenly(
    network: &impl Network,
    root: usize,
    own: Option<Memory>,
    block: impl Fn(usize) -> Memory,
) {
    let Some(len) = length_for_tree(network, own.as_ref(), &block) else {
        return gather(network, root, own, block).await;
    };
    let tree = Tree::new(network, root);
    let (_packed, staged) = tree.staging(len);
    staged(tree.subtree()).copy_from(&own.unwrap_or_else(|| block(root)));
    exchange(network, [], tree.children().map(|(child, subtree)| (child, staged(subtree)))).await;
    match tree.parent() {
        Some(parent) => exchange(network, [(parent, staged(tree.subtree()))], []).await,
        None => {
            tree.subtree().for_each(|place| block(tree.rank_at(place)).copy_from(&staged(place..place + 1)))
        }
    }
}

/// [`scatter`], where all blocks have one length.
pub async fn scatter_evenly(
    network: &impl Network,
    root: usize,
    block: impl Fn(usize) -> Memory,
    own: Option<Memory>,
) {
    let Some(len) = length_for_tree(network, own.as_ref(), &block) else {
        return scatter(network, root, block, own).await;
    };
    let tree = Tree::new(network, root);
    let (_packed, staged) = tree.staging(len);
    if tree.place == 0 {
        tree.subtree().for_each(|place| staged(place..place + 1).copy_from(&block(tree.rank_at(place))));
    }
    tree.descend(network, &staged).await;
    own.inspect(|own| own.copy_from(&staged(tree.subtree())));
}
