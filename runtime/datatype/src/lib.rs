//! Datatypes, packing and reductions. Knows nothing of handles, ranks or transports.
//!
//! A [`Datatype`] is compiled, as it is built, into a [`Layout`]: the bytes that it covers, in
//! packing order. A layout placed at an address is a [`Memory`], which is all that the layers that
//! move data ever see.

mod buffer;
mod copy;
mod datatype;
mod element;
pub mod external32;
mod float;
mod layout;
mod memory;
mod place;
mod reduce;
#[cfg(test)]
mod tests;

pub use buffer::{Buffer, Packed, Scratch};
pub use datatype::{Block, Datatype, TooLarge};
pub use element::{Basic, Element, Scalar};
pub use layout::{Layout, Runs};
pub use memory::Memory;
pub use reduce::{Kernel, Operator};
