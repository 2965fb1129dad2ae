//! The daemon's side of its ranks' connections: a hello, and then PMI-1.1.

use std::{collections::HashMap, mem};

use lockstep_identity::Hello;
use lockstep_pmi::{Line, Welcome};

use super::{
    library,
    rank::{Phase, Rank},
};
use crate::message::{Failure, FailureKind, Up};

/// The longest request. An abort with its message is the only long one.
const MAX_REQUEST: usize = 64 << 10;

pub struct Server {
    /// Its path is that of the library that ranks should load.
    ours: Hello,
    encoded_hello: Vec<u8>,
    /// All but the fields of a single rank.
    welcome: Welcome,
    rank_count: usize,
    in_fence: usize,
    /// What ranks here have put since the last fence, and what all had put before it.
    fresh: Vec<(String, String)>,
    store: HashMap<String, String>,
}

impl Server {
    pub fn new(ours: Hello, welcome: Welcome, rank_count: usize) -> Server {
        let encoded_hello = ours.encode();
        Server {
            ours,
            encoded_hello,
            welcome,
            rank_count,
            in_fence: 0,
            fresh: Vec::new(),
            store: HashMap::new(),
        }
    }

    /// Answers every whole request that has been read from `rank`.
    pub fn serve(&mut self, rank: &mut Rank, up: &mut Vec<Up>) {
        while !rank.requests.bytes.is_empty() {
            let served = match rank.phase {
                Phase::Doomed => return rank.requests.bytes.clear(),
                // A script may run one MPI program after another.
                Phase::Started | Phase::Finalized => self.greet(rank),
                Phase::Joined | Phase::InFence => self.answer(rank, up),
            };
            match served {
                Ok(0) => return,
                Ok(size) => drop(rank.requests.bytes.drain(..size)),
                Err(failure) => {
                    rank.phase = Phase::Doomed;
                    up.push(Up::Failed(failure));
                }
            }
        }
    }

    pub fn release(&mut self, pairs: &[(String, String)], ranks: &mut [Rank]) {
        self.store.extend(pairs.iter().cloned());
        self.in_fence = 0;
        for rank in ranks.iter_mut().filter(|rank| rank.phase == Phase::InFence) {
            rank.phase = Phase::Joined;
            rank.replies.send(b"cmd=barrier_out\n");
        }
    }

    fn who(&self, rank: &Rank) -> String {
        format!("rank {} on {}", rank.number, self.welcome.node_name)
    }

    /// Gives the number of bytes used, as does `answer`.
    fn greet(&self, rank: &mut Rank) -> Result<usize, Failure> {
        let size = match Hello::decode(&rank.requests.bytes) {
            _ if rank.requests.bytes.starts_with(&self.encoded_hello) => self.encoded_hello.len(),
            Ok(None) => return Ok(0),
            Ok(Some((theirs, size))) if theirs.identity.agrees_with(&self.ours.identity) => size,
            Ok(Some((theirs, _))) => return Err(library::other_build(&self.who(rank), theirs, &self.ours)),
            Err(_) => return Err(library::other_mpi(&self.who(rank), rank.process, &self.ours)),
        };
        let lifeline = rank.lifeline.as_ref().map_or(-1, |(_, number)| *number);
        let welcome =
            Welcome { rank: rank.number, app_number: rank.app_number, lifeline, ..self.welcome.clone() };
        rank.replies.send(&[&self.encoded_hello, welcome.encode().as_bytes()].concat());
        rank.phase = Phase::Joined;
        Ok(size)
    }

