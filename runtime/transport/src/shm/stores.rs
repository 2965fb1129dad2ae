//! Chooses, for each peer, how bytes are stored into memory that it will read.
//!
//! Where two cores share a cache, ordinary stores are fastest. Where they do not, each line must be
//! taken from the receiver's cache and then fetched back, and stores that go straight to memory are
//! twice as fast. A virtual machine hides which is the case, and changes it, so both are timed.

use std::time::Instant;

use super::pool::LARGE;

/// One piece in this many is timed, and one in `TRIAL` goes the way that lost.
const SAMPLE: u32 = 16;
const TRIAL: u32 = 128;
/// Shorter pieces gain less than the fence costs.
const SHORTEST: usize = 2 << 10;

#[derive(Default)]
pub struct Stores {
    /// Picoseconds per byte: for ordinary stores, and for those that bypass the caches.
    costs: [u64; 2],
    pieces: u32,
}

impl Stores {
    /// Copies to any place, in pieces like a message's.
    pub fn copy(&mut self, into: &mut [u8], from: &[u8], ordinary: impl Fn(&mut [u8], &[u8])) {
        let skew = into.as_ptr().align_offset(64).min(into.len());
        into[..skew].copy_from_slice(&from[..skew]);
        for (room, bytes) in into[skew..].chunks_mut(LARGE).zip(from[skew..].chunks(LARGE)) {
            self.fill(room, Some(bytes), |room| ordinary(room, bytes));
        }
    }

    /// Fills `room`, which starts a cache line, from `bytes`, or else by `ordinary`.
    #[inline]
    pub(super) fn fill(&mut self, room: &mut [u8], bytes: Option<&[u8]>, ordinary: impl FnOnce(&mut [u8])) {
        let Some(bytes) = bytes.filter(|_| cfg!(target_arch = "x86_64") && room.len() > SHORTEST) else {
            return ordinary(room);
        };
        self.pieces = self.pieces.wrapping_add(1);
        // The margin stands for the receiver's side, where memory is slower than a shared cache.
        let is_better = self.costs[1] > 0 && 3 * self.costs[1] < 2 * self.costs[0];
        let bypass = is_better != self.pieces.is_multiple_of(TRIAL);
        let start = self.pieces.is_multiple_of(SAMPLE).then(Instant::now);
        if bypass {
            bypass_caches(room, bytes)
        } else {
            ordinary(room)
        }
        if let Some(start) = start {
            let (cost, sample) = (
                &mut self.costs[usize::from(bypass)],
                start.elapsed().as_nanos() as u64 * 1000 / room.len() as u64,
            );
            // An interruption can make a sample far too large, but never too small.
            *cost = if sample < *cost || *cost == 0 { sample } else { (*cost + sample.min(3 * *cost)) / 2 };
        }
    }
}

#[cfg(target_arch = "x86_64")]
fn bypass_caches(room: &mut [u8], bytes: &[u8]) {
    use std::arch::x86_64::{__m128i, _mm_loadu_si128, _mm_sfence, _mm_stream_si128};

    assert!(room.as_ptr().cast::<__m128i>().is_aligned());
    let bytes = &bytes[..room.len()];
    let ((lines, rest), (sources, last)) = (room.as_chunks_mut::<64>(), bytes.as_chunks::<64>());
    rest.copy_from_slice(last);
    // SAFETY: every x86_64 has SSE2, and each quarter lies in its line, aligned in `room`. The fence
    // orders these stores, which the slot's release would not.
    unsafe {
        for (line, source) in lines.iter_mut().zip(sources) {
            let quarters =
                [0, 1, 2, 3].map(|quarter| _mm_loadu_si128(source.as_ptr().cast::<__m128i>().add(quarter)));
            (0..4).for_each(|quarter| {
                _mm_stream_si128(line.as_mut_ptr().cast::<__m128i>().add(quarter), quarters[quarter])
            });
        }
        _mm_sfence();
    }
}

#[cfg(not(target_arch = "x86_64"))]
fn bypass_caches(room: &mut [u8], bytes: &[u8]) {
    room.copy_from_slice(&bytes[..room.len()]);
}
