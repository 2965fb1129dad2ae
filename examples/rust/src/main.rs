//! Each rank says where it runs, and all add up their numbers. The `mpi` crate needs libclang, and `mpicc` on `PATH`.
//!
//!     cargo build
//!     mpiexec -n 4 target/debug/hello

use mpi::collective::SystemOperation;
use mpi::traits::*;

fn main() {
    let universe = mpi::initialize().expect("MPI starts once");
    let world = universe.world();
    let (rank, size) = (world.rank(), world.size());
    let host = mpi::environment::processor_name().expect("the name is UTF-8");

    let mut total = 0;
    world.all_reduce_into(&rank, &mut total, SystemOperation::sum());
    println!("Hello from rank {rank} of {size} on {host}: the ranks add up to {total}");
}
