//! What two ranks say before a connection is theirs. It has no socket and no clock.
//!
//! ```text
//! dialler  -> acceptor   hello, greeting (from, to, nonce)
//! acceptor -> dialler    hello, greeting, proof
//! dialler  -> acceptor   proof
//! higher   -> lower      READY
//! lower    -> higher     KEEP, on the first connection of the pair that is ready; it closes the others
//! ```
//!
//! A proof is an HMAC, under the pair's secret, of the speaker's role and both greetings. As the lower rank
//! alone decides, both ends keep the same connection however many were opened, in whichever direction.

use hmac::{Hmac, KeyInit, Mac};
use lockstep_identity::{Hello, hello, refusal};
use sha2::Sha256;
use zerocopy::{FromBytes, IntoBytes};

use crate::credentials::{Credentials, Name};

const READY: u8 = b'R';
pub const KEEP: u8 = b'K';

pub type Nonce = [u8; 16];
const GREETING_SIZE: usize = size_of::<[Name; 2]>() + size_of::<Nonce>();
const PROOF_SIZE: usize = 32;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Dialler = 1,
    Acceptor = 2,
}

/// What is awaited.
#[derive(Clone, Copy)]
enum Stage {
    HelloHeader,
    HelloBody(usize),
    Greeting,
    Proof,
    Verdict,
}

/// The handshake is over, but for the lower rank's [`KEEP`] if that is this one.
#[derive(Debug, PartialEq, Eq)]
pub struct Finished {
    pub peer: u32,
}

pub struct Handshake {
    role: Role,
    stage: Stage,
    nonce: Nonce,
    /// To an acceptor, only a claim until the proof has come.
    peer: u32,
    /// The dialler's greeting, then the acceptor's.
    greetings: Vec<u8>,
    input: Vec<u8>,
    /// What must be sent next.
    pub output: Vec<u8>,
}

impl Handshake {
    pub fn accept(nonce: Nonce) -> Handshake {
        let (greetings, input, output) = Default::default();
        Handshake {
            role: Role::Acceptor,
            stage: Stage::HelloHeader,
            nonce,
            peer: 0,
            greetings,
            input,
            output,
        }
    }

    pub fn dial(own: &Credentials, peer: u32, nonce: Nonce) -> Handshake {
        let output = own.encoded_hello.clone();
        let mut handshake = Handshake { role: Role::Dialler, peer, output, ..Handshake::accept(nonce) };
        handshake.greet(own);
        handshake
    }

    /// The peer, once it has proved the secret.
    pub fn proven(&self) -> Option<u32> {
        matches!(self.stage, Stage::Verdict).then_some(self.peer)
    }

    /// The most bytes that [`Handshake::receive`] may be given: reading more could take some of the payload.
    pub fn wanted(&self) -> usize {
        let size = match self.stage {
            Stage::HelloHeader => hello::HEADER_SIZE,
            Stage::HelloBody(size) => hello::HEADER_SIZE + size,
            Stage::Greeting => GREETING_SIZE,
            Stage::Proof => PROOF_SIZE,
            Stage::Verdict => 1,
        };
        size - self.input.len()
    }

    /// An error says what is wrong with the other end.
    pub fn receive(&mut self, own: &Credentials, bytes: &[u8]) -> Result<Option<Finished>, String> {
        self.input.extend_from_slice(bytes);
        while self.wanted() == 0 {
            let message = std::mem::take(&mut self.input);
            self.stage = match self.stage {
                Stage::HelloHeader => {
                    let header = message.first_chunk().expect("all of it has come");
                    let size = Hello::body_size(header).map_err(|error| error.to_string())?;
                    self.input = message;
                    Stage::HelloBody(size)
                }
                Stage::HelloBody(_) => self.on_hello(own, &message)?,
                Stage::Greeting => self.on_greeting(own, &message)?,
                Stage::Proof => self.on_proof(own, &message)?,
                Stage::Verdict if message == [if own.decides_for(self.peer) { READY } else { KEEP }] => {
                    return Ok(Some(Finished { peer: self.peer }));
                }
                Stage::Verdict => return Err("the peer broke off the handshake".into()),
            };
        }
        Ok(None)
    }

    fn on_hello(&mut self, own: &Credentials, message: &[u8]) -> Result<Stage, String> {
        let decoded = Hello::decode(message).map_err(|error| error.to_string())?;
        let (theirs, _) = decoded.expect("all of it has come");
        if self.role == Role::Acceptor {
            self.output.extend(&own.encoded_hello);
        }
        if !theirs.identity.agrees_with(&own.hello.identity) {
            let table = refusal::table(&[("that job".into(), theirs)], ("this job", &own.hello));
            return Err(format!("a job with a different Lockstep build answers\n{table}"));
        }
        Ok(Stage::Greeting)
    }

    fn on_greeting(&mut self, own: &Credentials, message: &[u8]) -> Result<Stage, String> {
        let ([from, to], _) = <[Name; 2]>::read_from_prefix(message).expect("all of it has come");
        let is_expected = |peer: &u32| to == own.name && (self.role == Role::Acceptor || *peer == self.peer);
        self.peer = own.peer_named(from).filter(is_expected).ok_or("another rank answers")?;
        self.greetings.extend(message);
        if self.role == Role::Acceptor {
            self.greet(own);
            self.prove(own);
        }
        Ok(Stage::Proof)
    }

