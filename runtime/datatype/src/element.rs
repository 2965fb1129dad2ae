//! The values that datatypes are made of.

/// A number as the machine stores it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scalar {
    I8,
    I16,
    I32,
    I64,
    I128,
    U8,
    U16,
    U32,
    U64,
    F16,
    F32,
    F64,
    F128,
    /// C's `long double`: 80 bits on x86_64 and 128 on aarch64, in 16 bytes on both.
    LongDouble,
}

impl Scalar {
    pub const fn size(self) -> usize {
        match self {
            Self::I8 | Self::U8 => 1,
            Self::I16 | Self::U16 | Self::F16 => 2,
            Self::I32 | Self::U32 | Self::F32 => 4,
            Self::I64 | Self::U64 | Self::F64 => 8,
            Self::I128 | Self::F128 | Self::LongDouble => 16,
        }
    }
}

/// What one reduction step works on. The variant decides which operators apply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Element {
    Integer(Scalar),
    Real(Scalar),
    Complex(Scalar),
    Logical(Scalar),
    Byte,
    /// Characters and packed bytes, which no operator combines.
    Opaque(Scalar),
    /// A value and its index, for `MINLOC` and `MAXLOC`.
    Pair(Scalar, Scalar),
}

impl Element {
    /// The first scalar, and the second where there are two.
    pub const fn scalars(self) -> (Scalar, Option<Scalar>) {
        match self {
            Self::Integer(one) | Self::Real(one) | Self::Logical(one) | Self::Opaque(one) => (one, None),
            Self::Byte => (Scalar::U8, None),
            Self::Complex(part) => (part, Some(part)),
            Self::Pair(value, index) => (value, Some(index)),
        }
    }

    /// Bytes when packed.
    pub const fn size(self) -> usize {
        match self.scalars() {
            (first, Some(second)) => first.size() + second.size(),
            (only, None) => only.size(),
        }
    }
}

/// A predefined datatype's content.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Basic {
    pub element: Element,
    /// The first scalar's form in external32, which narrows `long` and `wchar_t`.
    pub external: Scalar,
}

impl Basic {
    pub const fn of(element: Element) -> Self {
        Self { element, external: element.scalars().0 }
    }

    pub const fn narrowed(element: Element, external: Scalar) -> Self {
        Self { element, external }
    }

    pub const fn external_size(self) -> usize {
        self.element.size() - self.element.scalars().0.size() + self.external.size()
    }
}
