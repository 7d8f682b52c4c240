//! The stand-in server's answers to `tasks.ACTION`. Most actions change the task's status.

use std::cmp::Reverse;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::records::{
    ALREADY_QUEUED, INVALID_QUEUE, NO_SUCH_ENDPOINT, NO_SUCH_TASK, Records, Refusal,
    WRONG_TASK_STATUS, select, text,
};

/// Whether a task may go from one status to another without `force`.
fn may_change(from: &str, to: &str) -> bool {
    let next: &[&str] = match from {
        "created" => &["queued", "in_progress"],
        "queued" => &["in_progress", "stopped"],
        "in_progress" => &["stopped", "failed", "completed"],
        "stopped" => &["queued", "in_progress", "failed", "completed"],
        "failed" => &["queued", "stopped"],
        _ => &["in_progress"],
    };
    from == to || next.contains(&to)
}

impl Records {
    pub(super) fn on_tasks(&mut self, action: &str, body: &Value) -> Result<Value, Refusal> {
        if action == "get_all" {
            return Ok(json!({"tasks": self.page_of_tasks(body)}));
        }
        let (id, is_forced) = (text(body, "task"), body["force"] == true);
        let task = self.tasks.get_mut(id).ok_or(NO_SUCH_TASK)?;
        let mut message = text(body, "status_message");
        let status = match action {
            "get_by_id" => return Ok(json!({"task": task})),
            "edit" if !is_forced && task["status"] != "created" => return Err(WRONG_TASK_STATUS),
            "edit" | "ping" => {
                if body["runtime"].is_object() {
                    task["runtime"] = body["runtime"].clone();
                }
                return Ok(json!({"updated": 1, "fields": {}}));
            }
            "started" => "in_progress",
            "completed" | "stopped" | "failed" => action,
            // A user's abort only leaves word for the task's worker, if it has one.
            "stop" if task["status"] == "in_progress" && task["last_worker"].is_string() => {
                message = "stopping";
                "in_progress"
            }
            "stop" => "stopped",
            "enqueue" => "queued",
            "dequeue" => return Err(WRONG_TASK_STATUS),
            _ => return Err(NO_SUCH_ENDPOINT),
        };
        if !is_forced && !may_change(text(task, "status"), status) {
            return Err(WRONG_TASK_STATUS);
        }
        if action == "enqueue" {
            self.move_to_queue(id, text(body, "queue"))?;
        }
        let (task, now) = (self.tasks.get_mut(id).ok_or(NO_SUCH_TASK)?, json!(Timestamp::now()));
        (task["status"], task["status_changed"]) = (status.into(), now.clone());
        task["status_reason"] = text(body, "status_reason").into();
        task["status_message"] = message.into();
        Ok(json!({"updated": 1, "fields": {"status": status, "status_changed": now}}))
    }

    fn page_of_tasks(&self, query: &Value) -> Vec<Value> {
        let mut tasks: Vec<_> = self.tasks.values().collect();
        if query["order_by"] == json!(["-status_changed"]) {
            tasks.sort_by_key(|task| {
                Reverse(text(task, "status_changed").parse::<Timestamp>().ok())
            });
        }
        let number = |key| query[key].as_u64().and_then(|it| usize::try_from(it).ok());
        let (page, size) = (number("page").unwrap_or(0), number("page_size").unwrap_or(500));
        select(tasks.into_iter(), query).into_iter().skip(page * size).take(size).collect()
    }

    /// Puts a task at the end of one queue, and takes it out of any other.
    fn move_to_queue(&mut self, task: &str, queue: &str) -> Result<(), Refusal> {
        let entries = self.queues.get(queue).and_then(|it| it["entries"].as_array());
        if entries.ok_or(INVALID_QUEUE)?.iter().any(|entry| entry["task"] == task) {
            return Err(ALREADY_QUEUED);
        }
        for (id, record) in &mut self.queues {
            let Some(entries) = record["entries"].as_array_mut() else { continue };
            entries.retain(|entry| entry["task"] != task);
            entries.extend((id == queue).then(|| json!({"task": task, "added": Timestamp::now()})));
        }
        self.tasks.entry(task.to_owned()).and_modify(|it| it["execution"]["queue"] = queue.into());
        *self.enqueued.entry(task.to_owned()).or_default() += 1;
        Ok(())
    }
}
