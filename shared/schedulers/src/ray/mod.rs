//! The adapter for Ray, through the gRPC service that its head offers to autoscalers.
//!
//! That service is part of the *GCS* (Global Control Service), the process on the head that holds
//! the cluster's state. Each host runs a *raylet*, the daemon that starts work there, and Ray calls
//! each raylet a node.
//!
//! How a host comes and goes:
//!
//! - **It joins** by itself, when its boot script runs `ray start`. It is open at once, since Ray
//!   has no way to register closed.
//! - **It is closed** only once the cloud has warned that it will take the machine back. That is a
//!   *drain* for preemption: it takes no new work, and Ray's libraries end or move what they have
//!   there. Any other busy host stays open until it is idle.
//! - **It leaves** by a drain for idleness, which the raylet itself refuses if it has any work.
//!   Otherwise the raylet exits, and Ray lists it as dead.
//! - **If its machine dies**, the agent tells Ray, which then retries the work that was there.

mod blocked;
mod demand;
mod holders;
mod infeasible;
mod labels;
mod look_up;
mod resources;
mod settings;
mod status;
mod stored_request;
mod wire;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Mutex,
    time::{Duration, Instant},
};

use async_trait::async_trait;
use headcount_core::{
    config::ray,
    model::{HeadInfo, Host, HostState, JobPart, OtherHost},
    ports::{
        Failures, FleetNews, Member, PoolShapes, RemovalStyle, Scheduler, Unknown, Verb, VerbError,
        View,
    },
    units::ClusterName,
};
use prost::Message;
use tonic::{
    Code,
    client::Grpc,
    metadata::AsciiMetadataValue,
    transport::{Channel, Endpoint},
};
use tonic_prost::ProstCodec;

use self::wire::{
    ClusterState, ConfigReply, DEAD, DRAINING, Drain, DrainReason, DrainReply, IDLE, KvGet,
    KvReply, NodeState, RUNNING, StateReply, Unregister,
};
use self::{demand::DemandReader, labels::Candidates, status::Reading};
use crate::{
    bad_rows,
    shell::Shell,
    support::{all_failed, for_each, lock, plain_word, pools_unknown},
};

const TIMEOUT: Duration = Duration::from_secs(15);
/// The whole cluster's state comes in one reply, which can exceed gRPC's default limit of 4 MiB.
const MAX_REPLY_BYTES: usize = 512 << 20;

/// The adapter for `scheduler: {kind: ray}`.
pub(crate) struct Ray {
    channel: Channel,
    /// The header that carries Ray's token, if the agent has one.
    authorization: Option<AsciiMetadataValue>,
    /// The cluster's name, which our nodes carry as a label.
    cluster: String,
    /// The pools, once they are known. Requests for labels are matched against them.
    pools: Mutex<Option<Vec<PoolShapes>>>,
    /// What the last view was made from, until it has been reported back to Ray.
    reading: Mutex<Option<Reading>>,
    /// When the drivers were last given each warning.
    warned_at: Mutex<BTreeMap<String, Instant>>,
}

impl Ray {
    /// Makes the adapter, which connects on its first call. It looks for the token where Ray's own
    /// tools do, and fails if the address or the token is malformed.
    pub(crate) fn new(
        address: &str,
        cluster: &ClusterName,
        shell: &Shell,
    ) -> Result<Self, Unknown> {
        let endpoint = Endpoint::from_shared(format!("http://{}", ray::with_port(address)));
        let endpoint =
            endpoint.map_err(|error| Unknown::because("reading Ray's address", &error))?;
        let token = shell
            .variable("RAY_AUTH_TOKEN")
            .or_else(|| shell.read_file("RAY_AUTH_TOKEN_PATH", ".ray/auth_token"));
        let authorization =
            token.map(|token| format!("Bearer {}", token.trim()).parse()).transpose();
        Ok(Self {
            channel: endpoint.connect_timeout(TIMEOUT).timeout(TIMEOUT).connect_lazy(),
            authorization: authorization
                .map_err(|_| Unknown("Ray's token is not one line of text".into()))?,
            cluster: cluster.to_string(),
            pools: Mutex::default(),
            reading: Mutex::default(),
            warned_at: Mutex::default(),
        })
    }

