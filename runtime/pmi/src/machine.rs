//! What makes two processes neighbours.

use std::fs;

pub fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into()
}

/// Equal for processes that can pass each other shared memory, by whatever name their host was reached.
/// Containers share a boot id, and cloned machines a host name, so neither will do alone.
pub fn id() -> String {
    let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    let network = fs::read_link("/proc/self/ns/net").unwrap_or_default();
    format!("{} {} {}", host_name(), boot.trim(), network.display())
}
