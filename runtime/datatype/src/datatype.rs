//! Datatypes: a layout, its bounds, and the sequence of elements in it.

use std::rc::Rc;

use crate::{Basic, Element, Layout, Scalar};

/// A size or a bound would not fit in 63 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TooLarge;

/// `count` consecutive copies of a datatype, at a displacement in bytes.
#[derive(Clone, Copy)]
pub struct Block<'a> {
    pub displacement: isize,
    pub count: usize,
    pub datatype: &'a Rc<Datatype>,
}

#[derive(Clone, Debug, Default)]
pub struct Datatype {
    layout: Layout,
    bounds: Bounds,
    /// The first byte of data, and the one after the last.
    true_bounds: (isize, isize),
    alignment: usize,
    signature: Signature,
    elements: usize,
    external_size: usize,
    has_long_double: bool,
}

#[derive(Clone, Copy, Debug, Default)]
struct Bounds {
    lower: Bound,
    upper: Bound,
}

/// A bound that was set on purpose overrides those that data implies, in every type made from it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Bound {
    #[default]
    Absent,
    Implied(isize),
    Set(isize),
}

#[derive(Clone, Debug, Default)]
enum Signature {
    #[default]
    Empty,
    /// One basic type, as many times as fill the size.
    Uniform(Basic),
    /// This sequence, as many times as fill the size.
    Mixed(Rc<[(usize, Rc<Datatype>)]>),
}

fn add(a: isize, b: isize) -> Result<isize, TooLarge> {
    a.checked_add(b).ok_or(TooLarge)
}

fn times(count: usize, each: isize) -> Result<isize, TooLarge> {
    isize::try_from(count).ok().and_then(|count| count.checked_mul(each)).ok_or(TooLarge)
}

impl Bound {
    fn at(self) -> isize {
        match self {
            Self::Absent => 0,
            Self::Implied(at) | Self::Set(at) => at,
        }
    }

    fn shifted(self, by: isize) -> Result<Self, TooLarge> {
        Ok(match self {
            Self::Absent => Self::Absent,
            Self::Implied(at) => Self::Implied(add(at, by)?),
            Self::Set(at) => Self::Set(add(at, by)?),
        })
    }

    fn merge(self, other: Self, outermost: fn(isize, isize) -> isize) -> Self {
        match (self, other) {
            (Self::Set(a), Self::Set(b)) => Self::Set(outermost(a, b)),
            (Self::Implied(a), Self::Implied(b)) => Self::Implied(outermost(a, b)),
            (Self::Set(_), _) | (_, Self::Absent) => self,
            _ => other,
        }
    }
}

impl Datatype {
    /// A predefined type. A pair is laid out as a C struct would be.
    pub fn basic(basic: Basic) -> Self {
        let (first, second) = basic.element.scalars();
        let second = second.map_or(0, Scalar::size);
        let second_at = first.size().next_multiple_of(second.max(1));
        let (alignment, end) = (first.size().max(second), second_at + second);
        Self {
            layout: [Layout::run(0, first.size()), Layout::run(second_at as isize, second)]
                .into_iter()
                .collect(),
            bounds: Bounds {
                lower: Bound::Implied(0),
                upper: Bound::Implied(end.next_multiple_of(alignment) as isize),
            },
            true_bounds: (0, end as isize),
            alignment,
            signature: Signature::Uniform(basic),
            elements: if matches!(basic.element, Element::Pair(..)) { 2 } else { 1 },
            external_size: basic.external_size(),
            has_long_double: first == Scalar::LongDouble,
        }
    }

    /// `MPI_LB`: no data, and a lower bound.
    pub fn lower_marker() -> Self {
        Self { bounds: Bounds { lower: Bound::Set(0), upper: Bound::Implied(0) }, ..Self::default() }
    }

    /// `MPI_UB`: no data, and an upper bound.
    pub fn upper_marker() -> Self {
        Self { bounds: Bounds { lower: Bound::Implied(0), upper: Bound::Set(0) }, ..Self::default() }
    }

    pub fn resized(&self, lower: isize, extent: isize) -> Result<Self, TooLarge> {
        let bounds = Bounds { lower: Bound::Set(lower), upper: Bound::Set(add(lower, extent)?) };
        Ok(Self { bounds, ..self.clone() })
    }

    pub fn contiguous(&self, count: usize) -> Result<Self, TooLarge> {
        self.repeat(count, self.extent())
    }

    /// `count` copies, `stride` bytes apart.
    pub fn repeat(&self, count: usize, stride: isize) -> Result<Self, TooLarge> {
        let Some(others) = count.checked_sub(1) else { return Ok(Self::default()) };
        times(count, self.size() as isize)?;
        let last = times(others, stride)?;
        Self {
            layout: self.layout.repeat(count, stride),
            elements: self.elements * count,
            external_size: self.external_size * count,
            ..self.clone()
        }
        .with_bounds_moved(last.min(0), last.max(0))
    }

    pub fn shifted(self, by: isize) -> Result<Self, TooLarge> {
        Self { layout: self.layout.clone().shifted(by), ..self }.with_bounds_moved(by, by)
    }

    fn with_bounds_moved(mut self, down: isize, up: isize) -> Result<Self, TooLarge> {
        self.bounds =
            Bounds { lower: self.bounds.lower.shifted(down)?, upper: self.bounds.upper.shifted(up)? };
        if self.size() > 0 {
            self.true_bounds = (add(self.true_bounds.0, down)?, add(self.true_bounds.1, up)?);
        }
        self.with_extents_checked()
    }