    fn on_proof(&mut self, own: &Credentials, message: &[u8]) -> Result<Stage, String> {
        let speaker = if self.role == Role::Dialler { Role::Acceptor } else { Role::Dialler };
        self.proof(own, speaker).verify_slice(message).map_err(|_| "a rank of another job answers")?;
        if self.role == Role::Dialler {
            self.prove(own);
        }
        if !own.decides_for(self.peer) {
            self.output.push(READY);
        }
        Ok(Stage::Verdict)
    }

    fn greet(&mut self, own: &Credentials) {
        let greeting = [[own.name, own.name_of(self.peer)].as_bytes(), &self.nonce].concat();
        self.output.extend(&greeting);
        self.greetings.extend(greeting);
    }

    fn prove(&mut self, own: &Credentials) {
        self.output.extend(self.proof(own, self.role).finalize().into_bytes());
    }

    fn proof(&self, own: &Credentials, speaker: Role) -> Hmac<Sha256> {
        let key =
            Hmac::<Sha256>::new_from_slice(own.secret_with(self.peer)).expect("HMAC takes a key of any size");
        key.chain_update(b"wireup").chain_update([speaker as u8]).chain_update(&self.greetings)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn credentials(rank: u32, secret: u8) -> Credentials {
        Credentials::new(Name { rank, ..Name::default() }, 8, [secret; 32], Hello::own(""))
    }

    /// Runs both ends, in pieces of random size. `tamper` sees each byte, with its end and its position.
    fn converse(
        ends: [&Credentials; 2],
        dialled: u32,
        random: &mut fastrand::Rng,
        mut tamper: impl FnMut(usize, usize, &mut u8),
    ) -> Result<[u32; 2], String> {
        let mut sides = [Handshake::dial(ends[0], dialled, [1; 16]), Handshake::accept([2; 16])];
        let (mut peers, mut sent) = ([None; 2], [0; 2]);
        while sides.iter().any(|side| !side.output.is_empty()) {
            let from = random.usize(..2);
            let to = 1 - from;
            let count = random.usize(1..40).min(sides[to].wanted()).min(sides[from].output.len());
            let mut bytes: Vec<u8> = sides[from].output.drain(..count).collect();
            for byte in &mut bytes {
                tamper(from, sent[from], byte);
                sent[from] += 1;
            }
            if let Some(Finished { peer }) = sides[to].receive(ends[to], &bytes)? {
                peers[to] = Some(peer);
                if ends[to].decides_for(peer) {
                    sides[to].output.push(KEEP);
                }
            }
        }
        peers[0].zip(peers[1]).map(Into::into).ok_or("stalled".into())
    }

    #[test]
    fn ranks_of_one_job_learn_each_other_however_the_bytes_are_cut() {
        let mut random = fastrand::Rng::with_seed(1);
        for (dialler, acceptor) in [(2, 5), (5, 2)].repeat(50) {
            let ends = [&credentials(dialler, 0), &credentials(acceptor, 0)];
            assert_eq!(converse(ends, acceptor, &mut random, |_, _, _| {}), Ok([acceptor, dialler]));
        }
    }

    #[test]
    fn another_secret_rank_or_release_is_refused() {
        let own = credentials(0, 0);
        let refusal = |other: Credentials| {
            converse([&own, &other], 1, &mut fastrand::Rng::with_seed(2), |_, _, _| {}).unwrap_err()
        };
        assert_eq!(refusal(credentials(1, 9)), "a rank of another job answers");
        assert_eq!(refusal(credentials(2, 0)), "another rank answers");
        let mut hello = Hello::own("");
        hello.identity.release.0[0] ^= 1;
        assert!(
            refusal(Credentials::new(Name { rank: 1, ..Name::default() }, 8, [0; 32], hello))
                .contains("release")
        );
    }

    #[test]
    fn a_rank_of_another_job_is_refused_until_it_has_been_admitted() {
        let mut host = credentials(3, 0);
        let mut guest = Credentials::new(Name { job: [1; 16], rank: 3 }, 4, [1; 32], Hello::own(""));
        guest.admit(4, host.name, [9; 32]);
        let random = &mut fastrand::Rng::with_seed(5);
        assert!(converse([&guest, &host], 4, random, |_, _, _| {}).is_err());
        host.admit(8, guest.name, [9; 32]);
        assert_eq!(converse([&guest, &host], 4, random, |_, _, _| {}), Ok([4, 8]));
    }

    #[test]
    fn changing_any_byte_after_the_hello_is_noticed() {
        let mut random = fastrand::Rng::with_seed(3);
        let ends = [&credentials(0, 0), &credentials(1, 0)];
        for end in 0..2 {
            for offset in 0..=GREETING_SIZE + PROOF_SIZE {
                let (place, flip) = ((end, ends[end].encoded_hello.len() + offset), random.u8(1..));
                let tamper =
                    |from, position, byte: &mut u8| *byte ^= flip * u8::from((from, position) == place);
                assert!(converse(ends, 1, &mut random, tamper).is_err(), "{place:?}");
            }
        }
    }
}
