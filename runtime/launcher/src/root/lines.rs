//! Merging the ranks' bytes into one stream, in which no line is broken by another. It has no I/O and no clock.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use crate::{message::Stream, request::Tag};

/// The reader of the input may be prompting, so its unfinished line is shown after this long.
const PROMPT_WAIT: Duration = Duration::from_millis(100);
/// Other ranks' lines wait this long for a line that has been partly shown.
const HOLD: Duration = Duration::from_secs(5);
/// A longer line is shown as it comes.
const LONG_LINE: usize = 1 << 20;
/// Beyond this, bounded memory matters more than whole lines.
const MAX_HELD: usize = 32 << 20;

pub struct Lines {
    stream: Stream,
    tag: Option<Tag>,
    prompter: Option<u32>,
    held: BTreeMap<u32, Held>,
    held_bytes: usize,
    /// The rank whose line has been partly shown.
    open: Option<u32>,
    /// Whether that line may yet be finished, so that others should wait.
    reserved: bool,
    /// Since when a whole line has been waiting.
    blocked: Option<Instant>,
    /// For the caller to take.
    pub merged: Vec<u8>,
}

struct Held {
    bytes: Vec<u8>,
    last_heard: Instant,
    ended: bool,
}

impl Lines {
    pub fn new(stream: Stream, tag: Option<Tag>, prompter: Option<u32>) -> Lines {
        let (held, merged) = (BTreeMap::new(), Vec::new());
        Lines {
            stream,
            tag,
            prompter,
            held,
            held_bytes: 0,
            open: None,
            reserved: false,
            blocked: None,
            merged,
        }
    }

    /// No bytes mean the end of the rank's stream.
    pub fn push(&mut self, rank: u32, bytes: &[u8], now: Instant) {
        let held = self.held.entry(rank).or_insert(Held { bytes: Vec::new(), last_heard: now, ended: false });
        held.bytes.extend(bytes);
        (held.last_heard, held.ended) = (now, bytes.is_empty());
        self.held_bytes += bytes.len();

        let whole = bytes.is_empty() || bytes.contains(&b'\n');
        if !self.reserved {
            self.show_ready(rank);
        } else if self.open != Some(rank) {
            self.blocked = self.blocked.or(whole.then_some(now));
        } else if whole {
            self.reserved = false;
            self.show_ready(rank);
            self.show_all_ready();
        } else {
            self.show(rank, usize::MAX);
        }
        if self.held_bytes > MAX_HELD {
            self.finish();
        }
    }

    /// When `tick` next has work.
    pub fn deadline(&self) -> Option<Instant> {
        if self.reserved {
            return self.blocked.map(|since| since + HOLD);
        }
        Some(self.held.get(&self.prompter?)?.last_heard + PROMPT_WAIT)
    }

    pub fn tick(&mut self, now: Instant) {
        match self.prompter {
            _ if self.deadline().is_none_or(|deadline| now < deadline) => {}
            Some(prompter) if !self.reserved => self.show(prompter, usize::MAX),
            _ => {
                self.reserved = false;
                self.show_all_ready();
            }
        }
    }

    /// Shows everything, whole lines first.
    pub fn finish(&mut self) {
        self.reserved = false;
        self.show_all_ready();
        while let Some((&rank, _)) = self.held.first_key_value() {
            self.show(rank, usize::MAX);
        }
    }

    fn show_all_ready(&mut self) {
        self.blocked = None;
        let ranks: Vec<u32> = self.held.keys().copied().collect();
        ranks.iter().for_each(|&rank| self.show_whole(rank));
    }

    fn show_ready(&mut self, rank: u32) {
        self.show_whole(rank);
        if self.blocked.is_none() && self.held.get(&rank).is_some_and(|held| held.bytes.len() > LONG_LINE) {
            self.show(rank, usize::MAX);
        }
    }

