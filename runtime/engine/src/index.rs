//! A hash table of queues, threaded through small integer ids so that it allocates nothing per entry.

use crate::Envelope;

const NONE: u32 = u32::MAX;

#[derive(Clone, Copy, Default)]
struct Link {
    key: Envelope,
    order: u64,
    previous: u32,
    next: u32,
}

pub struct Index {
    /// The first and last id of each chain. Within a chain, ids stand in the order of their pushes.
    buckets: Vec<[u32; 2]>,
    links: Vec<Link>,
    len: usize,
}

impl Default for Index {
    fn default() -> Self {
        Self { buckets: vec![[NONE; 2]; 64], links: Vec::new(), len: 0 }
    }
}

impl Index {
    #[inline]
    fn bucket(&self, key: Envelope) -> usize {
        const GOLDEN: u64 = 0x9e37_79b9_7f4a_7c15;
        let [context, source_and_tag] = key.to_words();
        let hash = (context.wrapping_mul(GOLDEN) ^ source_and_tag).wrapping_mul(GOLDEN);
        ((u128::from(hash) * self.buckets.len() as u128) >> 64) as usize
    }

    #[inline(always)]
    pub fn push(&mut self, id: u32, key: Envelope, order: u64) {
        if self.len == self.buckets.len() || id as usize >= self.links.len() {
            self.grow(id);
        }
        let bucket = self.bucket(key);
        let previous = std::mem::replace(&mut self.buckets[bucket][1], id);
        self.links[id as usize] = Link { key, order, previous, next: NONE };
        *self.link_after(previous, bucket) = id;
        self.len += 1;
    }

    /// The order and id of the oldest entry with this key.
    #[inline(always)]
    pub fn first(&self, key: Envelope) -> Option<(u64, u32)> {
        let mut id = self.buckets[self.bucket(key)][0];
        while let Some(link) = self.links.get(id as usize) {
            if link.key == key {
                return Some((link.order, id));
            }
            id = link.next;
        }
        None
    }

    /// Returns the entry's key.
    #[inline(always)]
    pub fn remove(&mut self, id: u32) -> Envelope {
        let Link { key, previous, next, .. } = self.links[id as usize];
        let bucket = self.bucket(key);
        *self.link_after(previous, bucket) = next;
        match self.links.get_mut(next as usize) {
            Some(link) => link.previous = previous,
            None => self.buckets[bucket][1] = previous,
        }
        self.len -= 1;
        key
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Every entry's order, id and key, oldest first.
    pub fn entries(&self) -> Vec<(u64, u32, Envelope)> {
        let mut entries = Vec::with_capacity(self.len);
        for &[mut id, _] in &self.buckets {
            while let Some(link) = self.links.get(id as usize) {
                entries.push((link.order, id, link.key));
                id = link.next;
            }
        }
        entries.sort_unstable_by_key(|&(order, ..)| order);
        entries
    }

    #[inline]
    fn link_after(&mut self, id: u32, bucket: usize) -> &mut u32 {
        match self.links.get_mut(id as usize) {
            Some(link) => &mut link.next,
            None => &mut self.buckets[bucket][0],
        }
    }

    #[cold]
    fn grow(&mut self, id: u32) {
        self.links.resize(self.links.len().max((id as usize + 1).next_power_of_two()), Link::default());
        if self.len == self.buckets.len() {
            let entries = self.entries();
            (self.buckets, self.len) = (vec![[NONE; 2]; 4 * self.len], 0);
            for (order, id, key) in entries {
                self.push(id, key, order);
            }
        }
    }
}
