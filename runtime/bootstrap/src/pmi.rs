//! The PMI-1.1 client, for our launcher, Hydra, Flux and `srun --mpi=pmi2`.

use std::{
    io::{self, BufRead, BufReader, Read},
    os::unix::net::UnixStream,
    sync::{Mutex, MutexGuard},
    thread,
    time::Duration,
};

use lockstep_identity::{Hello, hello};
use lockstep_pmi::{Line, MAX_LINE, Welcome};
use rustix::net::{SendFlags, send};

use crate::{
    Error, Result,
    guard::Guard,
    process,
    store::{self, Store},
};

/// How long a rank that has ended the job waits to be killed. Were it to exit at once, its peers might report
/// losing it before the launcher has heard the real cause.
const LAST_WAIT: Duration = Duration::from_secs(10);
const MAX_ABORT_MESSAGE: usize = 16 << 10;

pub struct Pmi {
    socket: UnixStream,
    /// Held from a request until its reply.
    replies: Mutex<BufReader<UnixStream>>,
    /// The name of another launcher's store. Ours has only one.
    foreign_store: Option<String>,
    guard: Option<Guard>,
}

impl Pmi {
    pub fn over(descriptor: i32) -> Result<Pmi> {
        let socket = process::take_socket(descriptor).ok_or_else(|| {
            Error(format!(
                "the launcher's connection, descriptor {descriptor}, did not reach this process\n\
                 help: a wrapper must leave inherited descriptors open; to run this program as a job of its own \
                 from inside a rank, start it with `mpiexec -n 1`"
            ))
        })?;
        let replies = Mutex::new(BufReader::with_capacity(2048, socket.try_clone().map_err(lost)?));
        Ok(Pmi { socket, replies, foreign_store: None, guard: None })
    }

    pub fn greet_ours(self) -> Result<(Pmi, Welcome)> {
        let ours = Hello::own(process::own_path());
        let mut replies = self.replies();
        // The daemon answers only if it agrees. If not, it explains that once for the job, and ends us.
        self.send(&ours.encode())?;
        let mut bytes = vec![0; hello::HEADER_SIZE];
        replies.read_exact(&mut bytes).map_err(lost)?;
        let damaged = |error| Error(format!("cannot greet the launcher: {error}"));
        let size = Hello::body_size(bytes.first_chunk().expect("read above")).map_err(damaged)?;
        replies.by_ref().take(size as u64).read_to_end(&mut bytes).map_err(lost)?;
        if !Hello::decode(&bytes)
            .map_err(damaged)?
            .is_some_and(|(it, _)| it.identity.agrees_with(&ours.identity))
        {
            return Err(Error(format!("the launcher is not of the same build as {}", ours.path)));
        }
        let line = read_line(&mut replies)?;
        let welcome = Welcome::decode(&line).ok_or_else(|| unexpected("hello", &line))?;
        drop(replies);
        Ok((self, welcome))
    }

    /// Also returns the application's number.
    pub fn greet_foreign(mut self) -> Result<(Pmi, u32)> {
        self.require("init pmi_version=1 pmi_subversion=1", "response_to_init")?;
        // Slurm answers -1.
        let app_number = self.require("get_appnum", "appnum")?.number("appnum").unwrap_or(0);
        let reply = self.require("get_my_kvsname", "my_kvsname")?;
        self.foreign_store =
            Some(reply.get("kvsname").ok_or_else(|| unexpected("get_my_kvsname", &reply))?.into());
        // Slurm names its store after the step.
        if std::env::var("SLURM_JOB_ID").is_ok_and(|job| self.store_name().starts_with(&format!("{job}."))) {
            self.guard = self.socket.try_clone().and_then(Guard::start).ok();
        }
        Ok((self, app_number))
    }

    fn replies(&self) -> MutexGuard<'_, BufReader<UnixStream>> {
        self.replies.lock().expect("no holder panics")
    }

    fn store_name(&self) -> &str {
        self.foreign_store.as_deref().unwrap_or("job")
    }

    fn send(&self, mut bytes: &[u8]) -> Result<()> {
        while !bytes.is_empty() {
            let sent = rustix::io::retry_on_intr(|| send(&self.socket, bytes, SendFlags::NOSIGNAL));
            bytes = &bytes[sent.map_err(|error| lost(error.into()))?..];
        }
        Ok(())
    }

    fn ask(&self, request: &str, answer: &str) -> Result<Line> {
        let mut replies = self.replies();
        self.send(format!("cmd={request}\n").as_bytes())?;
        let reply = read_line(&mut replies)?;
        if reply.command() == answer { Ok(reply) } else { Err(unexpected(request, &reply)) }
    }

    fn require(&self, request: &str, answer: &str) -> Result<Line> {
        let reply = self.ask(request, answer)?;
        if reply.succeeded() { Ok(reply) } else { Err(unexpected(request, &reply)) }
    }
}

impl Store for Pmi {
    fn put(&self, key: &str, value: &str) -> Result<()> {
        self.require(&format!("put kvsname={} key={key} value={value}", self.store_name()), "put_result")
            .map(drop)
    }

    fn fence(&self) -> Result<()> {
        self.require("barrier_in", "barrier_out").map(drop)
    }

    fn get(&self, _rank: u32, key: &str) -> Result<Option<String>> {
        let reply = self.ask(&format!("get kvsname={} key={key}", self.store_name()), "get_result")?;
        Ok(reply.get("value").filter(|_| reply.succeeded()).map(String::from))
    }

    fn abort(&self, status: u8, message: &str) {
        let mut request = format!("cmd=abort exitcode={status}");
        if self.foreign_store.is_some() {
            store::show(message);
            process::wait_until_stderr_is_read();
        } else {
            request += " message=";
            request += &hex::encode(&message[..message.floor_char_boundary(MAX_ABORT_MESSAGE)]);
        }
        match self.send(format!("{request}\n").as_bytes()) {
            Ok(()) => thread::sleep(LAST_WAIT),
            Err(_) if self.foreign_store.is_none() => store::show(message),
            Err(_) => {}
        }
    }

    fn finalize(&self) -> Result<()> {
        self.guard.iter().for_each(Guard::dismiss);
        self.require("finalize", "finalize_ack").map(drop)
    }
}

fn read_line(replies: &mut BufReader<UnixStream>) -> Result<Line> {
    let mut bytes = Vec::new();
    replies.take(MAX_LINE as u64).read_until(b'\n', &mut bytes).map_err(lost)?;
    match Line::parse(&bytes) {
        Some(line) if bytes.ends_with(b"\n") => Ok(line),
        _ if bytes.is_empty() => Err(lost(io::ErrorKind::UnexpectedEof.into())),
        _ => Err(Error("the launcher's reply is not PMI-1.1".into())),
    }
}

fn lost(error: io::Error) -> Error {
    Error(format!("lost the connection to the launcher: {error}"))
}

/// Names only the command: the rest of a request may hold the job's secret.
fn unexpected(request: &str, reply: &Line) -> Error {
    let command = request.split(' ').next().unwrap_or_default();
    let (answer, code, why) =
        (reply.command(), reply.get("rc").unwrap_or("0"), reply.get("msg").unwrap_or(""));
    Error(format!("the launcher answered `{command}` with `{answer} rc={code} {why}`"))
}
