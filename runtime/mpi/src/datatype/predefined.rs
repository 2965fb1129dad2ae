//! The predefined datatypes, and the calls that choose among them.

use std::cell::RefCell;
use std::rc::Rc;

use lockstep_datatype::Element::{Byte, Complex, Integer, Logical, Opaque, Pair, Real};
use lockstep_datatype::Scalar::*;
use lockstep_datatype::{Basic, Datatype, Element};

use super::{Combiner, Type};
use crate::base::{Global, Handle, Kind, Number, Result, UNDEFINED};
use crate::{ensure, error};

macro_rules! predefined {
    ($($element:expr $(, $external:ident in external32)? => $($name:ident)+;)*) => {
        impl Kind for Type {
            const PREDEFINED: &[&str] = &["MPI_DATATYPE_NULL", "MPI_LB", "MPI_UB", $($(stringify!($name),)+)*];
        }

        /// Each basic type, and how many consecutive names it has.
        const BASICS: &[(Basic, usize)] = &[$((Basic { $(external: $external,)? ..Basic::of($element) }, [$(stringify!($name)),+].len()),)*];
    };
}

predefined! {
    Integer(I8) => MPI_INTEGER1 MPI_INT8_T MPI_SIGNED_CHAR MPI_CHAR;
    Integer(I16) => MPI_INTEGER2 MPI_INT16_T MPI_SHORT;
    Integer(I32) => MPI_INTEGER4 MPI_INT32_T MPI_INT MPI_INTEGER;
    Integer(I64) => MPI_INTEGER8 MPI_INT64_T MPI_LONG_LONG_INT MPI_AINT MPI_OFFSET MPI_COUNT;
    Integer(I128) => MPI_INTEGER16;
    Integer(U8) => MPI_UINT8_T MPI_UNSIGNED_CHAR;
    Integer(U16) => MPI_UINT16_T MPI_UNSIGNED_SHORT;
    Integer(U32) => MPI_UINT32_T MPI_UNSIGNED;
    Integer(U64) => MPI_UINT64_T MPI_UNSIGNED_LONG_LONG;
    Integer(I64), I32 in external32 => MPI_LONG;
    Integer(U64), U32 in external32 => MPI_UNSIGNED_LONG;
    Real(F16) => MPI_REAL2 MPIX_C_FLOAT16;
    Real(F32) => MPI_REAL4 MPI_FLOAT MPI_REAL;
    Real(F64) => MPI_REAL8 MPI_DOUBLE MPI_DOUBLE_PRECISION;
    Real(F128) => MPI_REAL16;
    Real(LongDouble) => MPI_LONG_DOUBLE;
    Complex(F16) => MPI_COMPLEX4;
    Complex(F32) => MPI_COMPLEX8 MPI_C_COMPLEX MPI_CXX_FLOAT_COMPLEX MPI_COMPLEX;
    Complex(F64) => MPI_COMPLEX16 MPI_C_DOUBLE_COMPLEX MPI_CXX_DOUBLE_COMPLEX MPI_DOUBLE_COMPLEX;
    Complex(F128) => MPI_COMPLEX32;
    Complex(LongDouble) => MPI_C_LONG_DOUBLE_COMPLEX MPI_CXX_LONG_DOUBLE_COMPLEX;
    Logical(I8) => MPI_LOGICAL1 MPI_C_BOOL MPI_CXX_BOOL;
    Logical(I16) => MPI_LOGICAL2;
    Logical(I32) => MPI_LOGICAL4 MPI_LOGICAL;
    Logical(I64) => MPI_LOGICAL8;
    Logical(I128) => MPI_LOGICAL16;
    Byte => MPI_BYTE;
    Opaque(U8) => MPI_PACKED MPI_CHARACTER;
    Opaque(U32), U16 in external32 => MPI_WCHAR;
    Pair(I16, I32) => MPI_SHORT_INT;
    Pair(I32, I32) => MPI_2INT MPI_2INTEGER;
    Pair(I64, I32), I32 in external32 => MPI_LONG_INT;
    Pair(F32, I32) => MPI_FLOAT_INT;
    Pair(F64, I32) => MPI_DOUBLE_INT;
    Pair(LongDouble, I32) => MPI_LONG_DOUBLE_INT;
    Pair(F32, F32) => MPI_2REAL;
    Pair(F64, F64) => MPI_2DOUBLE_PRECISION;
}

const LB: Handle<Type> = Handle::named("MPI_LB");
const UB: Handle<Type> = Handle::named("MPI_UB");

fn all() -> impl Iterator<Item = (Handle<Type>, Basic)> {
    let basics = BASICS.iter().flat_map(|&(basic, names)| std::iter::repeat_n(basic, names));
    (UB.index() + 1..).map(Handle::at).zip(basics)
}

