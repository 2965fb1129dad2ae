//! Collective writes whose ranks' bytes interleave finely. Each rank gathers one stretch of the file at a time, and
//! writes it in a few calls where there would have been one for every run.

use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use lockstep_datatype::{Memory, Runs};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::File;
use crate::base::*;

/// The most of the file that a rank holds at once: within a second-level cache, and a file server's usual stripe.
const STRETCH: usize = 1 << 20;
/// A system call costs about as much as moving a run of this length between ranks.
const SHORT_RUN: usize = 8 << 10;

/// What one rank is to write.
#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Summary {
    start: usize,
    end: usize,
    bytes: usize,
    runs: usize,
    /// Runs that start before the last has ended, as where a filetype's copies overlap.
    backward: usize,
}

fn each_run(runs: &[Runs]) -> impl Iterator<Item = Range<usize>> {
    runs.iter().flat_map(|runs| runs.offsets().map(|offset| offset as usize..offset as usize + runs.len))
}

/// Fills a stretch from letters, each of which is a count, that many places in it, and their bytes.
/// Also gives the parts that were filled, joined where they touch.
fn assemble(letters: &[Vec<u8>], bytes: &mut [u8]) -> Vec<[u32; 2]> {
    let mut filled = Vec::with_capacity(letters.iter().map(Vec::len).sum::<usize>() / 64);
    for (count, rest) in letters.iter().filter_map(|letter| u32::read_from_prefix(letter).ok()) {
        let (places, mut data) = rest.split_at(count as usize * size_of::<[u32; 2]>());
        for [start, end] in places.chunks_exact(size_of::<[u32; 2]>()).flat_map(<[u32; 2]>::read_from_bytes) {
            let piece =
                data.split_off(..(end - start) as usize).expect("a letter has the bytes of its places");
            bytes[start as usize..end as usize].copy_from_slice(piece);
            filled.push([start, end]);
        }
    }
    // Each letter's are in order already, which this sort makes use of.
    filled.sort_by_key(|&[start, _]| start);
    filled.dedup_by(|[start, end], [_, reached]| {
        (start <= reached).then(|| *reached = *end.max(reached)).is_some()
    });
    filled
}

impl File {
    /// Collective: the part of the file to merge writes in, if that is worth it.
    pub(super) fn plan_merge(&self, runs: &[Runs]) -> Option<Range<usize>> {
        let own = runs.first().zip(runs.last()).map_or(Summary::default(), |(first, last)| Summary {
            start: first.offset as usize,
            end: (last.offset + (last.count as isize - 1) * last.stride) as usize + last.len,
            bytes: runs.iter().map(|runs| runs.count * runs.len).sum(),
            runs: runs.iter().map(|runs| runs.count).sum(),
            backward: each_run(runs)
                .zip(each_run(runs).skip(1))
                .filter(|(run, next)| next.start < run.end)
                .count(),
        });
        let mut all = self.comm.share(own);
        all.retain(|summary| summary.bytes > 0);
        let span = all.iter().map(|it| it.start).min()?..all.iter().map(|it| it.end).max()?;
        let (bytes, runs) = all.iter().fold((0, 0), |(bytes, runs), it| (bytes + it.bytes, runs + it.runs));
        let is_dense = bytes > span.len() / 2 && all.iter().all(|it| it.backward == 0);
        (is_dense && all.len() > 1 && runs > 2 * all.len() && bytes / runs < SHORT_RUN).then_some(span)
    }

    /// Collective. When it returns, all ranks' bytes are written.
    pub(super) fn write_merged(&self, span: Range<usize>, runs: &[Runs], data: &Memory) -> io::Result<()> {
        let ranks = self.comm.local.size();
        let stretch = span.len().div_ceil(ranks).min(STRETCH);
        let (mut runs, mut done, mut written) = (each_run(runs).peekable(), 0, Ok(()));
        let mut letter_for = |start: usize| {
            let (mut places, end) = (Vec::new(), start + stretch);
            while let Some(run) = runs.peek_mut().filter(|run| run.start < end) {
                places.push([run.start, run.end.min(end)].map(|offset| (offset - start) as u32));
                run.start = end;
                runs.next_if(|run| run.end <= end);
            }
            let len: usize = places.iter().map(|[start, end]| (end - start) as usize).sum();
            let head = size_of::<u32>() + places.as_bytes().len();
            let mut letter = vec![0; head + len];
            letter[..size_of::<u32>()].copy_from_slice((places.len() as u32).as_bytes());
            letter[size_of::<u32>()..head].copy_from_slice(places.as_bytes());
            data.read(done, &mut letter[head..]);
            done += len;
            if len > 0 { letter } else { Vec::new() }
        };
        let mut bytes = vec![0; stretch];
        for round in span.step_by(stretch * ranks) {
            let letters = (0..ranks).map(|rank| letter_for(round + rank * stretch)).collect();
            let letters = self.comm.collectively(async |call| call.local().transpose(letters).await);
            let (filled, file) = (assemble(&letters, &mut bytes), &self.file);
            let start = (round + self.comm.rank * stretch) as u64;
            let write = |[from, to]: [u32; 2]| {
                file.write_all_at(&bytes[from as usize..to as usize], start + u64::from(from))
            };
            written = written.and(outside(|| filled.into_iter().try_for_each(write)));
        }
        let all_wrote = self.comm.all_agree(written.is_ok());
        written.and(if all_wrote {
            Ok(())
        } else {
            Err(io::Error::other("another rank failed to write its part"))
        })
    }
}
