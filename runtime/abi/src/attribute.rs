//! The values of attributes, which are pointers in C and integers in Fortran.

use std::cell::Cell;
use std::rc::Rc;

use lockstep_mpi::attribute::{Cached, Fact, Value};
use lockstep_mpi::base::{Code, Opaque, Parameter, Rank, Result};
use lockstep_mpi::window::{Flavor, Model};

use crate::convert::{Integer, Number, decode, encode};

pub fn cached(integer: impl Integer) -> Cached {
    Cached::Integer(Rc::new(Cell::new(integer.widen() as isize)))
}

fn spelt<A>(fact: Fact) -> isize
where
    Rank: Number<A>,
    Code: Number<A>,
    Flavor: Number<A>,
    Model: Number<A>,
{
    match fact {
        Fact::Integer(number) => number,
        Fact::Rank(rank) => rank.to_number() as isize,
        Fact::Code(code) => code.to_number() as isize,
        Fact::Flavor(flavor) => flavor.to_number() as isize,
        Fact::Model(model) => model.to_number() as isize,
    }
}

decode! {
    [A] Opaque => Cached, |pointer, _| Ok(Cached::Pointer(pointer));
    [A, R: Integer] R => Cached, |integer, _| Ok(cached(integer));
    // A key's state.
    [A, R: Integer] R => Opaque, |integer, _| Ok(integer.widen() as Opaque);
}

encode! {
    [A] Value => Opaque where [Rank: Number<A>, Code: Number<A>, Flavor: Number<A>, Model: Number<A>], |value, _| match value {
        Value::Cached(cached) => cached.pointer(),
        Value::Boxed(fact, word) => {
            // SAFETY: the core keeps the word for this. Being little-endian, it reads as an `int` too.
            unsafe { word.write(spelt(fact)) };
            word.cast()
        }
    };
    [A, R: Integer] Value => R where [Rank: Number<A>, Code: Number<A>, Flavor: Number<A>, Model: Number<A>], |value, _| {
        R::truncate(match value {
            Value::Cached(cached) => cached.integer(),
            Value::Boxed(fact, _) => spelt(fact),
        })
    };
}
