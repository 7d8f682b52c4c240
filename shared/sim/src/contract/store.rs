//! The suite for a `Store`. It takes an empty store, and panics unless writes are conditional and
//! atomic, listings are complete and in order, and the largest items fit.

use headcount_core::{
    model::{Event, Host, HostState, Report, Sighting},
    ports::{Commit, Kind, MAX_WRITES, Record, Store, Stored, Version, Write},
    units::{Digest, Duration, Resources},
};
use jiff::Timestamp;

/// The time of the test's items. It is far in the future, so that a real table never expires them.
const NOW: Timestamp = Timestamp::constant(4_000_000_000, 0);

/// Runs the suite on a store that has nothing in it.
pub async fn store(store: &dyn Store) {
    writes_only_over_the_version_read(store).await;
    commits_all_or_nothing(store).await;
    lists_every_page_in_order(store).await;
    holds_the_report_of_the_largest_cluster(store).await;
    store.wake().await.unwrap();
}

/// Makes a line of history to use as an item. The number decides its key, and `why` only its value.
fn event(number: u64, why: &str) -> Record {
    Event::new(NOW + Duration::seconds(number), "contract", "happened", why).into_record()
}

fn put(record: Record, expect: Option<&Version>) -> Write {
    Write::Put { record, expect: expect.cloned() }
}

async fn must_commit(store: &dyn Store, writes: Vec<Write>) -> Version {
    let Commit::Done(version) = store.commit(writes).await.unwrap() else { panic!("a conflict") };
    version
}

/// Nothing takes a lock, so this rule is all that keeps two writers from undoing each other's work.
async fn writes_only_over_the_version_read(store: &dyn Store) {
    let key = event(0, "").key();
    assert_eq!(store.get(&key).await.unwrap(), None);
    let first = must_commit(store, vec![put(event(0, "first"), None)]).await;
    let second = must_commit(store, vec![put(event(0, "second"), Some(&first))]).await;
    assert_ne!(first, second);

    let delete = |expect: &Version| Write::Delete { key: key.clone(), expect: expect.clone() };
    for stale in [put(event(0, "late"), None), put(event(0, "late"), Some(&first)), delete(&first)]
    {
        assert_eq!(store.commit(vec![stale]).await.unwrap(), Commit::Conflict);
    }
    let item = store.get(&key).await.unwrap().unwrap();
    assert_eq!((&item.version, &item.record), (&second, &event(0, "second")));

    must_commit(store, vec![delete(&second)]).await;
    let revival = put(event(0, "late"), Some(&second));
    assert_eq!(store.commit(vec![revival]).await.unwrap(), Commit::Conflict);
}

/// A plan and its launches are written together, and one without the other would be wrong.
async fn commits_all_or_nothing(store: &dyn Store) {
    let version = must_commit(store, vec![put(event(1, "kept"), None)]).await;
    let mixed = vec![put(event(2, "lost"), None), put(event(1, "lost"), None)];
    assert_eq!(store.commit(mixed).await.unwrap(), Commit::Conflict);
    let too_many = (2..).take(MAX_WRITES + 1).map(|number| put(event(number, "lost"), None));
    assert!(store.commit(too_many.collect()).await.is_err());
    assert_eq!(store.get(&event(2, "").key()).await.unwrap(), None);
    must_commit(store, vec![Write::Delete { key: event(1, "").key(), expect: version }]).await;
}

async fn lists_every_page_in_order(store: &dyn Store) {
    // These come to two megabytes, and a page of DynamoDB's holds one.
    let events: Vec<_> = (100..200).map(|number| event(number, &"x".repeat(20_000))).collect();
    must_commit(store, events.iter().rev().map(|event| put(event.clone(), None)).collect()).await;
    for skip in [0, 70] {
        let from = if skip == 0 { String::new() } else { events[skip].key().id };
        let listed = store.list(Kind::History, &from).await.unwrap();
        assert!(listed.iter().map(|item| &item.record).eq(&events[skip..]));
    }
    assert_eq!(store.list(Kind::Node, "").await.unwrap(), []);
}

async fn holds_the_report_of_the_largest_cluster(store: &dyn Store) {
    let report = |nodes: u32| {
        // The ids are as random as real ones and the hosts differ, so that the report doesn't
        // compress better than a real one would.
        let hosts = (0..u64::from(nodes)).map(|number| {
            let (id, busy) = (format!("i-0{}", Digest::of(&number)), number % 4 > 0);
            let free = Resources::new(number % 16, number % 16 * 1900, 0);
            let host = Some(Host::new(HostState::Open, busy, true, free));
            let idle_since = (!busy).then(|| NOW + Duration::millis(number % 149 * 2013));
            (id.into(), Sighting { host, idle_since, ..Sighting::default() })
        });
        Report { hosts: hosts.collect(), ..Report::default() }.into_record()
    };
    // The first report is too large for one DynamoDB item, so it is stored in chunks. The smaller
    // ones that replace it must leave nothing of it to be read.
    let (too_large, mut version) = (report(45_000), None);
    for report in [too_large.clone(), report(headcount_core::config::MAX_NODES), report(1)] {
        let read = version.take();
        version = Some(must_commit(store, vec![put(report.clone(), read.as_ref())]).await);
        let stale = put(too_large.clone(), read.as_ref());
        assert_eq!(store.commit(vec![stale]).await.unwrap(), Commit::Conflict);
        assert!(store.get(&report.key()).await.unwrap().is_some_and(|item| item.record == report));
    }
}
