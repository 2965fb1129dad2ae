//! The predefined reductions, over packed elements.

use std::num::Wrapping;
use std::ops::{Add, BitAnd, BitOr, BitXor, Mul, Sub};

use multiversion::multiversion;

use crate::float::{Half, LongDouble, Quad};
use crate::{Element, Memory, Scalar};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Max,
    Min,
    Sum,
    Product,
    And,
    Or,
    Xor,
    BitAnd,
    BitOr,
    BitXor,
    MaxLocation,
    MinLocation,
}

/// Takes the output, the left and right inputs, and a length in bytes.
type Loop = unsafe fn(*mut u8, *const u8, *const u8, usize);

/// One operator, for one kind of element.
#[derive(Clone, Copy, Debug)]
pub struct Kernel {
    run: Loop,
    element_size: usize,
}

impl Kernel {
    /// The most bytes that an element has.
    pub const LARGEST_ELEMENT: usize = 32;

    /// `None` where the standard does not define the operator for the element.
    pub fn new(operator: Operator, element: Element) -> Option<Self> {
        use Scalar::{F32, F64, I32};
        macro_rules! by_scalar {
            ($scalar:expr, $select:ident: $($variant:ident $type:ty),*) => {
                match $scalar { $(Scalar::$variant => $select::<$type>(operator),)* _ => None }
            };
        }
        let run = match element {
            Element::Integer(scalar) => by_scalar!(scalar, integer:
                I8 i8, I16 i16, I32 i32, I64 i64, I128 i128, U8 u8, U16 u16, U32 u32, U64 u64),
            Element::Logical(scalar) => {
                by_scalar!(scalar, logical: I8 i8, I16 i16, I32 i32, I64 i64, I128 i128)
            }
            Element::Real(scalar) => {
                by_scalar!(scalar, real: F16 Half, F32 f32, F64 f64, F128 Quad, LongDouble LongDouble)
            }
            Element::Complex(scalar) => {
                by_scalar!(scalar, complex: F16 Half, F32 f32, F64 f64, F128 Quad, LongDouble LongDouble)
            }
            Element::Pair(scalar, I32) => by_scalar!(scalar, located_by_int:
                I16 i16, I32 i32, I64 i64, F32 f32, F64 f64, LongDouble LongDouble),
            Element::Pair(F32, F32) => located::<f32, f32>(operator),
            Element::Pair(F64, F64) => located::<f64, f64>(operator),
            Element::Byte => bitwise::<u8>(operator),
            Element::Pair(..) | Element::Opaque(_) => None,
        };
        Some(Self { run: run?, element_size: element.size() })
    }

    #[inline]
    pub fn element_size(self) -> usize {
        self.element_size
    }

    /// Sets `out` to `left` combined with `right`, for the whole elements in `len` bytes.
    ///
    /// # Safety
    /// Each pointer must lead to `len` valid bytes. `out` may equal an input, but not overlap one.
    #[inline]
    pub unsafe fn run(self, out: *mut u8, left: *const u8, right: *const u8, len: usize) {
        // SAFETY: the caller's promise.
        unsafe { (self.run)(out, left, right, len) }
    }

    /// As [`Kernel::run`], for memory of any layout.
    pub fn apply(self, out: &Memory, left: &Memory, right: &Memory) {
        let len = out.len().min(left.len()).min(right.len());
        if let (Some(out), Some(left), Some(right)) = (out.as_run(), left.as_run(), right.as_run()) {
            // SAFETY: each is one run of at least `len` bytes.
            return unsafe { self.run(out, left, right, len) };
        }
        let piece = len.min(256 * self.element_size).max(1);
        let mut packed = vec![0; 2 * piece];
        for position in (0..len).step_by(piece) {
            let len = piece.min(len - position);
            let (result, other) = packed[..2 * len].split_at_mut(len);
            left.read(position, result);
            right.read(position, other);
            let at = result.as_mut_ptr();
            // SAFETY: both halves hold `len` bytes.
            unsafe { self.run(at, at, other.as_ptr(), len) };
            out.write(position, result);
        }
    }
}

