//! Which receive a message belongs to, in constant time however many of either are waiting.

use crate::index::Index;

/// A source or tag, in a pattern, that matches every value.
pub const ANY: i32 = -1;

/// What a message is matched by, or a pattern for it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Envelope {
    pub context: u64,
    pub source: i32,
    pub tag: i32,
}

/// Patterns have this many forms: exact, any source, any tag, and both.
const FORMS: usize = 4;

impl Envelope {
    #[inline]
    pub(crate) fn to_words(self) -> [u64; 2] {
        [self.context, u64::from(self.source as u32) << 32 | u64::from(self.tag as u32)]
    }

    #[inline]
    pub(crate) fn from_words([context, rest]: [u64; 2]) -> Self {
        Self { context, source: (rest >> 32) as i32, tag: rest as i32 }
    }

    #[inline]
    fn form(self) -> usize {
        usize::from(self.source == ANY) | usize::from(self.tag == ANY) << 1
    }

    #[inline(always)]
    pub(crate) fn matches(self, pattern: Self) -> bool {
        self == pattern || self.pattern(pattern.form()) == pattern
    }

    /// The one pattern of a form that matches this envelope.
    #[inline]
    fn pattern(self, form: usize) -> Self {
        Self {
            source: if form & 1 == 0 { self.source } else { ANY },
            tag: if form & 2 == 0 { self.tag } else { ANY },
            ..self
        }
    }
}

/// Receives that wait for a message, filed by pattern.
#[derive(Default)]
pub struct Posted {
    index: Index,
    by_form: [u32; FORMS],
    posts: u64,
}

impl Posted {
    #[inline(always)]
    pub fn push(&mut self, id: u32, pattern: Envelope) {
        self.posts += 1;
        self.by_form[pattern.form()] += 1;
        self.index.push(id, pattern, self.posts);
    }

    #[inline(always)]
    pub fn remove(&mut self, id: u32) {
        self.by_form[self.index.remove(id).form()] -= 1;
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.index.is_empty()
    }

    #[inline(always)]
    pub fn wants(&self, envelope: Envelope) -> bool {
        !self.is_empty() && self.oldest_of_any_form(envelope).is_some()
    }

    /// Removes the oldest receive that matches.
    #[inline(always)]
    pub fn take(&mut self, envelope: Envelope) -> Option<u32> {
        let (_, id) = match self.by_form {
            [_, 0, 0, 0] => self.index.first(envelope)?,
            _ => self.oldest_of_any_form(envelope)?,
        };
        self.remove(id);
        Some(id)
    }

    fn oldest_of_any_form(&self, envelope: Envelope) -> Option<(u64, u32)> {
        (0..FORMS)
            .filter(|&form| self.by_form[form] > 0)
            .filter_map(|form| self.index.first(envelope.pattern(form)))
            .min()
    }
}

/// Messages that wait for a receive, filed under each form of pattern that the program has used.
#[derive(Default)]
pub struct Unexpected {
    exact: Index,
    wild: [Option<Index>; FORMS - 1],
    arrivals: u64,
}

impl Unexpected {
    pub fn push(&mut self, id: u32, envelope: Envelope) {
        self.arrivals += 1;
        self.exact.push(id, envelope, self.arrivals);
        for (form, index) in (1..).zip(&mut self.wild) {
            if let Some(index) = index {
                index.push(id, envelope.pattern(form), self.arrivals);
            }
        }
    }

    pub fn remove(&mut self, id: u32) {
        for index in self.wild.iter_mut().flatten().chain([&mut self.exact]) {
            index.remove(id);
        }
    }

    /// The oldest message that matches.
    #[inline(always)]
    pub fn find(&mut self, pattern: Envelope) -> Option<u32> {
        if self.exact.is_empty() {
            None
        } else {
            self.index_for(pattern.form()).first(pattern).map(|(_, id)| id)
        }
    }

    fn index_for(&mut self, form: usize) -> &Index {
        let Some(wild) = form.checked_sub(1) else { return &self.exact };
        self.wild[wild].get_or_insert_with(|| {
            let mut index = Index::default();
            for (order, id, envelope) in self.exact.entries() {
                index.push(id, envelope.pattern(form), order);
            }
            index
        })
    }
}