    fn with_extents_checked(self) -> Result<Self, TooLarge> {
        self.bounds.upper.at().checked_sub(self.bounds.lower.at()).ok_or(TooLarge)?;
        self.true_bounds.1.checked_sub(self.true_bounds.0).ok_or(TooLarge)?;
        Ok(self)
    }

    /// The blocks, one after another in packing order.
    pub fn of_blocks<'a>(blocks: impl IntoIterator<Item = Block<'a>>) -> Result<Self, TooLarge> {
        let mut whole = Self::default();
        let mut layouts = Vec::new();
        let mut sequence: Vec<(usize, Rc<Self>)> = Vec::new();
        let mut size = 0;
        for Block { displacement, count, datatype } in blocks {
            let part = datatype.contiguous(count)?.shifted(displacement)?;
            whole.bounds.lower = whole.bounds.lower.merge(part.bounds.lower, isize::min);
            whole.bounds.upper = whole.bounds.upper.merge(part.bounds.upper, isize::max);
            if part.size() == 0 {
                continue;
            }
            let (first, end) = if size == 0 { part.true_bounds } else { whole.true_bounds };
            whole.true_bounds = (first.min(part.true_bounds.0), end.max(part.true_bounds.1));
            size = add(size, part.size() as isize)?;
            whole.alignment = whole.alignment.max(part.alignment);
            whole.elements += part.elements;
            whole.external_size += part.external_size;
            whole.has_long_double |= part.has_long_double;
            layouts.push(part.layout);
            match sequence.last_mut() {
                Some((copies, last)) if Rc::ptr_eq(last, datatype) => *copies += count,
                _ => sequence.push((count, Rc::clone(datatype))),
            }
        }
        whole.layout = layouts.into_iter().collect();
        whole.signature = match sequence.first().map(|(_, first)| first.uniform()) {
            None => Signature::Empty,
            Some(Some(basic)) if sequence.iter().all(|(_, next)| next.uniform() == Some(basic)) => {
                Signature::Uniform(basic)
            }
            Some(_) => Signature::Mixed(sequence.into()),
        };
        whole.with_extents_checked()
    }

    /// Rounds the extent up as a C compiler pads a struct, unless a bound was set.
    pub fn padded(mut self) -> Result<Self, TooLarge> {
        if let Bounds { lower: Bound::Implied(_), upper: Bound::Implied(_) } = self.bounds {
            let padding = (-self.extent()).rem_euclid(self.alignment.max(1) as isize);
            self.bounds.upper = self.bounds.upper.shifted(padding)?;
        }
        self.with_extents_checked()
    }

    #[inline]
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    #[inline]
    pub fn size(&self) -> usize {
        self.layout.size()
    }

    pub fn lower_bound(&self) -> isize {
        self.bounds.lower.at()
    }

    #[inline]
    pub fn extent(&self) -> isize {
        self.bounds.upper.at() - self.bounds.lower.at()
    }

    /// The offset of the first byte of data, and of the one after the last.
    pub fn true_bounds(&self) -> (isize, isize) {
        self.true_bounds
    }

    pub fn external_size(&self) -> usize {
        self.external_size
    }

    #[inline]
    pub fn has_long_double(&self) -> bool {
        self.has_long_double
    }

    /// The one basic type that this is made of, if there is only one.
    #[inline]
    pub fn uniform(&self) -> Option<Basic> {
        match self.signature {
            Signature::Uniform(basic) => Some(basic),
            _ => None,
        }
    }

    /// Visits the basic types in the first `bytes` of many copies, each with the bytes that it fills.
    pub fn for_each_basic(&self, mut bytes: usize, visit: &mut impl FnMut(Basic, usize)) {
        match &self.signature {
            Signature::Empty => {}
            Signature::Uniform(basic) => visit(*basic, bytes),
            Signature::Mixed(sequence) => {
                for (count, part) in sequence.iter().cycle() {
                    if bytes == 0 {
                        break;
                    }
                    let taken = bytes.min(count * part.size());
                    part.for_each_basic(taken, visit);
                    bytes -= taken;
                }
            }
        }
    }

    /// How many elements `bytes` hold, or `None` if they end inside one. A pair counts as two.
    pub fn elements_in(&self, bytes: usize) -> Option<usize> {
        let Some(whole) = bytes.checked_div(self.size()) else { return (bytes == 0).then_some(0) };
        let mut total = Some(whole * self.elements);
        self.for_each_basic(bytes % self.size(), &mut |basic, bytes| {
            let (whole, rest) = (bytes / basic.element.size(), bytes % basic.element.size());
            let here = match basic.element {
                Element::Pair(value, _) => {
                    (rest == 0 || rest == value.size()).then_some(2 * whole + rest.min(1))
                }
                _ => (rest == 0).then_some(whole),
            };
            total = total.zip(here).map(|(total, here)| total + here);
        });
        total
    }

    /// The packed size of the first `elements` elements of many copies.
    pub fn bytes_of(&self, elements: usize) -> Result<usize, TooLarge> {
        let Some(whole) = elements.checked_div(self.elements) else { return Ok(0) };
        let mut bytes = times(whole, self.size() as isize)? as usize;
        let mut left = elements % self.elements;
        self.for_each_basic(if left == 0 { 0 } else { self.size() }, &mut |basic, room| {
            let each = if matches!(basic.element, Element::Pair(..)) { 2 } else { 1 };
            let taken = left.min(room / basic.element.size() * each);
            bytes += taken / each * basic.element.size() + taken % each * basic.element.scalars().0.size();
            left -= taken;
        });
        Ok(bytes)
    }
}
