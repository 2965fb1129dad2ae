//! Joining two groups into an intercommunicator, and merging them again.

use std::rc::Rc;

use lockstep_collectives::Network;
use lockstep_datatype::Memory;
use lockstep_engine::Envelope;
use zerocopy::IntoBytes;

use super::Comm;
use crate::base::*;
use crate::errhandler::Errhandler;
use crate::group::Group;
use crate::info::{self, Info};
use crate::{ensure, p2p};

/// How one leader reaches the other.
struct Bridge {
    group: Rc<Group>,
    envelope: Envelope,
    leader: usize,
}

impl Bridge {
    fn swap<T: Plain>(&self, ours: &[T]) -> Vec<T> {
        let overflow = Overflow::default();
        process().block_on(Channel::new(&self.group, self.envelope, &overflow).swap(self.leader, ours))
    }
}

impl Comm {
    fn facing(&self, context: Context, theirs: Vec<u32>) -> Result<Rc<Self>> {
        ensure!(!theirs.iter().any(|&peer| self.local.has(peer)), Comm, "the two groups share a process");
        Ok(self.child(context, Rc::clone(&self.local), Some(self.local.derive(theirs)?)))
    }

    /// Collective: the list that the leader gets, or its error.
    fn relay<T: Plain>(&self, leader: usize, get: impl FnOnce() -> Result<Vec<u8>>) -> Result<Vec<T>> {
        let sent = match (self.rank == leader).then(get).unwrap_or(Ok(Vec::new())) {
            Ok(bytes) => [bytes, vec![Class::Success as u8]].concat(),
            Err(Error(details)) => {
                let class = if let Code::Class(class) = details.code { class } else { Class::Other };
                [details.message.into_bytes(), vec![class as u8]].concat()
            }
        };
        let mut bytes = self.collectively(async |call| call.local().broadcast_list(leader, sent).await);
        match Class::ALL[usize::from(bytes.pop().expect("the class comes last"))] {
            Class::Success => Ok(unpack(bytes.into())),
            class => Err(Error::new(class, format_args!("{}", String::from_utf8_lossy(&bytes)))),
        }
    }

    /// Collective: an intercommunicator with a group that may hold processes of jobs unknown to this one.
    /// With `swap`, the leader trades bytes with the other group's.
    pub(crate) fn meet(&self, leader: usize, swap: &dyn Fn(&[u8]) -> Result<Vec<u8>>) -> Result<Rc<Self>> {
        let ours = self.share(process().introduction());
        let theirs = self.relay(leader, || swap(ours.as_bytes()))?;
        let theirs = Vec::from_iter(theirs.into_iter().map(|other| process().admit(other)));
        // Nobody may dial before all, on both sides, have admitted it.
        crate::collective::synchronize(self);
        let proposals: Vec<Context> = self.relay(leader, || {
            let ours = Context::propose();
            Ok([ours.as_bytes(), &swap(ours.as_bytes())?].concat())
        })?;
        let comm = self.facing(proposals.into_iter().min().expect("each leader proposes"), theirs)?;

        // With a connection to the other side, each process notices if that job dies.
        comm.collectively(async |call| {
            let (channel, ours, theirs) = (call.remote(), comm.local.size(), comm.remote.size());
            let sent = channel.send(comm.rank % theirs, Memory::default());
            for rank in (comm.rank..theirs).step_by(ours) {
                channel.receive(rank, Memory::default()).await;
            }
            sent.await;
        });
        Ok(comm)
    }
}

