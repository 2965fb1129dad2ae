//! What a rank and its launcher share.
//!
//! They talk PMI-1.1 (Flux RFC 13) over a socket that the rank inherits. With our own launcher the rank opens
//! with a hello instead of `cmd=init`, and the daemon answers with its hello and a [`Welcome`].

mod layout;
pub mod lifeline;
mod line;
pub mod machine;

pub use layout::Layout;
pub use line::{Line, MAX_LINE};

/// Holds the socket's descriptor number, as `PMI_FD` does, and marks the launcher as ours. Every release
/// keeps this name, so that a library of any release can say hello.
pub const DAEMON_FD: &str = "LOCKSTEP_DAEMON_FD";

/// Holds what a rank that runs `mpiexec` to spawn a job has to tell that job's ranks.
pub const PARENT: &str = "LOCKSTEP_PARENT";

/// The most ranks that a job may have.
pub const MAX_RANKS: u32 = 1 << 24;

/// All that a rank needs to know about its job, in one line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Welcome {
    pub rank: u32,
    pub app_number: u32,
    pub layout: Layout,
    pub node_name: String,
    pub keys: Keys,
    /// An inherited pipe whose other end closes when the daemon dies.
    pub lifeline: i32,
    /// The launcher's [`PARENT`], or nothing.
    pub parent: String,
}

/// Random bytes that are drawn once for each job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Keys(pub [u8; 48]);

impl Keys {
    pub fn secret(&self) -> &[u8; 32] {
        self.0.first_chunk().expect("32 of 48 bytes")
    }

    /// Unlike the secret, this may appear in names that others can see.
    pub fn id(&self) -> [u8; 16] {
        *self.0.last_chunk().expect("16 of 48 bytes")
    }

    pub fn job_id(&self) -> String {
        hex::encode(self.id())
    }
}

impl Welcome {
    pub fn encode(&self) -> String {
        let Welcome { rank, app_number, layout, lifeline, .. } = self;
        let [node, keys, parent] =
            [self.node_name.as_bytes(), &self.keys.0, self.parent.as_bytes()].map(hex::encode);
        format!(
            "cmd=welcome rank={rank} appnum={app_number} layout={layout} node={node} keys={keys} lifeline={lifeline} \
             parent={parent}\n"
        )
    }

    pub fn decode(line: &Line) -> Option<Welcome> {
        let welcome = Welcome {
            rank: line.number("rank")?,
            app_number: line.number("appnum")?,
            layout: Layout::parse(line.get("layout")?)?,
            node_name: String::from_utf8(line.bytes("node")?).ok()?,
            keys: Keys(line.bytes("keys")?.try_into().ok()?),
            lifeline: line.number("lifeline")?,
            parent: String::from_utf8(line.bytes("parent")?).ok()?,
        };
        (welcome.rank < welcome.layout.size()).then_some(welcome)
    }
}

/// The status that a process exits with for `MPI_Abort`'s code. A failure never wraps round to success.
pub fn exit_status(code: i32) -> u8 {
    if code != 0 && code as u8 == 0 { 1 } else { code as u8 }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_damaged_welcome_is_refused_or_is_consistent() {
        let welcome = Welcome {
            rank: 4,
            app_number: 1,
            layout: Layout::new(&[0, 0, 1, 1, 2, 0]),
            node_name: "a b".into(),
            keys: Keys([7; 48]),
            lifeline: 5,
            parent: String::new(),
        };
        let decode = |bytes: &[u8]| Welcome::decode(&Line::parse(bytes)?);
        assert_eq!(decode(welcome.encode().as_bytes()), Some(welcome.clone()));

        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..30_000 {
            let mut bytes = welcome.encode().into_bytes();
            for _ in 0..random.usize(1..4) {
                let at = random.usize(..70);
                let noise = (0..random.usize(..3)).map(|_| random.choice(*b"0129 =,:/\n\xff").unwrap());
                bytes.splice(at..at + 1, noise.collect::<Vec<_>>());
            }
            if let Some(Welcome { rank, layout, .. }) = decode(&bytes) {
                assert!(layout.node_of(rank) < layout.node_count());
            }
        }
    }

    #[test]
    fn an_abort_code_of_256_is_still_a_failure() {
        assert_eq!([0, 3, 256, -1].map(exit_status), [0, 3, 1, 255]);
    }
}