    /// Calls one gRPC method of the GCS, given by its full path.
    async fn call<Reply: Message + Default + 'static>(
        &self,
        method: &'static str,
        body: impl Message + 'static,
    ) -> Result<Reply, Unknown> {
        let mut request = tonic::Request::new(body);
        if let Some(authorization) = &self.authorization {
            request.metadata_mut().insert("authorization", authorization.clone());
        }
        let mut grpc = Grpc::new(self.channel.clone()).max_decoding_message_size(MAX_REPLY_BYTES);
        grpc.ready().await.map_err(|error| Unknown::because("reaching Ray", &error))?;
        let path = method.try_into().expect("it is a path");
        match grpc.unary(request, path, ProstCodec::default()).await {
            Ok(reply) => Ok(reply.into_inner()),
            Err(status) if status.code() == Code::Unauthenticated => Err(Unknown(
                "Ray wants its token; give the agent RAY_AUTH_TOKEN, RAY_AUTH_TOKEN_PATH or \
                 ~/.ray/auth_token"
                    .into(),
            )),
            Err(status) => Err(Unknown(format!("calling Ray: {}", status.message()))),
        }
    }

    /// Fetches the cluster's nodes and its pending demand.
    ///
    /// The request is always empty. It could name the last version of the state that we saw, but
    /// after a restart of the head that version would be ahead of its own, which crashes the GCS.
    async fn state(&self) -> Result<ClusterState, Unknown> {
        let reply: StateReply = self
            .call("/ray.rpc.autoscaler.AutoscalerStateService/GetClusterResourceState", ())
            .await?;
        reply.state.ok_or_else(|| Unknown("Ray's reply holds no state".into()))
    }

    /// Reads one value from the GCS's key-value store. It is empty if there is no such key.
    async fn stored(&self, namespace: &str, key: &str) -> Result<Vec<u8>, Unknown> {
        let key = KvGet { key: key.into(), namespace: namespace.into() };
        let reply: KvReply = self.call("/ray.rpc.InternalKVGcsService/InternalKVGet", key).await?;
        Ok(reply.value)
    }

    /// Whether our boot script started this raylet, which it shows by our label and an instance id.
    fn is_ours(&self, node: &NodeState) -> bool {
        node.labels.get(ray::CLUSTER_LABEL) == Some(&self.cluster) && !node.instance_id.is_empty()
    }

    /// Builds a view with our live hosts, the user's own open hosts, and the members that have
    /// departed.
    fn hosts(&self, nodes: &[NodeState], members: &[Member]) -> View {
        let mut view = View::default();
        for node in nodes.iter().filter(|node| node.status != DEAD) {
            let (busy, free) = (node.status != IDLE, resources::from_bundle(&node.available));
            let is_open = matches!(node.status, RUNNING | IDLE);
            if self.is_ours(node) {
                let state = if is_open { HostState::Open } else { HostState::Closed };
                // Ray lists a node that it has lost touch with as dead, so a live one is healthy.
                // If a machine has several raylets, it is busy when any of them is.
                let host = view.hosts.entry(node.instance_id.as_str().into());
                host.or_insert(Host::new(state, busy, true, free)).busy |= busy;
            } else if is_open {
                let name = labels::other_host_name(node);
                view.other_hosts.push(OtherHost {
                    // A request for labels becomes a list of the pools and hosts that match, so
                    // each host has its own name as a feature.
                    features: vec![name.clone()],
                    name,
                    queues: vec![],
                    busy,
                    free,
                });
            }
        }
        // A status that we don't know must not pass for draining, which can't be undone.
        for node in nodes.iter().filter(|it| !matches!(it.status, RUNNING | DEAD | IDLE | DRAINING))
        {
            let error = format_args!("its status is {}", node.status);
            bad_rows::report(&mut view.problems, format_args!("node {}", node.address), error);
            if self.is_ours(node) {
                bad_rows::mark_unknown(&mut view, node.instance_id.as_str().into());
            }
        }
        // The order is fixed, so that an unchanged cluster gives an unchanged report.
        view.other_hosts.sort_by(|a, b| a.name.cmp(&b.name));
        // Dead raylets stay listed. If a node has not joined in this boot, a dead raylet with its
        // instance id is from an earlier boot, and says nothing about this one.
        let dead: BTreeSet<_> = nodes
            .iter()
            .filter(|node| node.status == DEAD)
            .map(|node| node.instance_id.as_str())
            .collect();
        let departed =
            members.iter().filter(|member| member.joined && dead.contains(member.id.as_str()));
        view.departed = departed.map(|member| member.id.clone()).collect();
        view
    }

    /// Makes a reader of the demand in this state, which needs the pools.
    fn demand_reader<'a>(&self, state: &'a ClusterState) -> Result<DemandReader<'a>, Unknown> {
        let live = state.nodes.iter().filter(|node| node.status != DEAD);
        let (ours, others) = live.partition(|node| self.is_ours(node));
        let pools = lock(&self.pools);
        let pools = pools.as_deref().ok_or_else(pools_unknown)?;
        Ok(DemandReader::new(Candidates::new(&self.cluster, pools, ours, others)))
    }

    /// Applies the verb to every live raylet of these members.
    async fn apply_to_raylets(
        &self,
        verb: Verb,
        members: &[Member],
    ) -> Result<Failures<VerbError>, Unknown> {
        // Ray accepts a drain even for an id that it doesn't know, so a stale id would pass for
        // success. The ids are therefore looked up afresh.
        let nodes = self.state().await?.nodes;
        let mut raylets = BTreeMap::<_, Vec<_>>::new();
        for node in nodes.iter().filter(|node| self.is_ours(node) && node.status != DEAD) {
            raylets.entry(node.instance_id.as_str()).or_default().push(node);
        }
        let raylets = &raylets;
        let calls = for_each(members, |member| async move {
            for node in raylets.get(member.id.as_str()).into_iter().flatten() {
                self.apply_to_raylet(verb, member, node).await?;
            }
            Ok(())
        });
        Ok(calls.await)
    }

    /// A raylet that refuses a drain, because it has work, is reported as [`VerbError::Refused`].
    async fn apply_to_raylet(
        &self,
        verb: Verb,
        member: &Member,
        node: &NodeState,
    ) -> Result<(), VerbError> {
        let reason = match (verb, member.reclaimed_at) {
            // A stopped machine may have been started again, and this be its new raylet. The old
            // one has said goodbye as the machine shut down, or fails Ray's own health check.
            (Verb::Evict, _) if member.is_deleted => {
                let method = "/ray.rpc.NodeInfoGcsService/UnregisterNode";
                return Ok(self.call(method, Unregister::new(node)).await?);
            }
            (Verb::Open | Verb::Evict, _) => return Ok(()),
            _ if !matches!(node.status, RUNNING | IDLE) => return Ok(()),
            (Verb::Close, Some(deadline)) => DrainReason::Preemption(deadline),
            (Verb::Close | Verb::Remove, _) => DrainReason::Idle,
        };
        let method = "/ray.rpc.autoscaler.AutoscalerStateService/DrainNode";
        let reply: DrainReply = self.call(method, Drain::new(node, reason)).await?;
        if reply.accepted { Ok(()) } else { Err(VerbError::Refused) }
    }
}