    fn show_whole(&mut self, rank: u32) {
        let held = &self.held[&rank];
        let last_newline = || held.bytes.iter().rposition(|&byte| byte == b'\n');
        self.show(rank, if held.ended { usize::MAX } else { last_newline().map_or(0, |at| at + 1) });
    }

    /// Moves up to `limit` of a rank's held bytes to the merged stream.
    fn show(&mut self, rank: u32, limit: usize) {
        let held = self.held.get_mut(&rank).expect("the rank has held bytes");
        let count = limit.min(held.bytes.len());
        match self.tag {
            None => self.merged.extend(&held.bytes[..count]),
            Some(tag) => {
                let label = match (tag, self.stream) {
                    (Tag::Hydra, _) => format!("[{rank}] "),
                    (Tag::OpenMpi, Stream::Out) => format!("[1,{rank}]<stdout>:"),
                    (Tag::OpenMpi, Stream::Err) => format!("[1,{rank}]<stderr>:"),
                };
                for line in held.bytes[..count].split_inclusive(|&byte| byte == b'\n') {
                    let open = self.open.take();
                    if open != Some(rank) {
                        self.merged.extend(open.map(|_| b'\n').into_iter().chain(label.bytes()));
                    }
                    self.merged.extend(line);
                }
            }
        }
        if let Some(&last) = held.bytes[..count].last() {
            self.open = (last != b'\n').then_some(rank);
            self.reserved = self.open.is_some() && !held.ended;
        }
        held.bytes.drain(..count);
        self.held_bytes -= count;
        if held.bytes.is_empty() {
            self.held.remove(&rank);
        }
    }

    /// Whether the stream so far ends in the middle of a line.
    pub fn is_open(&self) -> bool {
        self.open.is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_stay_whole_and_in_order_however_they_are_cut() {
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..300 {
            let text = |rank| (0..20).map(|line| format!("{rank} {line}\n")).collect::<String>();
            let mut left: Vec<_> = (0..3).map(|rank| (rank, text(rank).into_bytes())).collect();
            let (mut lines, mut now) = (Lines::new(Stream::Out, None, Some(0)), Instant::now());
            while !left.is_empty() {
                let index = random.usize(..left.len());
                let (rank, bytes) = &mut left[index];
                let piece: Vec<_> = bytes.drain(..random.usize(1..9).min(bytes.len())).collect();
                lines.push(*rank, &piece, now);
                if piece.is_empty() {
                    left.remove(index);
                }
                now += PROMPT_WAIT / 2;
                lines.tick(now);
            }
            let merged = String::from_utf8(lines.merged).unwrap();
            for rank in 0..3 {
                let own = merged.split_inclusive('\n').filter(|line| line.starts_with(&format!("{rank} ")));
                assert_eq!(own.collect::<String>(), text(rank));
            }
        }
    }

    #[test]
    fn a_prompt_is_shown_and_holds_others_only_for_a_while() {
        let (mut lines, start) = (Lines::new(Stream::Out, Some(Tag::Hydra), Some(0)), Instant::now());
        lines.push(0, b"size? ", start);
        lines.tick(start + PROMPT_WAIT);
        lines.push(1, b"ready\n", start + PROMPT_WAIT);
        assert_eq!(lines.merged, b"[0] size? ");
        lines.tick(lines.deadline().unwrap());
        assert_eq!(lines.merged, b"[0] size? \n[1] ready\n");
    }

    #[test]
    fn endless_lines_take_bounded_memory_and_lose_nothing() {
        let (mut lines, now) = (Lines::new(Stream::Out, None, None), Instant::now());
        let (piece, mut shown) = (vec![b'x'; LONG_LINE], 0);
        for round in 0..80 {
            lines.push(round % 2, &piece, now);
            assert!(lines.held_bytes <= MAX_HELD);
            shown += std::mem::take(&mut lines.merged).len();
        }
        lines.finish();
        assert_eq!(shown + lines.merged.len(), 80 * LONG_LINE);
    }
}
