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
    out: *mut u8,
    own: *const u8,
    incoming: Side,
    /// An element that the last piece ended inside.
    partial: [u8; Kernel::LARGEST_ELEMENT],
}

impl From<Memory> for Landing {
    #[inline]
    fn from(memory: Memory) -> Self {
        Self { memory, fold: None }
    }
}

impl Landing {
    /// Sets `out` to `own` combined with the message. `None` unless both are runs of one length.
    #[inline]
    pub fn combining(out: Memory, own: &Memory, kernel: Kernel, incoming: Side) -> Option<Self> {
        let fold = Fold { kernel, out: out.as_run()?, own: own.as_run()?, incoming, partial: [0; _] };
        (out.len() == own.len()).then_some(Self { memory: out, fold: Some(fold) })
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.memory.len()
    }

    pub(crate) fn into_memory(self) -> Memory {
        self.memory
    }

    /// Drops what does not fit.
    #[inline]
    pub(crate) fn write(&mut self, position: usize, piece: &[u8]) {
        let position = position.min(self.len());
        let piece = &piece[..piece.len().min(self.len() - position)];
        match &mut self.fold {
            None => self.memory.write(position, piece),
            Some(fold) => fold.write(position, piece),
        }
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
    fn write(&mut self, mut position: usize, mut piece: &[u8]) {
        let size = self.kernel.element_size();
        let begun = if position == 0 { 0 } else { position % size };
        if begun > 0 {
            let taken = piece.len().min(size - begun);
            self.partial[begun..][..taken].copy_from_slice(&piece[..taken]);
            if begun + taken == size {
                self.combine(position - begun, &self.partial[..size]);
            }
            (position, piece) = (position + taken, &piece[taken..]);
        }
        let (whole, rest) = piece.split_at(piece.len() - piece.len() % size);
        self.combine(position, whole);
        if !rest.is_empty() {
            self.partial[..rest.len()].copy_from_slice(rest);
        }
    }

    #[inline]
    fn combine(&self, position: usize, elements: &[u8]) {
        let (out, own) = (self.out.wrapping_add(position), self.own.wrapping_add(position));
        let (left, right) =
            if self.incoming == Side::Left { (elements.as_ptr(), own) } else { (own, elements.as_ptr()) };
        // SAFETY: `Landing::write` keeps the piece within `out`, and `own` is as long.
        unsafe { self.kernel.run(out, left, right, elements.len()) }
    }
}
