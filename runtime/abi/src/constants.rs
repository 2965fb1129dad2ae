//! Gives the generated constants their meaning.

use std::ffi::c_int;

use lockstep_mpi::attribute::Key;
use lockstep_mpi::base::{Class, Code, Handle, Kind, Parameter, Rank, Result, Tag};
use lockstep_mpi::comm::SplitType;
use lockstep_mpi::datatype::array::{BlockSize, Distribution, Order};
use lockstep_mpi::datatype::{Combiner, TypeClass};
use lockstep_mpi::environment::ThreadLevel;
use lockstep_mpi::file::AccessMode;
use lockstep_mpi::file::access::Whence;
use lockstep_mpi::group::Comparison;
use lockstep_mpi::tool::{Binding, Scope, VariableClass, Verbosity};
use lockstep_mpi::topology::TopologyKind;
use lockstep_mpi::window::epoch::{Assertions, LockType};
use lockstep_mpi::window::{Flavor, Model};
use objects::*;

use crate::convert::{Number, decode, encode, numbered};
use crate::handle::Handles;
use crate::{Mpich, Standard};

/// The kinds that have handles.
pub mod objects {
    pub use lockstep_mpi::comm::Comm;
    pub use lockstep_mpi::datatype::Type;
    pub use lockstep_mpi::errhandler::Errhandler;
    pub use lockstep_mpi::file::File;
    pub use lockstep_mpi::group::Group;
    pub use lockstep_mpi::info::Info;
    pub use lockstep_mpi::op::Op;
    pub use lockstep_mpi::p2p::probe::Message;
    pub use lockstep_mpi::request::Request;
    pub use lockstep_mpi::session::Session;
    pub use lockstep_mpi::window::Win;
}

pub trait Shared {
    const MPI_ERR_LASTCODE: isize;
    const MPI_IN_PLACE: isize;
    const MPI_BUFFER_AUTOMATIC: isize;
    const MPI_UNWEIGHTED: isize;
    const MPI_DISPLACEMENT_CURRENT: isize;
}

macro_rules! shared {
    ($abi:ty; $($name:ident = $value:literal,)*) => {
        impl Shared for $abi { $(const $name: isize = $value;)* }
    };
}

macro_rules! handles {
    ($abi:ty, $kind:ty, $base:literal; $($name:ident = $value:literal,)*) => {
        impl Handles<$abi> for $kind {
            const BASE: usize = $base;
            const WORDS: &[usize] = &{
                let mut words = [0; <$kind>::PREDEFINED.len()];
                $(words[Handle::<$kind>::named(stringify!($name)).index() as usize] = $value;)*
                words
            };
        }
    };
}

macro_rules! enumeration {
    ($abi:ty, $type:ident $(, $open:ident)?; $($variant:ident = $value:literal,)*) => {
        impl Number<$abi> for $type {
            #[inline]
            fn from_number(number: c_int) -> Option<Self> {
                match number {
                    $($value => Some(Self::$variant),)*
                    _ => None $(.or(Some(Self::$open(number))))?,
                }
            }

            #[inline]
            fn to_number(self) -> c_int {
                match self {
                    $(Self::$variant => $value,)*
                    $(Self::$open(number) => number,)?
                }
            }
        }
    };
}

macro_rules! flags {
    ($abi:ty, $type:ident; $($flag:ident = $value:literal,)*) => {
        impl Number<$abi> for $type {
            #[inline]
            fn from_number(number: c_int) -> Option<Self> {
                let set = [$((Self::$flag, $value)),*].into_iter().filter(|(_, bit)| number & bit != 0);
                (number & !($($value)|*) == 0).then(|| set.map(|(flag, _)| flag).collect())
            }

            fn to_number(self) -> c_int {
                0 $(| c_int::from(self.contains(Self::$flag)) * $value)*
            }
        }
    };
}

include!("../generated/constants.rs");

numbered!(Code, Rank, Tag, Key, ThreadLevel, Comparison, SplitType, TopologyKind, Combiner, TypeClass, Order);
numbered!(
    Distribution,
    BlockSize,
    LockType,
    Assertions,
    AccessMode,
    Whence,
    Verbosity,
    Binding,
    Scope,
    VariableClass
);
