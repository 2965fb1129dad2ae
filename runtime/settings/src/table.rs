//! The table. To add a setting, add its help and one line; its type implements [`crate::Value`].

use std::{ffi::OsString, num::NonZeroU32, ops::RangeInclusive, path::PathBuf, time::Duration};

use crate::Transport;

crate::settings! {
    /// How ranks on different nodes talk.
    TRANSPORT: Transport = "auto";
    /// The network interfaces that ranks may use, by name or as subnets; a leading ^ makes it the list of those
    /// that they must not use. By default, any that connects.
    INTERFACES: Vec<String> = "";
    /// The TCP ports that ranks may listen on. By default, any.
    PORTS: Option<RangeInclusive<u16>> = "";
    /// How long a rank may take to reach a rank on another node.
    CONNECT_TIMEOUT: Duration = "30";
    /// How long MPI_Comm_connect waits for an accept, unless its info has a `timeout`.
    ACCEPT_TIMEOUT: Duration = "600";
    /// How many bytes a rank keeps for messages that it has not yet asked for. Past this, sends to it wait for
    /// their receives.
    UNEXPECTED_LIMIT: usize = "134217728";
    /// MPI_UNIVERSE_SIZE: how many processes a program that spawns should aim for. By default, it is not set.
    UNIVERSE_SIZE: Option<NonZeroU32> = "";
    /// The folder that holds the names given to MPI_Publish_name. By default, ~/.lockstep/names.
    NAMES: Option<PathBuf> = "";

    /// The command that reaches another host, with any options of its own.
    SSH: String = "ssh";
    /// How long a host may take to answer at launch.
    LAUNCH_TIMEOUT: Duration = "30";
    /// How many hosts each host starts and relays for.
    TREE_WIDTH: NonZeroU32 = "32";
    /// How long ranks have to exit after a signal or a failure, before they are killed.
    KILL_GRACE: Duration = "3";
    /// The site's PMIx library, for `srun --mpi=pmix`.
    PMIX_LIBRARY: OsString = "libpmix.so.2";

    /// The C compiler that mpicc runs, with any options of its own.
    CC: OsString = "cc";
    /// The C++ compiler that mpicxx runs, with any options of its own.
    CXX: OsString = "c++";
    /// The Fortran compiler that mpifort runs, with any options of its own.
    FC: OsString = "gfortran";
    /// Where mpifort keeps the modules that it compiles. By default, `lockstep` in the user's cache folder.
    CACHE: Option<PathBuf> = "";
}
