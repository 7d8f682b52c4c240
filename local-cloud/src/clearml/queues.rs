//! The stand-in server's answers to `queues.ACTION`.

use serde_json::{Value, json};

use super::records::{
    INVALID_QUEUE, NAME_IN_USE, NO_SUCH_ENDPOINT, QUEUE_NOT_EMPTY, Records, Refusal, select, text,
};

impl Records {
    /// Taking a task from a queue doesn't record who took it, so a worker that dies just then loses
    /// the task.
    pub(super) fn on_queues(&mut self, action: &str, body: &Value) -> Result<Value, Refusal> {
        let id = text(body, "queue");
        let entries = self.queues.get_mut(id).and_then(|it| it["entries"].as_array_mut());
        match (action, entries) {
            ("get_next_task", Some(entries)) if entries.is_empty() => Ok(json!({})),
            ("get_next_task", Some(entries)) => {
                let entry = entries.remove(0);
                // A late word from an earlier worker must not make the next one abort the task.
                let task = self.tasks.get_mut(text(&entry, "task"));
                if let Some(task) = task.filter(|task| task["status"] == "stopped") {
                    task["status"] = "queued".into();
                }
                Ok(json!({"entry": entry}))
            }
            ("delete", Some(entries)) if entries.is_empty() || body["force"] == true => {
                for entry in entries {
                    let task = self.tasks.get_mut(text(entry, "task"));
                    if let Some(task) = task.filter(|task| task["execution"]["queue"] == id) {
                        (task["status"], task["execution"]) = ("created".into(), json!({}));
                    }
                }
                self.queues.remove(id);
                Ok(json!({"deleted": 1}))
            }
            ("delete", Some(_)) => Err(QUEUE_NOT_EMPTY),
            ("get_next_task" | "delete", None) => Err(INVALID_QUEUE),
            ("get_all", _) => {
                let shows_hidden = body["search_hidden"] == true
                    || !body["id"].is_null()
                    || !body["name"].is_null();
                let is_hidden = |queue: &Value| {
                    queue["system_tags"]
                        .as_array()
                        .is_some_and(|it| it.contains(&"k8s-glue".into()))
                };
                let shown = self.queues.values().filter(|it| shows_hidden || !is_hidden(it));
                Ok(json!({"queues": select(shown, body)}))
            }
            ("create", _) => {
                // Names that differ only in letter case are different names here.
                if self.queues.values().any(|queue| queue["name"] == body["name"]) {
                    return Err(NAME_IN_USE);
                }
                let (id, tags) = (self.new_id(), body["system_tags"].as_array().cloned());
                let queue = json!({"id": id, "name": body["name"], "tags": [], "system_tags": tags.unwrap_or_default(), "entries": []});
                self.queues.insert(id.clone(), queue);
                Ok(json!({"id": id}))
            }
            _ => Err(NO_SUCH_ENDPOINT),
        }
    }
}
