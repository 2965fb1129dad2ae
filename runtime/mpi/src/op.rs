//! Reduction operations.

use std::rc::Rc;

use lockstep_collectives::Reduction;
use lockstep_datatype::{Buffer, Element, Kernel, Operator};

use crate::base::*;
use crate::datatype::Type;
use crate::{ensure, error};

/// Takes the input, the input and output, their count, which fits an `int`, and their datatype.
pub type UserFunction = Box<dyn Fn(*mut u8, *mut u8, usize, Handle<Type>)>;

pub struct Op {
    registration: Registration<Self>,
    pub(crate) action: Action,
}

pub(crate) enum Action {
    Operator(Operator),
    Replace,
    Nothing,
    User { function: UserFunction, commutes: bool },
}

static TABLE: Table<Op> = Table::new();

macro_rules! predefined {
    ($($name:ident $operator:ident,)*) => {
        impl Kind for Op {
            const PREDEFINED: &[&str] = &["MPI_OP_NULL", $(stringify!($name),)* "MPI_REPLACE", "MPI_NO_OP"];
        }

        const OPERATORS: &[Operator] = &[$(Operator::$operator),*];
    };
}

predefined! {
    MPI_MAX Max, MPI_MIN Min, MPI_SUM Sum, MPI_PROD Product,
    MPI_LAND And, MPI_LOR Or, MPI_LXOR Xor, MPI_BAND BitAnd, MPI_BOR BitOr, MPI_BXOR BitXor,
    MPI_MAXLOC MaxLocation, MPI_MINLOC MinLocation,
}

pub(crate) const REPLACE: Handle<Op> = Handle::named("MPI_REPLACE");

impl Object for Op {
    registered!();

    fn predefined(handle: Handle<Self>) -> Result<Self> {
        let other = if handle == REPLACE { Action::Replace } else { Action::Nothing };
        let action =
            OPERATORS.get(handle.index() as usize - 1).map_or(other, |&operator| Action::Operator(operator));
        Ok(Self { registration: Registration::default(), action })
    }
}

impl Op {
    #[inline]
    pub(crate) fn kernel(&self, operator: Operator, datatype: &Type) -> Result<Kernel> {
        // A datatype with no data suits any operator.
        let nothing = (datatype.map.size() == 0).then_some((Operator::BitOr, Element::Byte));
        let suits = datatype.map.uniform().map(|basic| (operator, basic.element)).or(nothing);
        suits
            .and_then(|(operator, element)| Kernel::new(operator, element))
            .ok_or_else(|| self.unsuited(datatype))
    }

    #[cold]
    fn unsuited(&self, datatype: &Type) -> Error {
        let datatype =
            Type::PREDEFINED.get(Handle::of(datatype).index() as usize).unwrap_or(&"this datatype");
        error!(Op, "{} is not defined for {datatype}", Self::PREDEFINED[Handle::of(self).index() as usize])
    }
}

type BufferFunction = Box<dyn Fn(Buffer<'_>, Buffer<'_>)>;

/// An operation, checked against a datatype.
pub(crate) enum Combining {
    Kernel(Kernel),
    User { function: BufferFunction, commutes: bool },
}

impl Combining {
    #[inline]
    pub fn new(op: Rc<Op>, datatype: &Rc<Type>) -> Result<Self> {
        match op.action {
            Action::Operator(operator) => op.kernel(operator, datatype).map(Self::Kernel),
            Action::User { commutes, .. } => Ok(Self::user(op, Rc::clone(datatype), commutes)),
            Action::Replace | Action::Nothing => Err(error!(Op, "op is only for one-sided accumulation")),
        }
    }

    fn user(op: Rc<Op>, datatype: Rc<Type>, commutes: bool) -> Self {
        const MOST: usize = i32::MAX as usize;
        let function = move |left: Buffer<'_>, right: Buffer<'_>| {
            let (Action::User { function, .. }, handle) = (&op.action, Handle::of(&*datatype)) else {
                return;
            };
            for start in (0..left.count()).step_by(MOST) {
                let count = MOST.min(left.count() - start);
                let [left, right] = [left, right].map(|buffer| buffer.slice(start, count).address());
                outside(|| function(left, right, count, handle));
            }
        };
        Self::User { function: Box::new(function), commutes }
    }

    #[inline]
    pub fn reduction(&self) -> Reduction<'_> {
        match self {
            Self::Kernel(kernel) => Reduction::Kernel(*kernel),
            Self::User { function, commutes } => Reduction::User { function, commutes: *commutes },
        }
    }
}

pub fn create(function: UserFunction, commutes: bool) -> Result<Rc<Op>> {
    Ok(Rc::new(Op { registration: Registration::default(), action: Action::User { function, commutes } }))
}

pub fn free(op: &mut Freeing<Op>) -> Result<()> {
    op.free(|op| {
        ensure!(matches!(op.action, Action::User { .. }), Op, "op is predefined, and cannot be freed");
        Ok(())
    })
}

pub fn commutative(op: Rc<Op>) -> Result<bool> {
    Ok(matches!(op.action, Action::Operator(_) | Action::User { commutes: true, .. }))
}

pub fn reduce_local(inbuf: Address, inout: Data, op: Rc<Op>) -> Result<()> {
    let (input, inout) = (Operand::new((inbuf, inout.1, Rc::clone(&inout.2)))?, Operand::new(inout)?);
    crate::collective::ensure_apart(&input, &inout)?;
    Combining::new(op, &inout.datatype)?.reduction().combine(inout.buffer(), input.buffer(), inout.buffer());
    Ok(())
}
