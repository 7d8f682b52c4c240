//! Reads Grid Engine's *access lists*, which name users and Unix groups. Queues, parallel
//! environments and quotas refer to them.

use std::collections::{BTreeSet, HashMap};

use headcount_core::ports::Unknown;

use super::{GridEngine, objects::Object, pattern, qstat::Listing};

/// All of the cluster's access lists, and what is needed to tell who is on them.
#[derive(Default)]
pub(super) struct AccessLists {
    lists: Vec<Object>,
    /// The Unix groups that access lists name, as the head knows them.
    unix_groups: Vec<UnixGroup>,
    /// The number of each user's primary group, if any access list names a group.
    primary_groups: HashMap<String, String>,
}

struct UnixGroup {
    name: String,
    number: String,
    members: Vec<String>,
}

impl AccessLists {
    /// Whether the user is on an access list that `lists` matches, by name or by primary group.
    pub(super) fn is_on_list(&self, user: &str, lists: &str) -> bool {
        let primary = self.primary_groups.get(user);
        self.has_entry(lists, user, |group| Some(&group.number) == primary)
    }

    /// Whether the access lists of a queue, a host or a parallel environment may let the user in.
    /// A job has the group that it was submitted under, which can be any of its owner's.
    pub(super) fn has_access(&self, user: &str, object: &Object) -> bool {
        let may_be_in = |group: &UnixGroup| {
            self.primary_groups.get(user).is_none_or(|it| *it == group.number)
                || group.members.iter().any(|it| it == user)
        };
        let mut allowed = object.list("user_lists").peekable();
        !object.list("xuser_lists").any(|list| self.is_on_list(user, list))
            && (allowed.peek().is_none() || allowed.any(|it| self.has_entry(it, user, may_be_in)))
    }

    fn has_entry(&self, lists: &str, user: &str, is_in: impl Fn(&UnixGroup) -> bool) -> bool {
        let lists = self.lists.iter().filter(|it| pattern::matches(lists, it.name("name")));
        lists.flat_map(|list| list.list("entries")).any(|entry| match entry.strip_prefix('@') {
            Some(name) => self.unix_groups.iter().any(|it| it.name == name && is_in(it)),
            None => entry == user,
        })
    }
}

impl GridEngine {
    /// Fetches the lists, and the groups of the owners of these jobs.
    pub(super) async fn access_lists(&self, listing: &Listing) -> Result<AccessLists, Unknown> {
        let lists = self.show_all("-sul", "-su").await?;
        let entries = lists.iter().flat_map(|list| list.list("entries"));
        let names: BTreeSet<_> = entries.filter_map(|entry| entry.strip_prefix('@')).collect();
        if names.is_empty() {
            return Ok(AccessLists { lists, ..AccessLists::default() });
        }
        let rows = async |database, names: BTreeSet<&str>| {
            let words: Vec<_> = ["getent", "--", database].into_iter().chain(names).collect();
            // `getent` exits with 2 if any name is unknown.
            self.shell.run_allowing(&words, 2).await
        };
        let owners = listing.waiting.iter().chain(&listing.started).map(|row| row.owner.as_str());
        let (groups, users) =
            (rows("group", names).await?, rows("passwd", owners.collect()).await?);
        let groups = groups.lines().filter_map(|line| {
            let [name, _, number, members] = line.split(':').collect::<Vec<_>>()[..] else {
                return None;
            };
            let members = members.split(',').map(str::to_owned).collect();
            Some(UnixGroup { name: name.to_owned(), number: number.to_owned(), members })
        });
        let users = users.lines().filter_map(|line| {
            let [name, _, _, group, ..] = line.split(':').collect::<Vec<_>>()[..] else {
                return None;
            };
            Some((name.to_owned(), group.to_owned()))
        });
        Ok(AccessLists { unix_groups: groups.collect(), primary_groups: users.collect(), lists })
    }
}
