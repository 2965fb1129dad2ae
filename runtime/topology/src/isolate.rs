//! Runs the probe in a process of its own, where it can crash, hang or complain without harm.

use std::{
    fs::File,
    io::{self, Read, Write},
    time::{Duration, Instant},
};

use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    process::{
        Pid, Resource, Rlimit, Signal, WaitOptions, kill_process, set_parent_process_death_signal, setrlimit,
        waitpid,
    },
};

const TIME_LIMIT: Duration = Duration::from_secs(5);
const WORD: usize = size_of::<usize>();

pub fn run(probe: impl FnOnce() -> Vec<usize>) -> Result<Vec<usize>, String> {
    let cannot_start = |error| format!("the topology probe cannot start: {error}");
    let (reader, mut writer) = io::pipe().map_err(cannot_start)?;
    // SAFETY: the child only reads files and allocates, which glibc allows after a fork, and never returns.
    let child = match unsafe { libc::fork() } {
        -1 => return Err(cannot_start(io::Error::last_os_error())),
        0 => {
            let _ = set_parent_process_death_signal(Some(Signal::KILL));
            let _ = setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) });
            let _ = File::create("/dev/null").map(rustix::stdio::dup2_stderr);
            let bytes: Vec<u8> = probe().into_iter().flat_map(usize::to_ne_bytes).collect();
            let _ = writer.write_all(&bytes);
            drop(writer);
            // SAFETY: the parent's exit handlers and buffers are not ours to run or flush.
            unsafe { libc::_exit(0) }
        }
        id => Pid::from_raw(id).expect("positive"),
    };
    drop(writer);

    let bytes = read_in_time(reader);
    if bytes.is_none() {
        let _ = kill_process(child, Signal::KILL);
    }
    let bytes = bytes.ok_or_else(|| format!("the topology probe gave no answer in {TIME_LIMIT:?}"))?;
    // A probe that has answered is left to exit meanwhile, and the caller reaps it with its other children.
    let status =
        bytes.is_empty().then(|| waitpid(Some(child), WaitOptions::empty()).ok().flatten()).flatten();
    match status.and_then(|(_, status)| status.terminating_signal()) {
        Some(signal) => Err(format!("the topology probe crashed with signal {signal}")),
        None => Ok(bytes.as_chunks::<WORD>().0.iter().map(|word| usize::from_ne_bytes(*word)).collect()),
    }
}

fn read_in_time(mut reader: io::PipeReader) -> Option<Vec<u8>> {
    let deadline = Instant::now() + TIME_LIMIT;
    let (mut bytes, mut buffer) = (Vec::new(), [0; 4096]);
    loop {
        let left = Timespec::try_from(deadline.checked_duration_since(Instant::now())?).ok()?;
        if poll(&mut [PollFd::new(&reader, PollFlags::IN)], Some(&left)) == Ok(1) {
            match reader.read(&mut buffer).ok()? {
                0 => return Some(bytes),
                count => bytes.extend(&buffer[..count]),
            }
        }
    }
}
