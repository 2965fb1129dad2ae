//! MPI's semantics, a module for each chapter of the standard. Knows no ABI.
//!
//! Each public function serves the lines of `runtime/abi/table` that name it. Its parameter types say
//! how arguments are converted and checked on the way in: a `usize` is not negative, an `Rc<Comm>` is
//! a live communicator, and a `Result<T>` is an argument that matters only on some ranks. What it
//! returns goes to the output parameters, in order. All must be called inside [`base::enter`].

pub mod attribute;
pub mod base;
pub mod collective;
pub mod comm;
pub mod datatype;
pub mod environment;
pub mod errhandler;
pub mod extensions;
pub mod file;
pub mod fortran;
pub mod group;
pub mod info;
pub mod op;
pub mod p2p;
pub mod process_management;
pub mod request;
pub mod session;
pub mod status;
pub mod tool;
pub mod topology;
pub mod window;
