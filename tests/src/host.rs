//! Test hosts: network, mount and UTS namespaces inside a test's sandbox. `tests/hosts/` has their files.

use std::ffi::OsStr;
use std::fs::{self, OpenOptions};
use std::io::{BufRead, BufReader, Write};
use std::net::Ipv4Addr;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Once;
use std::sync::atomic::{AtomicU32, Ordering};

use rustix::process::{Pid, Signal, kill_process};

use crate::sandbox::SYSTEM_PATH;
use crate::{Arch, Outcome, Run, checkout, dist, eventually, tarball};

/// Where a host's install is.
pub const PREFIX: &str = "/opt/lockstep";
/// The home of the user `tester`, and where commands start. Each host has its own.
pub const HOME: &str = "/home/tester";
/// A file system that all hosts, and the test itself, see under this one path.
pub const SHARED: &str = "/run/shared";

pub(crate) const NSENTER: &str = "/usr/bin/nsenter";

/// A machine with its own name, network, `/etc`, `/home`, `/opt`, `/run`, `/tmp` and `/dev/shm`.
/// It lasts until the test ends.
pub struct Host {
    pub name: String,
    pub arch: Arch,
    address: Option<Ipv4Addr>,
    holder: Child,
}

impl Host {
    /// A host on the test's network, with sshd, and Lockstep at [`PREFIX`].
    pub fn new(name: &str, arch: Arch) -> Host {
        Host::bare(name, arch).with_lockstep()
    }

    /// x86_64 hosts, as from [`Host::new`].
    pub fn several<const N: usize>(names: [&str; N]) -> [Host; N] {
        names.map(|name| Host::new(name, Arch::X86_64))
    }

    /// A host on the test's network, with sshd and no Lockstep.
    pub fn bare(name: &str, arch: Arch) -> Host {
        let mut host = Host::boot(name, arch);
        host.plug_in();
        let mut sshd = host.command("/usr/sbin/sshd");
        assert!(
            sshd.args(["-E", "/run/sshd.log"]).status().unwrap().success(),
            "{}",
            host.read("/run/sshd.log")
        );
        // It leaves the foreground first.
        let sockets = format!("/proc/{}/net/tcp", host.holder.id());
        eventually("sshd to listen", || {
            fs::read_to_string(&sockets).unwrap().contains(":0016 00000000:0000 0A")
        });
        host
    }

    /// A host with Lockstep and only a loopback interface, whose own name does not resolve.
    pub fn laptop(arch: Arch) -> Host {
        Host::boot(&format!("laptop-{arch}").replace('_', "-"), arch).with_lockstep()
    }

    fn boot(name: &str, arch: Arch) -> Host {
        assert!(Path::new("/run/network/key").exists(), "hosts can be made only inside a test's sandbox");
        if arch == Arch::Aarch64 {
            emulate_aarch64();
        }
        let mut command = Command::new("unshare");
        command.args(["--net", "--mount", "--uts", "sh", "/run/checkout/tests/hosts/host.sh"]);
        command.args([name, arch.name()]).arg(checkout()).stdout(Stdio::piped());
        let mut holder = command.spawn().expect("unshare is installed");
        let said = BufReader::new(holder.stdout.take().expect("piped above")).lines().next();
        assert_eq!(said.transpose().unwrap().as_deref(), Some("ready"), "host {name} did not come up");
        Host { name: name.to_owned(), arch, address: None, holder }
    }

    fn plug_in(&mut self) {
        static PLUGGED: AtomicU32 = AtomicU32::new(0);
        let number = PLUGGED.fetch_add(1, Ordering::Relaxed) + 1;
        let address = Ipv4Addr::from_bits(Ipv4Addr::new(10, 77, 0, 0).to_bits() + number);
        let link =
            format!("link add port{number} up master switch type veth peer eth0 netns {}", self.holder.id());
        assert!(Command::new("ip").args(link.split(' ')).status().unwrap().success(), "ip {link}");
        self.admin(&format!("ip address add {address}/16 dev eth0 && ip link set eth0 up"));
        let mut names = OpenOptions::new().append(true).open("/run/network/hosts").unwrap();
        names.write_all(format!("{address} {}\n", self.name).as_bytes()).unwrap();
        self.address = Some(address);
    }

    fn with_lockstep(self) -> Host {
        self.install(&tarball(&dist(), self.arch), PREFIX);
        self
    }

    /// The address of its `eth0`.
    pub fn address(&self) -> Ipv4Addr {
        self.address.expect("the host is on the network")
    }

    /// Unpacks a tarball so that `prefix` holds its `bin/`.
    pub fn install(&self, tarball: &Path, prefix: &str) {
        fs::create_dir_all(self.path(prefix)).unwrap();
        let mut tar = Command::new("tar");
        tar.args(["--extract", "--no-same-owner", "--strip-components=1", "--file"]).arg(tarball);
        assert!(tar.current_dir(self.path(prefix)).status().unwrap().success(), "{tar:?}");
    }

