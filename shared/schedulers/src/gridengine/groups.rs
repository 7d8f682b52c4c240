//! Keeps each pool's host groups, and works out which hosts a group stands for.
//!
//! A pool has two. `@headcount-CLUSTER_POOL` lists its hosts. `@headcount-CLUSTER.POOL` holds only
//! that group, and is the one in the queues. Release 0.1.0 had only the second, which users' scripts
//! and settings may name. But in a request or a quota, Grid Engine takes the dot for the start of a
//! domain, and by default ignores the rest. There, that name stands for every pool.

use std::collections::HashSet;

use headcount_core::{ports::Unknown, units::PoolId};

use super::{GridEngine, objects::Object, pattern};
use crate::support::short_hostname;

/// Grid Engine allows no cycle among groups. This only guards against a torn listing.
const MAX_DEPTH: u32 = 16;

/// All of the cluster's host groups.
#[derive(Default)]
pub(super) struct HostGroups {
    all: Vec<Group>,
    /// Whether the cell compares names without their domains, by its setting `ignore_fqdn`.
    ignores_domains: bool,
}

struct Group {
    /// Its name, without the `@`.
    name: String,
    /// The short names of the hosts that it lists, and the groups that it lists.
    hosts: HashSet<String>,
    groups: Vec<String>,
}

impl Group {
    fn of(object: &Object) -> Self {
        let (groups, hosts): (Vec<_>, Vec<_>) =
            object.list("hostlist").partition(|it| it.starts_with('@'));
        Self {
            name: object.name("group_name").trim_start_matches('@').to_owned(),
            hosts: hosts.into_iter().map(|it| short_hostname(it).to_owned()).collect(),
            groups: groups.into_iter().map(str::to_owned).collect(),
        }
    }
}

impl HostGroups {
    /// Whether the host is in a group that a user means by `groups`.
    pub(super) fn is_meant(&self, groups: &str, host: &str) -> bool {
        self.has(groups, host, |name| name, MAX_DEPTH)
    }

    /// Whether Grid Engine takes the host to be in a group that `groups` matches.
    pub(super) fn is_matched(&self, groups: &str, host: &str) -> bool {
        let compared = if self.ignores_domains { short_hostname } else { str::trim };
        self.has(groups, host, compared, MAX_DEPTH)
    }

    fn has(&self, groups: &str, host: &str, compared: fn(&str) -> &str, depth: u32) -> bool {
        let groups = compared(groups.trim_start_matches('@'));
        self.all.iter().filter(|it| pattern::matches(groups, compared(&it.name))).any(|group| {
            group.hosts.contains(short_hostname(host))
                || depth > 0
                    && group.groups.iter().any(|it| self.has(it, host, compared, depth - 1))
        })
    }
}

impl GridEngine {
    /// The name of the group that lists a pool's hosts.
    pub(super) fn host_group(&self, pool: &PoolId) -> String {
        format!("{}_{pool}", self.group_prefix)
    }

    /// The name of the group by which a pool's hosts are in its queues.
    pub(super) fn queue_group(&self, pool: &PoolId) -> String {
        format!("{}.{pool}", self.group_prefix)
    }

    pub(super) async fn host_groups(&self) -> Result<HostGroups, Unknown> {
        let all = self.show_all("-shgrpl", "-shgrp").await?.iter().map(Group::of).collect();
        let bootstrap = self.shell.run(&["cat", &self.cell_file("bootstrap")]).await?;
        let setting = bootstrap.lines().find_map(|line| line.strip_prefix("ignore_fqdn"));
        let ignores_domains = setting.is_none_or(|it| !it.trim().eq_ignore_ascii_case("false"));
        Ok(HostGroups { all, ignores_domains })
    }

    /// Makes the pool's two groups, or finishes making them. `groups` are those that exist. Hosts
    /// that release 0.1.0 has put in the outer one move to the inner, and stay in their queues.
    pub(super) async fn set_up_groups(
        &self,
        pool: &PoolId,
        groups: &[Object],
    ) -> Result<(), Unknown> {
        let (inner, outer) = (self.host_group(pool), self.queue_group(pool));
        let entries = |name: &str| -> Option<Vec<_>> {
            Some(groups.iter().find(|it| it.name("group_name") == name)?.list("hostlist").collect())
        };
        let definition = |name: &str, hosts: &str| format!("group_name {name}\nhostlist {hosts}\n");
        let listed = entries(&inner);
        if listed.is_none() {
            let first = self.resolve_first_placeholder(pool).await?;
            self.qconf_from_file("-Ahgrp", &definition(&inner, &first)).await?;
        }
        let Some(mut old) = entries(&outer) else {
            return self.qconf_from_file("-Ahgrp", &definition(&outer, &inner)).await;
        };
        if old == [&inner] {
            return Ok(());
        }
        // Given a list with a host that is already there, `qconf -aattr` skips the rest.
        let (listed, first) = (listed.unwrap_or_default(), self.placeholder_name(pool));
        old.retain(|it| *it != inner && short_hostname(it) != first && !listed.contains(it));
        if !old.is_empty() {
            // That release didn't make them submit hosts.
            self.shell.run_allowing(&["qconf", "-as", &old.join(",")], 1).await?;
            self.qconf(&["-aattr", "hostgroup", "hostlist", &old.join(" "), &inner]).await?;
        }
        self.qconf_from_file("-Mhgrp", &definition(&outer, &inner)).await
    }
}
