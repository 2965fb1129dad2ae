//! Every integration test. A group is a module with a `tests()` function, and one line below.

mod building;
mod hosts;
mod launcher;
mod mpi;
mod packages;
mod recipes;

fn main() -> std::process::ExitCode {
    lockstep_tests::main(vec![
        // One line a group, in any order.
        ("building", building::tests()),
        ("packages", packages::tests()),
        ("recipes", recipes::tests()),
        ("hosts", hosts::tests()),
        ("launcher", launcher::tests()),
        ("mpi", mpi::tests()),
    ])
}
