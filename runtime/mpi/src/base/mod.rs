//! What every chapter stands on.

mod argument;
mod channel;
mod error;
mod guests;
mod handle;
mod lock;
mod operand;
mod process;
mod profile;

pub use argument::*;
pub(crate) use channel::*;
pub use error::*;
pub use handle::*;
pub use lock::enter;
pub(crate) use lock::{Global, outside, set_threaded};
pub use operand::*;
pub(crate) use process::*;
pub use profile::*;