#[async_trait]
impl Scheduler for Ray {
    async fn observe(&self, members: &[Member]) -> Result<View, Unknown> {
        let state = self.state().await?;
        // Under Ray's older autoscaler, `request_resources` is stored in the GCS's key-value store,
        // and not in the cluster's state.
        let requested = self.stored("", "autoscaler_resource_request").await?;

        let mut view = self.hosts(&state.nodes, members);
        self.demand_reader(&state)?.read(&state, &requested, &mut view);
        // Train requests the room that its workers have. A node that was launched for that while they
        // ran on a draining one would be idle for the whole run.
        let draining: BTreeSet<_> =
            members.iter().filter(|it| it.is_draining).map(|it| it.id.as_str()).collect();
        for node in state
            .nodes
            .iter()
            .filter(|it| it.status == RUNNING && draining.contains(&*it.instance_id))
        {
            demand::take_off_floor(&mut view, node, &node.pool);
        }
        *lock(&self.reading) = Some(Reading { state, requested });
        Ok(view)
    }

    async fn apply(&self, verb: Verb, members: &[Member]) -> Failures<VerbError> {
        // Nodes add themselves.
        if verb == Verb::Open {
            return Failures::new();
        }
        let result = self.apply_to_raylets(verb, members).await;
        result.unwrap_or_else(|error| all_failed(members, Err(error)))
    }

