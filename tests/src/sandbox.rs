//! Starting this executable again as one test, in namespaces of its own.

use std::env;
use std::ffi::OsString;
use std::process::Command;

use crate::checkout;

/// Set in the restarted process, to the name of what it must run.
pub const INSIDE: &str = "LOCKSTEP_TEST_INSIDE";

/// Where the system's tools are, whatever the user's own `PATH` says.
pub(crate) const SYSTEM_PATH: &str = "/usr/sbin:/usr/bin:/sbin:/bin";

/// The words that run this executable as root of new namespaces, with no way to the machine's network.
pub fn words() -> Vec<OsString> {
    let unshare = "unshare --map-root-user --net --mount --ipc --pid --mount-proc --kill-child sh";
    let mut words = vec!["env".into(), format!("PATH={SYSTEM_PATH}").into()];
    words.extend(unshare.split(' ').map(OsString::from));
    words.extend([checkout().join("tests/hosts/sandbox.sh").into(), checkout().into(), executable()]);
    words
}

pub(crate) fn executable() -> OsString {
    env::current_exe().expect("the test executable has a path").into()
}

/// A command whose program, the next argument, gets `signal` when this thread dies.
pub fn tethered(signal: &str) -> Command {
    let mut command = Command::new("setpriv");
    command.args(["--pdeathsig", signal]);
    command
}