/// The loop that applies a function of two elements.
macro_rules! each {
    ($type:ty, |$a:pat_param, $b:pat_param| $result:expr) => {
        Some(
            (|out: *mut u8, left: *const u8, right: *const u8, len: usize| {
                let combine = |$a: $type, $b: $type| $result;
                // SAFETY: `Kernel::run`'s contract.
                unsafe {
                    combine_all(out.cast(), left.cast(), right.cast(), len / size_of::<$type>(), combine)
                }
            }) as Loop,
        )
    };
}

/// # Safety
/// As for [`Kernel::run`], with `count` elements that need not be aligned.
#[multiversion(targets("x86_64+avx2"))]
unsafe fn combine_all<T: Copy, F: Fn(T, T) -> T>(
    out: *mut T,
    left: *const T,
    right: *const T,
    count: usize,
    combine: F,
) {
    // Each of these is a loop that the compiler vectorises: it knows that an input is the output,
    // or checks at run time that neither is.
    let all = |left: *const T, right: *const T| {
        for index in 0..count {
            // SAFETY: the caller's promise.
            unsafe {
                out.add(index).write_unaligned(combine(
                    left.add(index).read_unaligned(),
                    right.add(index).read_unaligned(),
                ));
            }
        }
    };
    if left == out {
        all(out, right);
    } else if right == out {
        all(left, out);
    } else {
        all(left, right);
    }
}

trait Real: Copy + PartialOrd + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> {}
impl<T: Copy + PartialOrd + Add<Output = T> + Sub<Output = T> + Mul<Output = T>> Real for T {}

trait Bits:
    Copy + PartialEq + From<bool> + BitAnd<Output = Self> + BitOr<Output = Self> + BitXor<Output = Self>
{
    fn is_true(self) -> bool {
        self != Self::from(false)
    }
}
impl<T: Copy + PartialEq + From<bool> + BitAnd<Output = T> + BitOr<Output = T> + BitXor<Output = T>> Bits
    for T
{
}

fn real<T: Real>(operator: Operator) -> Option<Loop> {
    match operator {
        Operator::Max => each!(T, |a, b| if b > a { b } else { a }),
        Operator::Min => each!(T, |a, b| if b < a { b } else { a }),
        Operator::Sum => each!(T, |a, b| a + b),
        Operator::Product => each!(T, |a, b| a * b),
        _ => None,
    }
}

fn complex<T: Real>(operator: Operator) -> Option<Loop> {
    match operator {
        Operator::Sum => real::<T>(operator),
        Operator::Product => each!([T; 2], |[a, b], [c, d]| [a * c - b * d, a * d + b * c]),
        _ => None,
    }
}

fn logical<T: Bits>(operator: Operator) -> Option<Loop> {
    match operator {
        Operator::And => each!(T, |a, b| T::from(a.is_true() & b.is_true())),
        Operator::Or => each!(T, |a, b| T::from(a.is_true() | b.is_true())),
        Operator::Xor => each!(T, |a, b| T::from(a.is_true() ^ b.is_true())),
        _ => None,
    }
}

fn bitwise<T: Bits>(operator: Operator) -> Option<Loop> {
    match operator {
        Operator::BitAnd => each!(T, |a, b| a & b),
        Operator::BitOr => each!(T, |a, b| a | b),
        Operator::BitXor => each!(T, |a, b| a ^ b),
        _ => None,
    }
}

fn integer<T: Bits>(operator: Operator) -> Option<Loop>
where
    Wrapping<T>: Real,
{
    // Bitwise operators do not care where one element ends.
    real::<Wrapping<T>>(operator).or(logical::<T>(operator)).or(bitwise::<u8>(operator))
}

fn located<V: Copy + PartialOrd, I: Copy + PartialOrd>(operator: Operator) -> Option<Loop> {
    #[derive(Clone, Copy)]
    #[repr(C, packed)]
    struct Pair<V: Copy, I: Copy>(V, I);

    match operator {
        Operator::MaxLocation => each!(Pair<V, I>, |a, b| if (b.0, a.1) > (a.0, b.1) { b } else { a }),
        Operator::MinLocation => each!(Pair<V, I>, |a, b| if (b.0, b.1) < (a.0, a.1) { b } else { a }),
        _ => None,
    }
}

fn located_by_int<V: Copy + PartialOrd>(operator: Operator) -> Option<Loop> {
    located::<V, i32>(operator)
}
