//! Parses the output of `scontrol show nodes`, and turns it into the host half of a [`View`].
//!
//! `sinfo` would be easier to read, but it leaves out nodes that are in no partition.

use headcount_core::{
    model::{Hold, Host, HostState, OtherHost},
    ports::{Member, Unknown, View},
    units::{Amount, Resources},
};
use jiff::Timestamp;

use super::gres;
use crate::bad_rows;

/// Starts the reason that we give when we drain a node or set it down, which tells our drains from
/// an admin's. An empty reason is ours too: a node registers drained, and Slurm 22.05 drops any
/// reason that it registers with.
pub(super) const OUR_REASON: &str = "headcount:";

/// Stands for the reason of a node that has less than it claims. 22.05 gives none if the node
/// registered drained, as ours do.
const INVALID: &str = "Invalid registration, for which slurmctld's log has the cause";

/// How the reasons start that Slurm gives when it drains a node itself. They are from its source.
const FAULTS: [&str; 17] = [
    INVALID,
    "Bad core count",
    "batch job complete failure",
    "CoreSpec differ",
    "Could not unpack gres data",
    "Duplicate jobid",
    "Epilog error",
    "gres/",
    "Job env setup error",
    "Kill task failed",
    "Low CPUs",
    "Low RealMemory",
    "Low socket*core",
    "Low TmpDisk",
    "Prolog error",
    "Prolog/Epilog failure",
    "SlurmdSpoolDir is full",
];

/// The feature of a node whose boot script gives its name to the other nodes, and then sets a
/// comment on it. See `meet_peers` in the script.
const MEETS_PEERS: &str = "headcount_hosts";

/// How long a new node is given to do that. One that fails at it can still run most jobs.
const MEETING_SECONDS: i64 = 60;

/// One node's record in Slurm.
#[derive(Debug, Default)]
pub(super) struct SlurmNode {
    /// The node's name, which for one of ours is its instance id.
    pub(super) name: String,
    /// The address that it registered from. A node that never has gives its name here.
    pub(super) address: String,
    /// Its machine's own host name.
    pub(super) hostname: String,
    /// The queues whose jobs it may run.
    pub(super) partitions: Vec<String>,
    /// The labels that jobs can ask for.
    pub(super) features: Vec<String>,
    /// The parts of its state. For example, `IDLE+DRAIN` has two.
    flags: Vec<String>,
    /// Why it was drained or set down, as free text.
    reason: String,
    has_comment: bool,
    /// When its daemon started, in seconds since the epoch.
    started_at: i64,
    /// The user who has it to themselves, after `--exclusive=user`.
    owner: Option<String>,
    /// Whether it has several cores in a socket, or several threads in a core.
    has_topology: bool,
    pub(super) total: Resources,
    pub(super) used: Resources,
}

impl SlurmNode {
    /// Whether the node carries this label.
    pub(super) fn has_feature(&self, feature: &str) -> bool {
        self.features.iter().any(|it| it == feature)
    }

    fn has_any_flag(&self, any_of: &[&str]) -> bool {
        self.flags.iter().any(|flag| any_of.contains(&flag.as_str()))
    }

    /// Whether it is in state `FUTURE`: a record with no machine behind it, which gets no jobs.
    pub(super) fn is_placeholder(&self) -> bool {
        self.has_any_flag(&["FUTURE"])
    }

    /// Whether its record has a state that says if jobs hold it.
    fn is_readable(&self) -> bool {
        let states = ["IDLE", "ALLOCATED", "MIXED", "COMPLETING", "DOWN", "FUTURE", "UNKNOWN"];
        !self.name.is_empty() && self.has_any_flag(&states)
    }

    /// Whether any job may hold it. `MIXED` means partly allocated. `COMPLETING` means that a job
    /// is still being cleaned up, which counts even if the node also says `IDLE`.
    pub(super) fn is_busy(&self) -> bool {
        self.has_any_flag(&["ALLOCATED", "MIXED", "COMPLETING"])
            || self.used.cpus.floor() > 0
            || !self.is_readable()
    }

    /// Whether it is open, closed in a way that we may undo, or held by an admin or a reservation.
    pub(super) fn state(&self) -> HostState {
        // No admin wrote these. Slurm sets the last two itself, when a node falls silent or
        // reboots.
        let automatic_reasons = [OUR_REASON, "Not responding", "Node unexpectedly rebooted"];
        let by_admin = !self.reason.is_empty()
            && !automatic_reasons.iter().any(|it| self.reason.starts_with(it));
        let held_by_admin = by_admin && self.has_any_flag(&["DRAIN", "DOWN", "FAIL"]);
        let is_reserved = self.has_any_flag(&["RESERVED", "MAINTENANCE", "MAINT"]);
        // A node that is down but responds, as after a reboot, needs the same resume as a drained
        // one. One that is down and silent counts as open but unhealthy.
        let awaits_resume = self.has_any_flag(&["DOWN"]) && self.is_responding();
        if held_by_admin || is_reserved || !self.is_readable() {
            HostState::Held
        } else if self.has_any_flag(&["DRAIN"]) || awaits_resume {
            HostState::Closed
        } else {
            HostState::Open
        }
    }