    /// Where the test itself finds one of the host's files. A relative path starts at [`HOME`].
    pub fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        let absolute = Path::new(HOME).join(path);
        Path::new(&format!("/proc/{}/root", self.holder.id())).join(absolute.strip_prefix("/").unwrap())
    }

    #[track_caller]
    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.path(path)).unwrap_or_else(|error| panic!("{}:{path}: {error}", self.name))
    }

    /// Makes or replaces a file, and the folders above it. A file that starts with `#!` is executable.
    pub fn write(&self, path: &str, contents: impl AsRef<[u8]>) {
        let (path, contents) = (self.path(path), contents.as_ref());
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        if path.is_symlink() {
            fs::remove_file(&path).unwrap();
        }
        fs::write(&path, contents).unwrap();
        if contents.starts_with(b"#!") {
            fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
        }
    }

    fn enter(&self) -> Command {
        let mut command = Command::new(NSENTER);
        command.args(["--net", "--mount", "--uts", "--target", &self.holder.id().to_string()]).env_clear();
        command
    }

    /// A command of the ordinary user `tester`, who has the install's `bin/` on `PATH` (but not over ssh).
    /// The process that it starts becomes `program`.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = self.enter();
        command.args(["/usr/bin/unshare", "--map-user=1000", "--map-group=1000", "--wd", HOME, "--"]);
        command.arg(program).env("PATH", format!("{PREFIX}/bin:/usr/bin:/bin"));
        command.envs([("HOME", HOME), ("USER", "tester"), ("LOGNAME", "tester")]);
        command
    }

    /// Runs a shell script as `tester`.
    pub fn sh(&self, script: &str) -> Outcome {
        self.command("/bin/sh").args(["-ec", script]).run()
    }

    /// Runs a shell script that may change the host's network and mounts. It must succeed.
    #[track_caller]
    pub fn admin(&self, script: &str) -> Outcome {
        self.enter().args(["--", "/bin/sh", "-ec", script]).env("PATH", SYSTEM_PATH).run().succeeds()
    }

    /// Builds `source`, a path in the repository, with `mpicc`. Returns the program's path, which is the
    /// same on every host; hosts of one architecture share the file.
    #[track_caller]
    pub fn compile(&self, source: &str) -> String {
        self.compile_with("mpicc", source)
    }

    /// As [`Host::compile`], with another wrapper.
    #[track_caller]
    pub fn compile_with(&self, wrapper: &str, source: &str) -> String {
        let program = format!("/opt/programs/{}", Path::new(source).file_stem().unwrap().display());
        let mut command = self.command(wrapper);
        if self.arch == Arch::Aarch64 {
            command.env("LOCKSTEP_CC", "aarch64-linux-gnu-gcc");
        }
        command.args(["-O1", "-Wall", "-Werror", "-pthread", "-o", &program]);
        command.arg(format!("/run/checkout/{source}")).arg("-lm").run().succeeds();
        program
    }

    /// The id and command line of each process on the host, but for those that it boots with.
    pub fn processes(&self) -> Vec<(u32, String)> {
        let network = |id: u32| fs::metadata(format!("/proc/{id}/ns/net")).ok().map(|link| link.ino());
        let own = network(self.holder.id());
        let ids =
            fs::read_dir("/proc").unwrap().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
        ids.filter(|&id| id != self.holder.id() && network(id) == own)
            .filter_map(|id| Some((id, fs::read(format!("/proc/{id}/cmdline")).ok()?)))
            .map(|(id, line)| (id, String::from_utf8_lossy(&line).replace('\0', " ").trim_end().to_owned()))
            .filter(|(_, line)| !line.contains("[listener]"))
            .collect()
    }

    /// Signals one of [`Host::processes`], unless it has ended.
    pub fn signal(&self, id: u32, signal: Signal) {
        let _ = kill_process(Pid::from_raw(id as i32).expect("not zero"), signal);
    }

    /// Waits until nothing runs on the host, and asserts that its `/tmp` and `/dev/shm` are empty.
    #[track_caller]
    pub fn assert_clean(&self) {
        let mut last = Vec::new();
        eventually(&format!("every process on {} to end", self.name), || {
            let left = self.processes();
            if left != last && !left.is_empty() {
                eprintln!("still on {}: {left:?}", self.name);
            }
            last = left;
            last.is_empty()
        });
        for folder in ["/tmp", "/dev/shm"] {
            let left: Vec<_> = fs::read_dir(self.path(folder)).unwrap().collect();
            assert!(left.is_empty(), "left in {}:{folder}: {left:?}", self.name);
        }
    }
}

/// Lets every host of this test run aarch64 programs.
fn emulate_aarch64() {
    static REGISTER: Once = Once::new();
    REGISTER.call_once(|| {
        let register = Path::new("/proc/sys/fs/binfmt_misc/register");
        // It is missing where the sandbox could not have emulators of its own.
        if register.exists() {
            let rule = fs::read_to_string("/usr/lib/binfmt.d/qemu-aarch64.conf")
                .expect("qemu-user-static is installed");
            fs::write(register, rule.trim_end()).expect("the kernel takes qemu's rule");
        }
    });
}
