//! Every integration test. A group is a module with a `tests()` function, and one line below.

mod hosts;
mod mpi;

fn main() -> std::process::ExitCode {
    lockstep_tests::main(vec![
        // One line a group, in any order.
        ("hosts", hosts::tests()),
        ("mpi", mpi::tests()),
    ])
}
