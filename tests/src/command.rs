//! Running commands and asserting on what they did. All of it goes to the log that a failed test shows.

use std::io::{self, Read, Write};
use std::process::{Child, ChildStdin, Command, ExitStatus, Stdio};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};

/// How much of each output stream is copied to the log.
const LOGGED_BYTES: usize = 16 << 10;

pub trait Run {
    /// Starts the command, with a pipe as its standard input.
    fn start(&mut self) -> Running;

    /// Runs the command to its end, with no input.
    fn run(&mut self) -> Outcome {
        self.start().wait()
    }
}

impl Run for Command {
    fn start(&mut self) -> Running {
        let words: Vec<_> = self.get_args().map(|word| word.to_string_lossy()).collect();
        // What comes before `--` only enters a host.
        match words.iter().position(|word| word == "--") {
            Some(end) if self.get_program() == crate::host::NSENTER => {
                eprintln!("$ {}", words[end + 1..].join(" "))
            }
            _ => eprintln!("$ {} {}", self.get_program().display(), words.join(" ")),
        }
        let started = Instant::now();
        let spawned = self.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let mut child = spawned.unwrap_or_else(|error| panic!("cannot start {self:?}: {error}"));
        let stdout = Capture::of(child.stdout.take().expect("piped above"));
        let stderr = Capture::of(child.stderr.take().expect("piped above"));
        Running { child, stdout, stderr, started }
    }
}

struct Capture {
    bytes: Arc<Mutex<Vec<u8>>>,
    reader: JoinHandle<()>,
}

impl Capture {
    fn of(mut pipe: impl Read + Send + 'static) -> Capture {
        let bytes = Arc::new(Mutex::new(Vec::new()));
        let sink = Arc::clone(&bytes);
        let reader = thread::spawn(move || {
            let mut buffer = vec![0; 64 << 10];
            while let Ok(count @ 1..) = pipe.read(&mut buffer) {
                let mut sink = sink.lock().unwrap();
                let logged = count.min(LOGGED_BYTES.saturating_sub(sink.len()));
                io::stderr().write_all(&buffer[..logged]).expect("the log is writable");
                sink.extend_from_slice(&buffer[..count]);
            }
        });
        Capture { bytes, reader }
    }

    fn finish(self) -> String {
        self.reader.join().expect("the reader does not panic");
        String::from_utf8_lossy(&self.bytes.lock().unwrap()).into_owned()
    }
}

/// A command that has been started.
pub struct Running {
    child: Child,
    stdout: Capture,
    stderr: Capture,
    started: Instant,
}

impl Running {
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Its standard input, which is closed when this is dropped.
    pub fn stdin(&mut self) -> ChildStdin {
        self.child.stdin.take().expect("the input is taken once")
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).expect("the child has not been waited for");
    }

    /// Waits until its standard output holds `text` at least `count` times, and returns the output so far.
    #[track_caller]
    pub fn wait_for(&self, text: &str, count: usize) -> String {
        let so_far = || String::from_utf8_lossy(&self.stdout.bytes.lock().unwrap()).into_owned();
        eventually(&format!("the output to hold {text:?} {count} times"), || {
            let ended = self.stdout.reader.is_finished();
            let found = so_far().matches(text).count() >= count;
            assert!(found || !ended, "the output ended without {text:?}");
            found
        });
        so_far()
    }

    /// Closes its input, and waits for it to end and for its output to be closed.
    pub fn wait(mut self) -> Outcome {
        let status = self.child.wait().expect("the child can be waited for");
        let elapsed = self.started.elapsed();
        let (stdout, stderr) = (self.stdout.finish(), self.stderr.finish());
        if !status.success() {
            eprintln!("[{status}]");
        }
        Outcome { status, stdout, stderr, elapsed }
    }
}

/// What a command did. The assertions chain.
pub struct Outcome {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
    pub elapsed: Duration,
}

impl Outcome {
    #[track_caller]
    pub fn succeeds(self) -> Outcome {
        assert!(self.status.success(), "the command failed ({})", self.status);
        self
    }

    #[track_caller]
    pub fn fails(self) -> Outcome {
        assert!(!self.status.success(), "the command succeeded, and should have failed");
        self
    }

    /// Its standard output holds each of `texts`.
    #[track_caller]
    pub fn prints(self, texts: &[&str]) -> Outcome {
        for text in texts {
            assert!(self.stdout.contains(text), "standard output lacks {text:?}");
        }
        self
    }

    /// Its standard error holds each of `texts`.
    #[track_caller]
    pub fn says(self, texts: &[&str]) -> Outcome {
        for text in texts {
            assert!(self.stderr.contains(text), "standard error lacks {text:?}");
        }
        self
    }

    /// It is a self-checking program that passed: exit status 0, and `ok` as its last line.
    #[track_caller]
    pub fn ok(self) -> Outcome {
        let outcome = self.succeeds();
        assert_eq!(outcome.stdout.lines().last(), Some("ok"), "the last line of output");
        outcome
    }

    /// The lines of its standard output, sorted, as ranks print in any order.
    pub fn sorted_lines(&self) -> Vec<&str> {
        let mut lines: Vec<_> = self.stdout.lines().collect();
        lines.sort_unstable();
        lines
    }
}

/// Polls `condition` until it holds, and fails after 30 seconds.
#[track_caller]
pub fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(30);
    while !condition() {
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        thread::sleep(Duration::from_millis(10));
    }
}
