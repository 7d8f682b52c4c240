//! Small helpers and limits that several adapters share.

use std::{
    collections::HashSet,
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use futures::{FutureExt, StreamExt, stream};
use headcount_core::{
    model::{Holding, RunningJob},
    ports::{Failures, Member, Unknown, VerbError, View},
};

/// The most that a command may print on one stream, or ClearML send in one reply. The longest
/// listing is Grid Engine's, at about 500 bytes for each job, so half a million jobs fit.
pub(crate) const MAX_REPLY_BYTES: usize = 256 << 20;

/// How long a view waits to learn whose jobs are whose. Scaling matters more than the names.
pub(crate) const NAMES_TIMEOUT: Duration = Duration::from_secs(5);

/// Reports an error against every member of a batch, or nothing if the batch succeeded. This suits
/// a command that doesn't say which of its nodes it failed for.
pub(crate) fn all_failed(members: &[Member], result: Result<(), Unknown>) -> Failures<VerbError> {
    let Err(error) = result else { return Failures::new() };
    members.iter().map(|member| (member.id.clone(), error.clone().into())).collect()
}

/// Makes one call for each member, a few at a time, and returns the failures. This suits a
/// scheduler that has no call for a batch.
pub(crate) async fn for_each<'a, F: Future<Output = Result<(), VerbError>>>(
    members: impl IntoIterator<Item = &'a Member>,
    call: impl Fn(&'a Member) -> F,
) -> Failures<VerbError> {
    const AT_ONCE: usize = 8;
    let calls = members
        .into_iter()
        .map(|member| call(member).map(|result| Some((member.id.clone(), result.err()?))));
    let results: Vec<_> = stream::iter(calls.collect::<Vec<_>>()).buffered(AT_ONCE).collect().await;
    results.into_iter().flatten().collect()
}

/// Stands for whatever keeps those busy hosts busy that none of the `named` jobs is on, so that
/// they are not taken to be idle.
pub(crate) fn unnamed_work(view: &View, named: &[RunningJob]) -> RunningJob {
    let known: HashSet<_> = named.iter().flat_map(|job| &job.hosts).map(|(id, _)| id).collect();
    let others = view.hosts.iter().filter(|(id, host)| host.busy && !known.contains(id));
    let hosts = others.map(|(id, _)| (id.clone(), Holding::Unstated)).collect();
    RunningJob { hosts, ..RunningJob::default() }
}

/// Locks what an adapter remembers between calls, even if an earlier holder panicked. The guard
/// must not be held across an await.
pub(crate) fn lock<T>(memory: &Mutex<T>) -> MutexGuard<'_, T> {
    memory.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The error for a view that is asked for before `note_pools`. An adapter that needs the pools to
/// read demand must not report an empty queue in the meantime.
pub(crate) fn pools_unknown() -> Unknown {
    Unknown("the pools are not known yet".to_owned())
}

/// Returns `text` if it is one short word, as a version or a host name is. What the head says of
/// itself may end up in a boot script, and any of Ray's users can write it.
pub(crate) fn plain_word(text: &str) -> Option<String> {
    let word = text.trim();
    let is_plain = word.starts_with(|c: char| c.is_ascii_alphanumeric())
        && word.chars().all(|c| c.is_ascii_alphanumeric() || ".-_+".contains(c));
    (is_plain && word.len() <= 253).then(|| word.to_owned())
}

/// Returns a host name without its domain. Names are compared this way because the cloud and the
/// scheduler may each add a different domain.
pub(crate) fn short_hostname(hostname: &str) -> &str {
    hostname.split('.').next().unwrap_or(hostname)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_plain_word_is_passed_on() {
        for word in ["24.11.5", "3.0.0.dev0+ab", "ip-10-0-0-5.ec2.internal"] {
            assert_eq!(plain_word(&format!("{word}\n")).as_deref(), Some(word));
        }
        for text in ["", "2 3", "a\nb", "--pre", "$HOME", "1;2", &"1".repeat(254)] {
            assert_eq!(plain_word(text), None, "{text}");
        }
    }
}
