//! What a scheduler tells the rest of headcount about its block of the cluster file, and about how
//! a node joins it.

use crate::{
    config::{
        checker::{Checker, USE_A_WORD, is_word},
        mistake::Mistake,
        pool::Pool,
    },
    units::{Amount, ClusterName, PoolId, Resources},
};

/// The `scheduler` block of one kind of scheduler.
pub(in crate::config) trait SchedulerBlock {
    /// Checks the block's own keys.
    fn check(&self, block: &mut Checker<'_>);

    /// For a scheduler that came after the first release, its `kind` and the first format that has it.
    fn later_kind(&self) -> Option<(&'static str, u32)> {
        None
    }

    /// Checks a pool's `queues`. `pool` is the pool's block.
    fn check_queues(&self, queues: &[String], pool: &mut Checker<'_>) {
        check_queue_names(queues, is_word, pool);
    }

    /// Which of [`Pool::scheduler_keys`] it has a use for.
    fn pool_keys(&self) -> &'static [&'static str] {
        &[]
    }

    /// Checks those keys, and anything else in a pool that only this scheduler would refuse.
    fn check_pool(&self, _pool: &Pool, _block: &mut Checker<'_>) {}

    /// Whether this text may be one of a pool's `features`.
    fn is_feature(&self, text: &str) -> bool {
        is_word(text)
    }

    /// Its part of the boot script. That defines `join`, which runs the scheduler's daemon in the
    /// foreground.
    fn join_script(&self) -> &'static str;

    /// The variables that hold the secrets which a node needs to join.
    fn node_secrets(&self) -> &'static [&'static str] {
        &[]
    }

    /// The script that defines `install_daemon`, which `join` calls on an image that lacks it.
    fn install_script(&self) -> &'static str;

    /// The variables that its join script reads, as names and values.
    fn join_variables(&self, node: &NodeSpec<'_>) -> Vec<(&'static str, String)>;

    /// Whether it takes or refuses a job by the size of hosts that stand in for the pools' nodes.
    fn has_placeholders(&self) -> bool {
        false
    }

    /// Whether a host that has been closed to new jobs can be opened again.
    fn can_reopen_hosts(&self) -> bool {
        true
    }

    /// What jobs can use of one of the pool's machines, as far as is known before it boots.
    ///
    /// The kernel always keeps a few percent of the memory that the cloud advertises. Where jobs
    /// are taken or refused by this size, one that asks for all of it must be refused.
    fn usable_size(&self, pool: &Pool, advertised: &Resources) -> Resources {
        if self.has_placeholders() {
            less_kernel_memory(pool, advertised)
        } else {
            advertised.clone()
        }
    }

    /// Which of the scheduler's settings a node keeps for life.
    fn fixed_at_launch(&self) -> FixedAtLaunch {
        FixedAtLaunch::Block
    }
}

/// The node that a boot script is being written for.
pub(in crate::config) struct NodeSpec<'a> {
    pub(in crate::config) cluster: &'a ClusterName,
    pub(in crate::config) pool_id: &'a PoolId,
    pub(in crate::config) pool: &'a Pool,
    pub(in crate::config) size: &'a Resources,
    pub(in crate::config) machine_features: &'a [String],
}

/// The scheduler's settings that a node is given when it is launched. A change to them retires it.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum FixedAtLaunch {
    /// No change to the scheduler's settings retires a node.
    Nothing,
    /// The `scheduler` block.
    Block,
    /// The `scheduler` block, and the pool's `queues`.
    BlockAndQueues,
}

/// A size less the memory that the kernel keeps, unless the pool states its own.
pub(super) fn less_kernel_memory(pool: &Pool, advertised: &Resources) -> Resources {
    let mut size = advertised.clone();
    if pool.resources.memory_mib == Amount::ZERO {
        size.memory_mib = Amount::whole(size.memory_mib.floor() * 98 / 100);
    }
    size
}

/// Checks that a pool serves at least one queue, and that each has a valid name.
pub(super) fn check_queue_names(
    queues: &[String],
    is_name: fn(&str) -> bool,
    pool: &mut Checker<'_>,
) {
    let (cause, fix) = ("the pool serves no queue", "list at least one under `queues`");
    pool.require(!queues.is_empty(), &["queues"], cause, fix);
    pool.each("queues", queues, is_name, ("a queue name", USE_A_WORD));
}

/// Checks a pool's `worker_flags`. Each of `refused` is a flag, and what to do instead.
pub(super) fn check_worker_flags(pool: &Pool, refused: &[(&str, &str)], block: &mut Checker<'_>) {
    for (index, argument) in pool.worker_flags.iter().enumerate() {
        let at = ["worker_flags", &index.to_string()];
        let flag = argument.split('=').next().unwrap_or_default();
        if let Some((_, fix)) = refused.iter().find(|(it, _)| *it == flag) {
            block.report(&at, Mistake::new(format!("a node can't be given `{flag}`"), *fix));
        }
    }
    check_arguments("worker_flags", &pool.worker_flags, block);
}

/// Checks a list of options for a command, which no shell will split.
pub(super) fn check_arguments(key: &str, arguments: &[String], block: &mut Checker<'_>) {
    for (index, argument) in arguments.iter().enumerate() {
        let (at, is_option) = ([key, &index.to_string()], argument.starts_with('-'));
        let cause = "the list starts with something that is not an option";
        block.require(is_option || index > 0, &at, cause, "start it with a dash");
        let name = argument.split('=').next().unwrap_or_default();
        let cause = "this is passed on as one argument, since no shell splits it";
        let fix = "write each argument as an item of its own, or write --option=value";
        block.require(!is_option || !name.contains(char::is_whitespace), &at, cause, fix);
    }
}

/// Checks a block's `address`, of which `host` is the part that must be a name or an IPv4 address.
pub(super) fn check_address(address: &str, host: &str, block: &mut Checker<'_>) {
    let is_valid = !host.is_empty() && host.split('.').all(is_word);
    let fix = "write the head's private address or name, such as 10.0.0.5";
    block.require(is_valid, &["address"], &format!("`{address}` is not an address"), fix);
}

/// Returns the host of an address that is `HOST` or `HOST:PORT`.
pub(super) fn without_port(address: &str) -> &str {
    let with_port = address.split_once(':').filter(|(_, port)| port.parse::<u16>().is_ok());
    with_port.map_or(address, |(host, _)| host)
}