    /// Why it is held, if it has a reason. Slurm ends that with who set it and when, in brackets.
    fn hold(&self) -> Option<Hold> {
        let reason = self.reason.rsplit_once(" [").map_or(&*self.reason, |(reason, _)| reason);
        let is_fault = FAULTS.iter().any(|fault| reason.starts_with(fault));
        let is_held = self.state() == HostState::Held
            && !reason.is_empty()
            && !reason.starts_with(OUR_REASON);
        is_held.then(|| Hold { reason: reason.to_owned(), is_fault })
    }

    /// Whether it is new, and the other nodes may not know its name yet. A job that spanned them
    /// could then fail to reach it.
    pub(super) fn is_meeting_peers(&self, now: Timestamp) -> bool {
        self.has_feature(MEETS_PEERS)
            && self.reason.is_empty()
            && !self.has_comment
            && now.as_second().saturating_sub(self.started_at) < MEETING_SECONDS
    }

    /// Whether the controller is in touch with the node's daemon and has accepted its registration.
    fn is_responding(&self) -> bool {
        !self.has_any_flag(&[
            "NOT_RESPONDING",
            "UNKNOWN",
            "INVALID_REG",
            "POWERED_DOWN",
            "POWERING_DOWN",
        ])
    }

    fn free(&self) -> Resources {
        let mut free = self.total.clone();
        free.take(&self.used, 1);
        free
    }

    /// Takes in one `Key=value` pair of the node's record.
    fn set(&mut self, key: &str, value: &str) {
        let list = || {
            value.split(',').filter(|it| !matches!(*it, "" | "(null)")).map(str::to_owned).collect()
        };
        let whole = || Amount::whole(value.parse().unwrap_or(0));
        match key {
            "NodeName" => value.clone_into(&mut self.name),
            "NodeAddr" => value.clone_into(&mut self.address),
            "NodeHostName" => value.clone_into(&mut self.hostname),
            "SlurmdStartTime" => self.started_at = value.parse().unwrap_or(0),
            "Owner" => self.owner = value.split_once('(').map(|(name, _)| name.to_owned()),
            "CoresPerSocket" | "ThreadsPerCore" => self.has_topology |= whole().floor() > 1,
            "Partitions" => self.partitions = list(),
            "AvailableFeatures" => self.features = list(),
            // A `*` after a state is Slurm's shorthand for a node that is not responding.
            "State" => {
                self.flags =
                    value.replace('*', "+NOT_RESPONDING").split('+').map(str::to_owned).collect();
            }
            // CPUs and memory can be set aside for the system. `CPUEfctv` already leaves those CPUs
            // out, while `MemSpecLimit` has to be subtracted.
            "CPUEfctv" => self.total.cpus = whole(),
            "CPUAlloc" => self.used.cpus = whole(),
            "RealMemory" => self.total.memory_mib = whole(),
            "MemSpecLimit" => self.total.memory_mib = self.total.memory_mib.minus(whole()),
            "AllocMem" => self.used.memory_mib = whole(),
            "Gres" => self.total.extend(gres::parse(value).iter()),
            "GresUsed" => self.used.extend(gres::parse(value).iter()),
            _ => {}
        }
    }
}

/// Parses every node's record. Output that isn't a list of nodes is an error, because an empty list
/// would tell the agent that all its hosts have left.
pub(super) fn parse(output: &str) -> Result<Vec<SlurmNode>, Unknown> {
    let mut nodes: Vec<SlurmNode> = vec![];
    // A reason or comment comes last in a record. People write it, so it may span lines and look
    // like fields, and nothing more is read until the next node.
    let mut in_free_text = false;
    for line in output.lines().filter(|line| !line.trim().is_empty()) {
        if line.starts_with("NodeName=") {
            nodes.push(SlurmNode::default());
            in_free_text = false;
        }
        let Some(node) = nodes.last_mut() else {
            if line.starts_with("No nodes in the system") {
                continue;
            }
            return Err(Unknown(format!("scontrol printed `{line}` in place of its nodes")));
        };
        match line.trim_start().split_once('=') {
            _ if in_free_text => {}
            Some(("Reason", reason)) => (node.reason, in_free_text) = (reason.to_owned(), true),
            Some(("Comment", text)) => (node.has_comment, in_free_text) = (text != "(null)", true),
            Some(("Extra", _)) => in_free_text = true,
            // This is free text too, but on one line in the middle of the record.
            Some(("OS", _)) => {}
            _ => {
                for (key, value) in line.split_whitespace().filter_map(|pair| pair.split_once('='))
                {
                    node.set(key, value);
                }
            }
        }
    }
    let lacks_reason =
        |it: &&mut SlurmNode| it.reason.is_empty() && it.has_any_flag(&["INVALID_REG"]);
    for node in nodes.iter_mut().filter(lacks_reason) {
        INVALID.clone_into(&mut node.reason);
    }
    Ok(nodes)
}

