//! Joining two groups into an intercommunicator, and merging them again.

use std::rc::Rc;

use lockstep_engine::Envelope;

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

/// `bridge` is given by the leader alone.
fn join(local: &Comm, leader: usize, bridge: Option<Bridge>) -> Result<Rc<Comm>> {
    let (context, theirs) = local.collectively(async |call| {
        let (mut context, mut theirs) = (Context::propose(), Vec::new());
        if let Some(Bridge { group, envelope, leader }) = &bridge {
            let bridge = Channel::new(group, *envelope, &call.overflow);
            context = context.min(bridge.swap(*leader, &[context]).await[0]);
            theirs = bridge.swap(*leader, &Vec::from_iter(local.local.peers())).await;
        }
        (
            call.local().broadcast(leader, &[context]).await[0],
            call.local().broadcast_list(leader, theirs).await,
        )
    });
    ensure!(!theirs.iter().any(|&peer| local.local.has(peer)), Comm, "the two groups share a process");
    Ok(local.child(context, Rc::clone(&local.local), Some(local.local.derive(theirs)?)))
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
        let (ours, theirs) = (
            local_group.peer(leader),
            remote_group.peer(remote_group.member(remote_leader, "remote_leader")?),
        );
        let leaders =
            Comm::provisional(&local_group.derive([ours.min(theirs), ours.max(theirs)])?, stringtag);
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
