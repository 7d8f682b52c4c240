//! Asks the agent about one job or node, through the table. It takes the id, and returns where the
//! job stands or what runs on the node, or why there is no answer.

use std::hash::{BuildHasher, RandomState};

use headcount_core::{
    model::{ChangeCounter, JobPart, Question, Reply},
    ports::{Clock, Stored, Unknown, Write},
    table::{Read, Table},
    units::{Duration, NodeId},
};
use headcount_store::SystemClock;

/// How long the agent has to take a question up, beyond the pause between two of its passes.
const TIME_TO_NOTICE: Duration = Duration::seconds(10);
/// How long it then has to answer. A scheduler's command may take a minute.
const TIME_TO_ANSWER: Duration = Duration::seconds(75);
const PAUSE: Duration = Duration::millis(250);

/// Returns the job's parts, of which there are none if the scheduler doesn't know it. An error
/// completes a sentence that ends in "because".
pub(super) async fn about_job(
    table: Table<'_>,
    job: &str,
    poll_interval: Duration,
) -> Result<Vec<JobPart>, String> {
    match ask(table, job, false, poll_interval).await? {
        Reply::Found { parts } => Ok(parts),
        _ => Ok(vec![]),
    }
}

/// Returns the first few things that keep the node's host busy, and how many more there are.
pub(super) async fn about_node(
    table: Table<'_>,
    node: &NodeId,
    poll_interval: Duration,
) -> Result<(Vec<String>, u32), String> {
    match ask(table, node.as_str(), true, poll_interval).await? {
        Reply::Holds { work, more } => Ok((work, more)),
        // An older agent takes the node for a job.
        _ => Err("the agent needs an upgrade".to_owned()),
    }
}

/// Returns the scheduler's answer.
async fn ask(
    table: Table<'_>,
    job: &str,
    is_about_node: bool,
    poll_interval: Duration,
) -> Result<Reply, String> {
    let cannot_ask = |error| format!("the agent could not be asked ({error})");
    // Every `RandomState` has a random key. The id is kept to what any reader of JSON holds
    // exactly.
    let id = RandomState::new().hash_one(job) >> 11;
    let question = Question {
        id,
        job: job.to_owned(),
        is_about_node,
        asked_at: SystemClock.now(),
        reply: Reply::Unseen,
    };
    let stored = table.replace(None, question).await.map_err(cannot_ask)?;
    let mut question = stored.ok_or("another question had the same id")?;

    let waited = announce_and_wait(table, &mut question, poll_interval).await;
    // If this fails, the item expires by itself.
    let key = Question::clone(&question).into_record().key();
    let _ = table.0.commit(vec![Write::Delete { key, expect: question.version.clone() }]).await;

    match &question.reply {
        Reply::Found { .. } | Reply::Holds { .. } => Ok(question.reply.clone()),
        Reply::Failed { error } => Err(format!("the agent can't read the scheduler ({error})")),
        Reply::LookingUp => {
            waited.map_err(cannot_ask)?;
            Err("the agent took the question up, but did not answer in time".to_owned())
        }
        Reply::Unseen => {
            waited.map_err(cannot_ask)?;
            Err("the agent did not answer: it is down, is held up, or needs an upgrade".to_owned())
        }
    }
}

/// Tells the agent of the question, and reads it again until it is answered or the time is up.
async fn announce_and_wait(
    table: Table<'_>,
    question: &mut Read<Question>,
    poll_interval: Duration,
) -> Result<(), Unknown> {
    let id = question.id;
    let announce = |counter: Option<&ChangeCounter>| {
        Some(ChangeCounter { question: Some(id), ..counter.copied().unwrap_or_default() })
    };
    table.update(table.only().await?, announce).await?;

    let to_notice = poll_interval.as_millis().saturating_add(TIME_TO_NOTICE.as_millis());
    let stages = [(Reply::Unseen, to_notice), (Reply::LookingUp, TIME_TO_ANSWER.as_millis())];
    for (stage, millis) in stages {
        for _ in 0..millis / PAUSE.as_millis() {
            if question.reply != stage {
                break;
            }
            SystemClock.sleep(PAUSE).await;
            let read = table.get(&id.to_string()).await?;
            *question = read.ok_or_else(|| Unknown("the question was deleted".to_owned()))?;
        }
    }
    Ok(())
}