/// Builds a view with all of our nodes, and with those of the user's own that could take a job.
pub(super) fn view(nodes: Vec<SlurmNode>, cluster_feature: &str, members: &[Member]) -> View {
    let mut view = View::default();
    let (good, bad): (Vec<_>, Vec<_>) = nodes.into_iter().partition(SlurmNode::is_readable);
    for node in good.into_iter().filter(|node| !node.is_placeholder()) {
        let (state, busy, healthy, free) =
            (node.state(), node.is_busy(), node.is_responding(), node.free());
        if node.has_feature(cluster_feature) {
            // A line of free text can pass for a second record, which must not hide a busy one.
            let (hold, owner, has_topology) = (node.hold(), node.owner, node.has_topology);
            let host = Host { hold, owner, has_topology, ..Host::new(state, busy, healthy, free) };
            view.hosts.entry(node.name.into()).or_insert(host).busy |= busy;
        } else if state == HostState::Open && healthy && !node.partitions.is_empty() {
            let SlurmNode { name, partitions: queues, features, owner, .. } = node;
            let free = if owner.is_some() { Resources::default() } else { free };
            view.other_hosts.push(OtherHost { name, queues, features, busy, free });
        }
    }
    for node in bad {
        let error = format!("scontrol gave the state `{}`", node.flags.join("+"));
        bad_rows::report(&mut view.problems, format_args!("node `{}`", node.name), error);
        let is_member = || members.iter().any(|member| member.id.as_str() == node.name);
        if node.name.is_empty() {
            bad_rows::mark_missing_unknown(&mut view, members);
        } else if node.has_feature(cluster_feature) || is_member() {
            bad_rows::mark_unknown(&mut view, node.name.into());
        }
    }
    view
}

#[cfg(test)]
mod tests {
    use super::*;

    fn host(state: &str, reason: &str) -> (HostState, bool, bool) {
        let reason = if reason.is_empty() {
            String::new()
        } else {
            format!("   Reason={reason} [root@1]\n")
        };
        let text = format!(
            "NodeName=i-1 Arch=x86_64\n   AvailableFeatures=ours\n   \
             State={state} Weight=1\n{reason}"
        );
        let host = view(parse(&text).unwrap(), "ours", &[]).hosts.remove(&"i-1".into()).unwrap();
        (host.state, host.busy, host.healthy)
    }

    #[test]
    fn a_drain_is_ours_only_with_our_reason_or_none() {
        assert_eq!(host("IDLE+DRAIN+DYNAMIC_NORM", ""), (HostState::Closed, false, true));
        assert_eq!(host("MIXED+DRAIN", "headcount: leaving"), (HostState::Closed, true, true));
        assert_eq!(host("IDLE+DRAIN", "bad disk State=IDLE"), (HostState::Held, false, true));
        assert_eq!(host("DOWN+NOT_RESPONDING", "Not responding"), (HostState::Open, false, false));
        assert_eq!(host("DOWN", "Node unexpectedly rebooted"), (HostState::Closed, false, true));
    }

    #[test]
    fn a_new_node_is_waited_for_until_its_peers_know_it_or_a_minute_has_passed() {
        let waits = |features: &str, rest: &str, now| {
            let text = format!(
                "NodeName=i-1\n AvailableFeatures={features}\n SlurmdStartTime=100\n{rest}"
            );
            parse(&text).unwrap()[0].is_meeting_peers(Timestamp::from_second(now).unwrap())
        };
        assert!(waits(MEETS_PEERS, "", 159) && waits(MEETS_PEERS, " Comment=(null)", 101));
        assert!(!waits(MEETS_PEERS, "", 160) && !waits(MEETS_PEERS, " Comment=done", 101));
        assert!(!waits("cpu", "", 101) && !waits(MEETS_PEERS, " Reason=headcount: leaving", 101));
    }

    #[test]
    fn a_completing_node_is_busy() {
        assert_eq!(host("IDLE+COMPLETING", ""), (HostState::Open, true, true));
    }

    #[test]
    fn an_error_is_not_an_empty_cluster() {
        assert!(parse("No nodes in the system\n").unwrap().is_empty());
        assert!(parse("slurm_load_node error: Socket timed out\n").is_err());
    }

    #[test]
    fn a_bad_record_is_never_idle_or_absent_and_spoils_no_other() {
        let text = "NodeName=i-1\n AvailableFeatures=ours\n State=IDLE\n Comment=was\nNodeName=old\n\
                    NodeName=i-2\n AvailableFeatures=ours\n State=NEW_WORD\n\
                    NodeName=i-3\n";
        let view = view(parse(text).unwrap(), "ours", &[Member::stray("i-3".into())]);
        assert!(!view.hosts[&"i-1".into()].busy);
        assert!(bad_rows::is_unknown(&view, "i-2") && bad_rows::is_unknown(&view, "i-3"));
        assert_eq!((view.hosts.len(), view.problems.len()), (3, 3));
    }
}