/// `bridge` is given by the leader alone.
fn join(local: &Comm, leader: usize, bridge: Option<Bridge>) -> Result<Rc<Comm>> {
    let (mut context, mut theirs) = (Context::propose(), Vec::new());
    if let Some(bridge) = &bridge {
        // Peer numbers mean the same only within a job. An empty list says that they will not do.
        let mut involved = local.local.peers().chain([bridge.group.peer(bridge.leader)]);
        let has_guests = involved.any(|peer| process().is_guest(peer));
        context = context.min(bridge.swap(&[context])[0]);
        theirs = bridge.swap(&Vec::from_iter(local.local.peers().filter(|_| !has_guests)));
        theirs.retain(|_| !has_guests);
    }
    let (context, theirs) = local.collectively(async |call| {
        (
            call.local().broadcast(leader, &[context]).await[0],
            call.local().broadcast_list(leader, theirs).await,
        )
    });
    if theirs.is_empty() {
        return local.meet(leader, &|ours| Ok(bridge.iter().flat_map(|bridge| bridge.swap(ours)).collect()));
    }
    local.facing(context, theirs)
}

pub fn create(
    local_comm: Rc<Comm>,
    local_leader: Rank,
    peer_comm: Result<Rc<Comm>>,
    remote_leader: Rank,
    tag: Tag,
) -> Result<Rc<Comm>> {
    local_comm.ensure_intra()?;
    let (leader, tag) = (local_comm.local.member(local_leader, "local_leader")?, p2p::definite(tag)?);
    let mut bridge = None;
    if local_comm.rank == leader {
        let peer_comm = peer_comm?;
        let leader = peer_comm.remote.member(remote_leader, "remote_leader")?;
        ensure!(
            !local_comm.local.has(peer_comm.remote.peer(leader)),
            Rank,
            "remote_leader is in the local group"
        );
        bridge = Some(Bridge {
            group: Rc::clone(&peer_comm.remote),
            envelope: peer_comm.envelope(Lane::Leaders, tag),
            leader,
        });
    }
    join(&local_comm, leader, bridge)
}

pub fn create_from_groups(
    (local_group, local_leader): (Rc<Group>, Rank),
    (remote_group, remote_leader): (Rc<Group>, Rank),
    stringtag: &[u8],
    info: Option<Rc<Info>>,
    errhandler: Option<Rc<Errhandler>>,
) -> Result<Option<Rc<Comm>>> {
    errhandler.iter().try_for_each(|handler| handler.ensure_suits::<Comm>())?;
    if local_group.size() == 0 || remote_group.size() == 0 {
        return Ok(None);
    }
    ensure!(local_group.own_rank().is_some(), Group, "local_group lacks this process");
    let local = Comm::provisional(&local_group, ("intercommunicator", stringtag));
    let leader = local_group.member(local_leader, "local_leader")?;
    let mut bridge = None;
    if local.rank == leader {
        let theirs = remote_group.peer(remote_group.member(remote_leader, "remote_leader")?);
        let mut pair = [local_group.peer(leader), theirs];
        pair.sort_by_key(|&peer| process().name_of(peer));
        let leaders = Comm::provisional(&local_group.derive(pair)?, stringtag);
        bridge = Some(Bridge {
            envelope: leaders.envelope(Lane::Leaders, 0),
            leader: 1 - leaders.rank,
            group: Rc::clone(&leaders.local),
        });
    }
    let comm = join(&local, leader, bridge)?;
    comm.profile.errhandler.replace(errhandler);
    info::set_hints(Rc::clone(&comm), info).map(|()| Some(comm))
}

pub fn merge(intercomm: Rc<Comm>, high: bool) -> Result<Rc<Comm>> {
    intercomm.ensure_inter()?;
    let (ours, theirs) = intercomm.collectively(async |call| {
        // Where both groups want the same end, their contexts break the tie.
        let ours = call.local().broadcast(0, &[Context::propose()]).await[0];
        ((u8::from(high), ours), (call.trade(&[u8::from(high)]).await[0], call.trade(&[ours]).await[0]))
    });
    let (local, remote) = (&intercomm.local, &intercomm.remote);
    let (first, second) = if ours < theirs { (local, remote) } else { (remote, local) };
    Ok(intercomm.child(ours.1.min(theirs.1), local.derive(first.peers().chain(second.peers()))?, None))
}
