//! Runs the agent's calls that change the scheduler in the background, and keeps track of them.
//!
//! Any such call can hang until its adapter gives up. If a pass waited for it, the views would go
//! stale and nothing would be launched or released. So a pass only starts its calls, and a later
//! pass collects the results.
//!
//! Hosts share a call, since thousands may need one verb at once. When a call fails, its hosts are
//! tried again in ever smaller batches, apart from all others. One bad host therefore soon holds up
//! nothing but itself.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
};

use futures::{
    FutureExt,
    channel::{mpsc, oneshot},
    future::BoxFuture,
};

use crate::{
    ports::{Failures, Member, Scheduler, Unknown, Verb, VerbError},
    units::NodeId,
};

/// A batch that has failed is split into this many.
const SPLIT_INTO: usize = 8;
/// The most batches that are being tried again at one time.
const MAX_RETRIES: usize = 16;

/// The hosts to apply each verb to. The map's order is the one that [`Verb`] calls for.
pub(super) type Batches = BTreeMap<Verb, Vec<Member>>;
/// The calls that have been started. They make progress only while this is being run.
pub(super) type Queue<'a> = mpsc::UnboundedReceiver<BoxFuture<'a, ()>>;

/// The calls that have not been collected, and the hosts whose last call failed.
pub(super) struct Calls<'a> {
    scheduler: &'a dyn Scheduler,
    queue: mpsc::UnboundedSender<BoxFuture<'a, ()>>,
    running: Vec<Running>,
    failed: BTreeMap<NodeId, Failed>,
    /// How many calls have been collected.
    collected: u64,
}

/// One call of a verb.
struct Running {
    verb: Verb,
    hosts: Vec<(NodeId, Option<IpAddr>)>,
    is_retry: bool,
    reply: oneshot::Receiver<Failures<VerbError>>,
}

/// How a host's last call failed.
struct Failed {
    verb: Verb,
    error: Unknown,
    /// The number of that call. The hosts that failed first are tried first.
    call: u64,
    /// The most hosts that may share its next call.
    batch_size: usize,
}

impl<'a> Calls<'a> {
    pub(super) fn new(scheduler: &'a dyn Scheduler) -> (Self, Queue<'a>) {
        let (queue, started) = mpsc::unbounded();
        (Self { scheduler, queue, running: vec![], failed: BTreeMap::new(), collected: 0 }, started)
    }

    /// Starts any call, and returns where its result will be.
    pub(super) fn start<T: Send + 'a>(
        &self,
        call: impl Future<Output = T> + Send + 'a,
    ) -> oneshot::Receiver<T> {
        let (send, reply) = oneshot::channel();
        // Either send fails only if the agent is stopping, and then nobody needs the result.
        drop(self.queue.unbounded_send(call.map(|result| drop(send.send(result))).boxed()));
        reply
    }

    /// Collects the calls that have ended. Returns the hosts that the scheduler refused to remove.
    pub(super) fn collect(&mut self) -> Vec<NodeId> {
        let mut refused = vec![];
        for mut call in std::mem::take(&mut self.running) {
            let Ok(Some(mut failures)) = call.reply.try_recv() else {
                self.running.push(call);
                continue;
            };
            self.collected += 1;
            let (verb, batch_size) = (call.verb, failures.len().div_ceil(SPLIT_INTO));
            for (id, _) in call.hosts {
                self.failed.remove(&id);
                match failures.remove(&id) {
                    Some(VerbError::Refused) => refused.push(id),
                    Some(VerbError::Unknown(error)) => {
                        self.failed
                            .insert(id, Failed { verb, error, call: self.collected, batch_size });
                    }
                    None => {}
                }
            }
        }
        refused
    }

    /// The hosts that a call may still change. Nothing can be concluded from a view of them: a late
    /// `open`, for one, would undo a `close` that the view had shown.
    pub(super) fn hosts_in_flight(&self) -> BTreeSet<&NodeId> {
        self.running.iter().flat_map(|call| &call.hosts).map(|(id, _)| id).collect()
    }

    /// Starts the calls for these verbs. A host that is left out now is asked for again by the next
    /// pass.
    pub(super) fn send(&mut self, batches: Batches) {
        let in_flight: BTreeSet<_> = self.hosts_in_flight().into_iter().cloned().collect();
        let wanted: BTreeMap<_, _> =
            batches.iter().flat_map(|(verb, all)| all.iter().map(|it| (&it.id, *verb))).collect();
        self.failed.retain(|id, last| in_flight.contains(id) || wanted.get(id) == Some(&last.verb));

        let mut retries = vec![];
        for (verb, mut members) in batches {
            let taken = self.addresses_in_flight();
            let is_taken = |it: &Member| it.address.is_some_and(|address| taken.contains(&address));
            members.retain(|member| !in_flight.contains(&member.id) && !is_taken(member));
            let (failed, fresh): (Vec<_>, Vec<_>) =
                members.into_iter().partition(|member| self.failed.contains_key(&member.id));
            self.start_verb(verb, fresh, false);
            retries.extend(failed);
        }
        self.retry(retries);
    }

    /// The addresses of the hosts that a call may still change, where hosts are named after them. A
    /// new machine with a dead one's address has to wait, or a late eviction would hit its jobs.
    fn addresses_in_flight(&self) -> BTreeSet<IpAddr> {
        if !self.scheduler.names_hosts_by_address() {
            return BTreeSet::new();
        }
        self.running
            .iter()
            .flat_map(|call| &call.hosts)
            .filter_map(|(_, address)| *address)
            .collect()
    }

    /// Tries again for hosts whose last call failed, as far as there is room for more such calls.
    fn retry(&mut self, mut members: Vec<Member>) {
        let last = |member: &Member| &self.failed[&member.id];
        members.sort_by_key(|member| last(member).call);
        let batches = members.chunk_by(|a, b| last(a).call == last(b).call).flat_map(|failed| {
            let Failed { verb, batch_size, .. } = *last(&failed[0]);
            failed.chunks(batch_size).map(move |batch| (verb, batch.to_vec()))
        });
        let room = MAX_RETRIES.saturating_sub(self.running.iter().filter(|it| it.is_retry).count());
        for (verb, mut batch) in batches.take(room).collect::<Vec<_>>() {
            let taken = self.addresses_in_flight();
            batch.retain(|member| member.address.is_none_or(|address| !taken.contains(&address)));
            self.start_verb(verb, batch, true);
        }
    }

    fn start_verb(&mut self, verb: Verb, members: Vec<Member>, is_retry: bool) {
        if members.is_empty() {
            return;
        }
        let hosts = members.iter().map(|member| (member.id.clone(), member.address)).collect();
        let scheduler = self.scheduler;
        let reply = self.start(async move { scheduler.apply(verb, &members).await });
        self.running.push(Running { verb, hosts, is_retry, reply });
    }

    /// A line for each host whose last call failed, for the heartbeat.
    pub(super) fn problems(&self) -> impl Iterator<Item = String> {
        self.failed.iter().map(|(id, last)| format!("can't {} {id}: {}", last.verb, last.error))
    }
}
