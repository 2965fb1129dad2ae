//! Where a message's bytes go.

use lockstep_datatype::{Kernel, Memory};

/// Which operand of a reduction the incoming data is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Left,
    Right,
}

#[derive(Default)]
pub struct Landing {
    memory: Memory,
    fold: Option<Fold>,
}

/// Combines pieces as they arrive, straight from the transport's buffer.
struct Fold {
    kernel: Kernel,
    own: *const u8,
    incoming: Side,
    /// An element that the last piece ended inside.
    partial: Option<Box<[u8; Kernel::LARGEST_ELEMENT]>>,
}

impl From<Memory> for Landing {
    #[inline(always)]
    fn from(memory: Memory) -> Self {
        Self { memory, fold: None }
    }
}

impl Landing {
    /// Sets `out` to `own` combined with the message. `None` unless both are runs of one length.
    #[inline(always)]
    pub fn combining(out: Memory, own: &Memory, kernel: Kernel, incoming: Side) -> Option<Self> {
        let fold = Fold { kernel, own: own.as_run()?, incoming, partial: None };
        (out.as_run().is_some() && out.len() == own.len()).then_some(Self { memory: out, fold: Some(fold) })
    }

    #[inline]
    #[expect(clippy::len_without_is_empty)]
    pub fn len(&self) -> usize {
        self.memory.len()
    }

    /// Drops what it owns, which is nothing unless it has gaps or combines.
    #[inline(always)]
    pub(crate) fn release(&mut self) {
        if self.fold.is_some() || self.memory.as_run().is_none() {
            *self = Self::default();
        }
    }

    /// An assignment after [`Landing::release`], which moves no fold that is not there.
    #[inline(always)]
    pub(crate) fn reuse_for(&mut self, Self { memory, fold }: Self) {
        self.memory = memory;
        if fold.is_some() {
            self.fold = fold;
        }
    }

    pub(crate) fn into_memory(self) -> Memory {
        self.memory
    }

    /// Drops what does not fit.
    #[inline(always)]
    pub(crate) fn write(&mut self, position: usize, piece: &[u8]) {
        let position = position.min(self.len());
        let piece = &piece[..piece.len().min(self.len() - position)];
        match (&mut self.fold, self.memory.as_run()) {
            (Some(fold), Some(out)) => fold.write(out, position, piece),
            _ => self.memory.write(position, piece),
        }
    }

    pub(crate) fn copy_from(&mut self, data: &Memory) {
        if self.fold.is_some() { self.write(0, &data.to_vec()) } else { self.memory.copy_from(data) }
    }

    /// The bytes from `position` to `end`, if a transport may write them itself.
    pub(crate) fn place(&mut self, position: usize, end: usize) -> Option<&mut [u8]> {
        let start =
            self.memory.as_run().filter(|_| self.fold.is_none() && position < end && end <= self.len())?;
        // SAFETY: the range lies in the memory, which is lent to this receive alone.
        Some(unsafe { std::slice::from_raw_parts_mut(start.add(position), end - position) })
    }
}

impl Fold {
    #[inline(never)]
    fn write(&mut self, out: *mut u8, mut position: usize, mut piece: &[u8]) {
        let Self { kernel, own, incoming, partial } = self;
        let size = kernel.element_size();
        let combine = |position: usize, elements: &[u8]| {
            let (theirs, own) = (elements.as_ptr(), own.wrapping_add(position));
            let (left, right) = if *incoming == Side::Left { (theirs, own) } else { (own, theirs) };
            // SAFETY: `Landing::write` keeps the piece within `out`, and `own` is as long.
            unsafe { kernel.run(out.add(position), left, right, elements.len()) }
        };
        if let Some(mut element) = partial.take() {
            let (begun, taken) = (position % size, piece.len().min(size - position % size));
            element[begun..][..taken].copy_from_slice(&piece[..taken]);
            if begun + taken < size {
                *partial = Some(element);
                return;
            }
            combine(position - begun, &element[..size]);
            (position, piece) = (position + taken, &piece[taken..]);
        }
        let (whole, rest) = piece.split_at(piece.len() - piece.len() % size);
        combine(position, whole);
        if !rest.is_empty() {
            partial.insert(Box::default())[..rest.len()].copy_from_slice(rest);
        }
    }
}
