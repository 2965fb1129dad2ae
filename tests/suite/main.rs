//! Every integration test. A group is a module with a `tests()` function, and one line below.

mod build_systems;
mod building;
mod cells;
mod confined;
mod doctor;
mod fortran;
mod fuzz;
mod hosts;
mod installs;
mod jobs;
mod launcher;
mod mpi;
mod network;
mod packages;
mod ray;
mod recipes;
mod ship;
mod topology;
mod variants;

fn main() -> std::process::ExitCode {
    lockstep_tests::main(vec![
        // One line a group, in any order.
        ("build_systems", build_systems::tests()),
        ("building", building::tests()),
        ("cells", cells::tests()),
        ("confined", confined::tests()),
        ("doctor", doctor::tests()),
        ("fuzz", fuzz::tests()),
        ("fortran", fortran::tests()),
        ("hosts", hosts::tests()),
        ("installs", installs::tests()),
        ("jobs", jobs::tests()),
        ("launcher", launcher::tests()),
        ("mpi", mpi::tests()),
        ("network", network::tests()),
        ("packages", packages::tests()),
        ("ray", ray::tests()),
        ("recipes", recipes::tests()),
        ("ship", ship::tests()),
        ("topology", topology::tests()),
    ])
}