    async fn work_on(&self, member: &Member) -> Result<Vec<String>, Unknown> {
        self.holders(member).await
    }

    async fn tend(&self, news: &FleetNews) -> Result<(), Unknown> {
        let Some(reading) = lock(&self.reading).take() else { return Ok(()) };
        self.report_status(&reading, news).await
    }

    fn manner(&self) -> RemovalStyle {
        RemovalStyle::LeavesAtOnce
    }

    /// A close is a drain for preemption, on which Ray's libraries may stop or move their work.
    fn close_may_end_jobs(&self) -> bool {
        true
    }

    async fn look_up_job(&self, id: &str, _members: &[Member]) -> Result<Vec<JobPart>, Unknown> {
        self.look_up(id).await
    }

    fn note_pools(&self, pools: &[PoolShapes]) {
        *lock(&self.pools) = Some(pools.to_vec());
    }

    /// These are the versions against which `ray start` checks a joining node's. A head that has
    /// only just started may not have stored them yet.
    async fn describe_head(&self, _pools: &[PoolShapes]) -> Result<HeadInfo, Unknown> {
        let json = self.stored("cluster", "CLUSTER_METADATA").await?;
        let metadata: serde_json::Value = serde_json::from_slice(&json)
            .map_err(|error| Unknown::because("reading Ray's CLUSTER_METADATA", &error))?;
        let word = |key| metadata.get(key)?.as_str().and_then(plain_word);
        let (version, python_version) = (word("ray_version"), word("python_version"));
        // The versions are needed to launch, so they don't wait for this advice.
        let config = self.call("/ray.rpc.InternalKVGcsService/GetInternalConfig", ()).await;
        let settings = config.ok().and_then(|ConfigReply { json }| settings::check(&json));
        Ok(HeadInfo {
            version,
            python_version,
            settings: settings.into_iter().collect(),
            ..HeadInfo::default()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_node_with_an_unknown_status_is_neither_idle_nor_leaving() {
        let shell = Shell::default().with("RAY_AUTH_TOKEN", "test");
        let ray = Ray::new("127.0.0.1", &"test".parse().unwrap(), &shell).unwrap();
        let node = |id: &str, status| NodeState {
            instance_id: id.into(),
            status,
            labels: [(ray::CLUSTER_LABEL.into(), "test".into())].into(),
            ..NodeState::default()
        };
        let view = ray.hosts(&[node("i-1", 9), node("i-2", IDLE), node("i-3", DRAINING)], &[]);
        assert!(bad_rows::is_unknown(&view, "i-1") && !view.hosts[&"i-2".into()].busy);
        assert_eq!((view.hosts[&"i-3".into()].state, view.problems.len()), (HostState::Closed, 1));
    }
}
