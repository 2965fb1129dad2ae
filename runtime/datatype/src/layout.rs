//! Which bytes a datatype covers, in packing order.

use std::ops::Range;
use std::rc::Rc;

/// A sequence of byte runs, as a tree whose size follows the datatype's description and not its data.
#[derive(Clone, Debug, Default)]
pub struct Layout {
    offset: isize,
    size: usize,
    /// `None` is one contiguous run, so the common case allocates nothing.
    shape: Option<Rc<Shape>>,
}

#[derive(Debug)]
enum Shape {
    Repeat {
        stride: isize,
        inner: Layout,
    },
    /// Each part with the packed position at which it starts.
    List(Box<[(usize, Layout)]>),
}

/// `count` runs of `len` bytes, `stride` apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Runs {
    pub offset: isize,
    pub len: usize,
    pub count: usize,
    pub stride: isize,
}

impl Runs {
    fn one(offset: isize, len: usize) -> Self {
        Self { offset, len, count: 1, stride: 0 }
    }

    pub fn offsets(self) -> impl Iterator<Item = isize> {
        (0..self.count).map(move |index| step(self.offset, index, self.stride))
    }
}

/// Wraps, because an offset may be an absolute address plus a negative displacement.
#[inline]
pub(crate) fn step(offset: isize, index: usize, stride: isize) -> isize {
    offset.wrapping_add((index as isize).wrapping_mul(stride))
}

impl From<Runs> for Layout {
    fn from(runs: Runs) -> Self {
        Self::run(runs.offset, runs.len).repeat(runs.count, runs.stride)
    }
}

impl FromIterator<Layout> for Layout {
    fn from_iter<I: IntoIterator<Item = Layout>>(layouts: I) -> Self {
        let mut parts: Vec<(usize, Layout)> = Vec::new();
        let mut size = 0;
        for next in layouts.into_iter().filter(|layout| layout.size > 0) {
            let start = size;
            size += next.size;
            match parts.last_mut() {
                Some((_, last)) if last.runs_into(&next) => last.size += next.size,
                _ => parts.push((start, next)),
            }
        }
        match parts.len() {
            0 | 1 => parts.pop().unwrap_or_default().1,
            _ => Self { offset: 0, size, shape: Some(Rc::new(Shape::List(parts.into()))) },
        }
    }
}

impl Layout {
    #[inline]
    pub const fn run(offset: isize, size: usize) -> Self {
        Self { offset, size, shape: None }
    }

    /// Bytes when packed.
    #[inline]
    pub fn size(&self) -> usize {
        self.size
    }

    /// The offset, where the layout is one run.
    #[inline]
    pub fn as_run(&self) -> Option<isize> {
        self.shape.is_none().then_some(self.offset)
    }

    #[inline(always)]
    #[must_use]
    pub fn shifted(mut self, by: isize) -> Self {
        self.offset = self.offset.wrapping_add(by);
        self
    }

    /// `count` copies, `stride` apart. The total size must fit a `usize`.
    #[inline(always)]
    #[must_use]
    pub fn repeat(&self, count: usize, stride: isize) -> Self {
        if self.shape.is_none() && stride == self.size as isize {
            Self::run(self.offset, self.size * count)
        } else {
            self.repeat_with_gaps(count, stride)
        }
    }

    #[inline(never)]
    fn repeat_with_gaps(&self, count: usize, stride: isize) -> Self {
        let size = self.size * count;
        if size == 0 {
            return Self::default();
        }
        let shape = match self.shape.as_deref() {
            _ if count == 1 => return self.clone(),
            // The copies carry on the inner rhythm, so one loop does for both.
            Some(Shape::Repeat { stride: rhythm, inner })
                if step(0, self.size / inner.size, *rhythm) == stride =>
            {
                return Self { size, ..self.clone() };
            }
            _ => Shape::Repeat { stride, inner: self.clone() },
        };
        Self { offset: 0, size, shape: Some(Rc::new(shape)) }
    }

    fn runs_into(&self, next: &Self) -> bool {
        self.shape.is_none() && next.as_run() == Some(self.offset.wrapping_add_unsigned(self.size))
    }

    /// Visits the runs that hold the given packed bytes. Finding the start takes logarithmic time,
    /// so a transfer in pieces needs no cursor.
    pub fn walk(&self, bytes: Range<usize>, visit: &mut impl FnMut(Runs)) {
        assert!(bytes.end <= self.size, "bytes {bytes:?} lie outside a layout of {}", self.size);
        self.walk_from(0, bytes, visit);
    }

    pub fn runs(&self, bytes: Range<usize>) -> Vec<Runs> {
        let mut all = Vec::new();
        self.walk(bytes, &mut |runs| all.push(runs));
        all
    }

    /// The layout of some of the packed bytes.
    #[must_use]
    pub fn part(&self, bytes: Range<usize>) -> Self {
        match self.as_run() {
            Some(offset) if bytes.end <= self.size => {
                Self::run(offset.wrapping_add_unsigned(bytes.start), bytes.len())
            }
            _ => self.runs(bytes).into_iter().map(Self::from).collect(),
        }
    }

    fn walk_from(&self, origin: isize, bytes: Range<usize>, visit: &mut impl FnMut(Runs)) {
        let origin = origin.wrapping_add(self.offset);
        let Range { mut start, end } = bytes;
        match self.shape.as_deref() {
            _ if start >= end => {}
            None => visit(Runs::one(origin.wrapping_add_unsigned(start), end - start)),
            Some(&Shape::Repeat { stride, ref inner }) => {
                let (mut index, mut skip) = (start / inner.size, start % inner.size);
                while start < end {
                    let here = step(origin, index, stride);
                    let (len, count) = if inner.shape.is_none() && skip == 0 && end - start >= inner.size {
                        let count = (end - start) / inner.size;
                        visit(Runs {
                            offset: here.wrapping_add(inner.offset),
                            len: inner.size,
                            count,
                            stride,
                        });
                        (inner.size, count)
                    } else {
                        let len = (inner.size - skip).min(end - start);
                        inner.walk_from(here, skip..skip + len, visit);
                        (len, 1)
                    };
                    (start, index, skip) = (start + len * count, index + count, 0);
                }
            }
            Some(Shape::List(parts)) => {
                let first = parts.partition_point(|&(at, _)| at <= start) - 1;
                for (at, part) in parts[first..].iter().take_while(|&&(at, _)| at < end) {
                    part.walk_from(origin, start.saturating_sub(*at)..part.size.min(end - at), visit);
                }
            }
        }
    }
}