pub(super) fn map(handle: Handle<Type>) -> Datatype {
    match all().find(|&(other, _)| other == handle) {
        Some((_, basic)) => Datatype::basic(basic),
        None if handle == LB => Datatype::lower_marker(),
        None => Datatype::upper_marker(),
    }
}

/// The first predefined datatype of an element, which names the element in any process.
pub(crate) fn handle_of(element: Element) -> Option<Handle<Type>> {
    all().find(|(_, basic)| basic.element == element).map(|(handle, _)| handle)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TypeClass {
    Integer,
    Real,
    Complex,
}

pub fn match_size(typeclass: TypeClass, size: usize) -> Result<Rc<Type>> {
    let suits = |element: Element| {
        matches!(
            (typeclass, element),
            (TypeClass::Integer, Integer(_)) | (TypeClass::Real, Real(_)) | (TypeClass::Complex, Complex(_))
        )
    };
    let found = all().find(|(_, basic)| suits(basic.element) && basic.element.size() == size);
    found.ok_or_else(|| error!(Arg, "no datatype of that class has {size} bytes"))?.0.builtin()
}

pub fn get_value_index(value_type: Rc<Type>, index_type: Rc<Type>) -> Result<Option<Rc<Type>>> {
    const PAIRS: [[&str; 3]; 9] = [
        ["MPI_FLOAT", "MPI_INT", "MPI_FLOAT_INT"],
        ["MPI_DOUBLE", "MPI_INT", "MPI_DOUBLE_INT"],
        ["MPI_LONG", "MPI_INT", "MPI_LONG_INT"],
        ["MPI_INT", "MPI_INT", "MPI_2INT"],
        ["MPI_SHORT", "MPI_INT", "MPI_SHORT_INT"],
        ["MPI_LONG_DOUBLE", "MPI_INT", "MPI_LONG_DOUBLE_INT"],
        ["MPI_REAL", "MPI_REAL", "MPI_2REAL"],
        ["MPI_DOUBLE_PRECISION", "MPI_DOUBLE_PRECISION", "MPI_2DOUBLE_PRECISION"],
        ["MPI_INTEGER", "MPI_INTEGER", "MPI_2INTEGER"],
    ];
    let wanted = [Handle::of(&*value_type), Handle::of(&*index_type)];
    let pair = PAIRS.into_iter().map(|names| names.map(Handle::named)).find(|pair| pair[..2] == wanted);
    pair.map(|[.., pair]| pair.builtin()).transpose()
}

/// The same arguments must give the same handle.
fn fortran_kind(combiner: Combiner, arguments: &[i32], element: Option<Element>) -> Result<Rc<Type>> {
    static MADE: Global<RefCell<Vec<Rc<Type>>>> = Global(RefCell::new(Vec::new()));
    ensure!(
        arguments.iter().any(|&argument| argument != UNDEFINED),
        Arg,
        "the precision and range cannot both be MPI_UNDEFINED"
    );
    let element = element.ok_or_else(|| error!(Arg, "no Fortran kind has that precision and range"))?;
    let numbers: Vec<Number> = arguments.iter().map(|&argument| Number::Int(argument)).collect();
    let mut made = MADE.borrow_mut();
    if let Some(known) = made.iter().find(|known| known.combiner == combiner && known.numbers == numbers) {
        return Ok(Rc::clone(known));
    }
    let new = Rc::new(Type::new(combiner, Datatype::basic(Basic::of(element)), numbers, Vec::new()));
    new.is_committed.set(true);
    made.push(Rc::clone(&new));
    Ok(new)
}

fn real_kind(precision: i32, range: i32) -> Option<lockstep_datatype::Scalar> {
    // gfortran's widest hardware kind is C's long double.
    let extended = if cfg!(target_arch = "x86_64") { 18 } else { 33 };
    let kinds = [(6, 37, F32), (15, 307, F64), (extended, 4931, LongDouble), (33, 4931, F128)];
    kinds
        .into_iter()
        .find(|&(digits, exponent, _)| precision <= digits && range <= exponent)
        .map(|(.., kind)| kind)
}

pub fn create_f90_real(p: i32, r: i32) -> Result<Rc<Type>> {
    fortran_kind(Combiner::F90Real, &[p, r], real_kind(p, r).map(Real))
}

pub fn create_f90_complex(p: i32, r: i32) -> Result<Rc<Type>> {
    fortran_kind(Combiner::F90Complex, &[p, r], real_kind(p, r).map(Complex))
}

pub fn create_f90_integer(r: i32) -> Result<Rc<Type>> {
    let kind =
        [(2, I8), (4, I16), (9, I32), (18, I64), (38, I128)].into_iter().find(|&(digits, _)| r <= digits);
    fortran_kind(Combiner::F90Integer, &[r], kind.map(|(_, kind)| Integer(kind)))
}
