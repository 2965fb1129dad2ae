//! What passes between a daemon and its parent once their hellos agree. Both are then of one release, so this
//! format is free to change.

use std::{ffi::OsString, time::Duration};

use anyhow::{Result, bail, ensure};
use lockstep_identity::Hello;
use lockstep_topology::Policy;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::remote::{Missing, Search, Ssh};

/// The largest message, packed or unpacked. It holds the addresses of a million ranks.
pub const MAX_MESSAGE: usize = 512 << 20;
/// Set in a frame's length if the message is deflated.
const DEFLATED: u32 = 1 << 31;

/// A host's place in the launcher's list.
pub type HostId = u32;
pub type Variables = Vec<(OsString, OsString)>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Down {
    /// You are `own`. Start daemons on `others`.
    Expand {
        own: Target,
        others: Vec<Target>,
        spread: Spread,
    },
    Start(Box<Plan>),
    /// Every rank is in the fence, and this is what they put.
    Release(Vec<(String, String)>),
    /// Empty at the end of the input.
    Input {
        host: HostId,
        #[serde(with = "serde_bytes")]
        bytes: Vec<u8>,
    },
    Signal(i32),
    /// Send the ranks this signal, and kill them when the grace is over.
    Stop {
        signal: i32,
        grace: Duration,
    },
    /// This many bytes of output have been passed on, so as many more may come.
    Credit(usize),
    Alive,
    Exit,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Up {
    Answer(HostId, Answer),
    /// One of a node's ranks is in the fence.
    Waiting,
    /// All of a node's ranks are.
    Arrived(Vec<(String, String)>),
    /// A rank has ended, and so will enter no more fences. It comes once for each node.
    Left(String),
    Failed(Failure),
    /// Only the first note on each topic is shown.
    Note {
        topic: String,
        text: String,
    },
    /// The rank that reads the input is ready for more.
    WantsInput,
    /// Empty at the end of the stream.
    Output {
        rank: u32,
        stream: Stream,
        #[serde(with = "serde_bytes")]
        bytes: Vec<u8>,
    },
    /// Nothing of the job runs on these hosts any more, and all their output has been sent.
    Finished(Vec<HostId>),
    Alive,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Target {
    pub id: HostId,
    pub name: String,
    pub prefix: Option<OsString>,
}

/// How to start daemons.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Spread {
    pub ssh: Ssh,
    pub search: Search,
    pub width: usize,
    pub timeout: Duration,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Answer {
    Ready {
        hello: Box<Hello>,
        machine: String,
    },
    Differs(Box<Hello>),
    Missing(Missing),
    /// In the words of ssh or the shell.
    Unreachable(String),
    /// So many hosts have failed that this one was not tried.
    Skipped,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub programs: Vec<Program>,
    pub layout: String,
    /// The host that runs each node's ranks. A second name for a node runs none.
    pub host_of_node: Vec<HostId>,
    #[serde(with = "serde_bytes")]
    pub keys: [u8; 48],
    /// The launcher's variables, for hosts that did not inherit them.
    pub environment: Variables,
    pub binding: Policy,
    pub report_bindings: bool,
    pub preload: bool,
    pub input_rank: Option<u32>,
    /// For the ranks of a spawned job.
    pub parent: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Program {
    pub command: Vec<OsString>,
    /// One more than its last rank.
    pub end: u32,
    pub folder: OsString,
    /// Whether the user named the folder.
    pub folder_required: bool,
    pub variables: Variables,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stream {
    Out,
    Err,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    pub kind: FailureKind,
    pub status: u8,
    /// Shown as it is.
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FailureKind {
    Fatal,
    /// A rank asked to end the job, perhaps because it lost a peer whose death we have yet to hear of.
    Abort,
    /// A rank failed after `MPI_Finalize`. The others may finish.
    Late,
}

impl Failure {
    pub fn fatal(status: u8, message: impl std::fmt::Display) -> Failure {
        Failure { kind: FailureKind::Fatal, status, message: format!("error: {message:#}") }
    }
}

impl Up {
    /// What a message counts against its sender's credit. Those that count wait their turn; others go ahead.
    pub fn weight(&self) -> usize {
        match self {
            Up::Output { bytes, .. } => 32 + bytes.len(),
            Up::Finished(_) => 32,
            _ => 0,
        }
    }
}

impl Down {
    pub fn frame(&self) -> Vec<u8> {
        frame(self, matches!(self, Down::Expand { .. } | Down::Start(_) | Down::Release(_)))
    }
}

/// A length, and the message. Launch messages go to every host and are repetitive, so they are worth deflating.
pub fn frame(message: &impl Serialize, launch: bool) -> Vec<u8> {
    let body = postcard::to_allocvec(message).expect("a message is plain data");
    let (flag, body) = match launch && body.len() >= 256 {
        #[cfg(feature = "compression")]
        true => (DEFLATED, miniz_oxide::deflate::compress_to_vec(&body, 1)),
        _ => (0, body),
    };
    [&(body.len().min(MAX_MESSAGE + 1) as u32 | flag).to_le_bytes(), &body[..]].concat()
}

/// The message at the start of `bytes` and the size of its frame, or `None` if more bytes are needed.
pub fn unframe<T: DeserializeOwned>(bytes: &[u8]) -> Result<Option<(T, usize)>> {
    let Some((header, rest)) = bytes.split_first_chunk() else { return Ok(None) };
    let header = u32::from_le_bytes(*header);
    let size = (header & !DEFLATED) as usize;
    ensure!(size <= MAX_MESSAGE, "a control message is larger than the limit of {} MiB", MAX_MESSAGE >> 20);
    let Some(body) = rest.get(..size) else { return Ok(None) };
    let message = match header & DEFLATED {
        0 => postcard::from_bytes(body).ok(),
        #[cfg(feature = "compression")]
        DEFLATED => miniz_oxide::inflate::decompress_to_vec_with_limit(body, MAX_MESSAGE)
            .ok()
            .and_then(|body| postcard::from_bytes(&body).ok()),
        _ => None,
    };
    let Some(message) = message else { bail!("a control message is damaged") };
    Ok(Some((message, 4 + size)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn release() -> Down {
        Down::Release((0..40).map(|rank| (format!("address-{rank}"), "0a4d0001".repeat(4))).collect())
    }

    #[test]
    fn launch_messages_shrink_only_with_the_feature() {
        let (packed, plain) = (release().frame(), frame(&release(), false));
        assert_eq!(packed.len() < plain.len() / 2, cfg!(feature = "compression"));
        assert_eq!(unframe(&packed).unwrap(), Some((release(), packed.len())));
        assert!((0..packed.len()).all(|cut| unframe::<Down>(&packed[..cut]).unwrap().is_none()));
        assert!(unframe::<Down>(&[0xff, 0xff, 0xff, 0x7f]).unwrap_err().to_string().contains("limit"));
    }

    #[test]
    fn a_damaged_frame_is_refused_or_reads_back_the_same() {
        let answer = Up::Answer(3, Answer::Differs(Hello::own("/opt").into()));
        let samples =
            [release().frame(), frame(&answer, false), Down::Input { host: 1, bytes: vec![1; 9] }.frame()];
        let mut random = fastrand::Rng::with_seed(5);
        for round in 0..15_000 {
            let mut bytes = samples[round % 3].clone();
            for _ in 0..random.usize(1..4) {
                let at = random.usize(..bytes.len().min(60));
                bytes[at] = random.u8(..);
            }
            if let Ok(Some((message, _))) = unframe::<Down>(&bytes) {
                assert_eq!(unframe::<Down>(&message.frame()).unwrap().unwrap().0, message);
            }
            if let Ok(Some((message, _))) = unframe::<Up>(&bytes) {
                assert_eq!(unframe::<Up>(&frame(&message, false)).unwrap().unwrap().0, message);
            }
        }
    }
}