    fn answer(&mut self, rank: &mut Rank, up: &mut Vec<Up>) -> Result<usize, Failure> {
        let bytes = &rank.requests.bytes;
        let broken = |what| Failure::fatal(1, format!("{} {what}", self.who(rank)));
        if Hello::decode(bytes).is_ok() {
            return Err(broken("started a second MPI program before the first had called MPI_Finalize"));
        }
        let Some(end) = bytes.iter().take(MAX_REQUEST).position(|&byte| byte == b'\n') else {
            return if bytes.len() < MAX_REQUEST {
                Ok(0)
            } else {
                Err(broken("sent too long a PMI request"))
            };
        };
        let invalid = || broken("sent a request that is not valid PMI-1.1 here");
        let line = Line::parse(&bytes[..end]).ok_or_else(invalid)?;
        let reply = match (line.command(), line.get("key"), line.get("value"), rank.phase) {
            ("abort", ..) => {
                let message = String::from_utf8_lossy(&line.bytes("message").unwrap_or_default()).into();
                return Err(Failure {
                    kind: FailureKind::Abort,
                    status: line.number("exitcode").unwrap_or(1),
                    message,
                });
            }
            ("put", Some(key), Some(value), Phase::Joined) => {
                self.fresh.push((key.into(), value.into()));
                "cmd=put_result rc=0\n".into()
            }
            ("get", Some(key), _, Phase::Joined) => match self.store.get(key) {
                Some(value) => format!("cmd=get_result rc=0 value={value}\n"),
                None => "cmd=get_result rc=-1\n".into(),
            },
            ("barrier_in", _, _, Phase::Joined) => {
                rank.phase = Phase::InFence;
                self.in_fence += 1;
                up.extend((self.in_fence == 1).then_some(Up::Waiting));
                up.extend(
                    (self.in_fence == self.rank_count).then(|| Up::Arrived(mem::take(&mut self.fresh))),
                );
                String::new()
            }
            ("finalize", _, _, Phase::Joined) => {
                rank.phase = Phase::Finalized;
                "cmd=finalize_ack\n".into()
            }
            _ => return Err(invalid()),
        };
        rank.replies.send(reply.as_bytes());
        Ok(end + 1)
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::net::UnixStream;

    use lockstep_pmi::{Keys, Layout};

    use super::*;
    use crate::channel::{Sink, Source};

    /// The messages that a lone rank's bytes cause, when they arrive in pieces of the given size.
    fn serve(bytes: &[u8], piece: usize) -> Vec<Up> {
        let (layout, keys) = (Layout::new(&[0]), Keys([0; _]));
        let welcome = Welcome {
            rank: 0,
            app_number: 0,
            layout,
            node_name: "n".into(),
            keys,
            lifeline: 0,
            parent: String::new(),
        };
        let mut server = Server::new(Hello::own("/lib"), welcome, 1);
        let (one, two) = UnixStream::pair().unwrap();
        let mut rank = Rank {
            number: 0,
            app_number: 0,
            process: None,
            phase: Phase::Started,
            requests: Source::new(one),
            replies: Sink::new(two),
            streams: Vec::new(),
            lifeline: None,
        };
        let mut up = Vec::new();
        for piece in bytes.chunks(piece) {
            rank.requests.bytes.extend(piece);
            server.serve(&mut rank, &mut up);
        }
        up
    }

    fn conversation() -> Vec<u8> {
        [&Hello::own("/other").encode(), &b"cmd=put key=k value=v\ncmd=get key=k\ncmd=barrier_in\n"[..]]
            .concat()
    }

    #[test]
    fn a_fence_carries_what_was_put() {
        assert_eq!(serve(&conversation(), 1), [Up::Waiting, Up::Arrived(vec![("k".into(), "v".into())])]);
    }

    #[test]
    fn an_endless_request_is_refused() {
        let bytes = [Hello::own("/lib").encode(), vec![b'x'; MAX_REQUEST]].concat();
        assert!(matches!(&serve(&bytes, 4096)[..], [Up::Failed(it)] if it.message.contains("too long")));
    }

    #[test]
    fn damaged_requests_give_at_most_one_failure_however_they_are_cut() {
        let mut random = fastrand::Rng::with_seed(6);
        for _ in 0..1500 {
            let mut bytes = conversation();
            for _ in 0..random.usize(1..3) {
                let at = bytes.len() - random.usize(1..60);
                bytes[at] = random.choice(*b"\n =c\xff\0").unwrap();
            }
            let whole = serve(&bytes, usize::MAX);
            assert_eq!(serve(&bytes, random.usize(20..90)), whole);
            assert!(whole.iter().filter(|message| matches!(message, Up::Failed(_))).count() <= 1);
        }
    }
}
