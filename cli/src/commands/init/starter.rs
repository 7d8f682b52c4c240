//! The starter cluster file, which `init` writes when it has no old file to import.
//!
//! It takes what core knows of a scheduler, and the cluster's name. It returns the text of a file
//! that is valid but has placeholder values, and the instructions for setting that scheduler up.

use headcount_core::{config::Starter, units::join};

/// Returns the file's text, and then the instructions to print.
pub(in crate::commands) fn starter(scheduler: &Starter, cluster: &str) -> (String, String) {
    let (kind, keys) = (scheduler.kind, scheduler.keys.join("\n  "));
    let queues = scheduler.queue.map(|it| format!("    queues: [{it}]\n")).unwrap_or_default();
    let secrets = secrets(scheduler, cluster);
    // A name such as `null` needs quotes to stay text.
    let name = serde_saphyr::to_string(&cluster).unwrap_or_default();
    let name = name.trim_end();
    let text = format!(
        "version: 1
cluster: {name}  # the stack's ClusterName
scheduler:
  kind: {kind}
  {keys}
# max_cost_per_month: 1000   # in dollars

pools:
  cpu:
{queues}    max_nodes: 10
    idle_timeout: 5m         # how long a node with no job is kept
    # capacity_type: [spot, on-demand]
    # mounts: [{{source: \"10.0.0.5:/home\", path: /home}}]
{secrets}    aws:
      instance_types: [c5.xlarge, m5.xlarge]  # the cheapest that fits is taken
      subnets: [subnet-0a1]                   # put your own here, and in the next two
      image: ami-0123456789abcdef0            # stock Ubuntu or Debian, as on the head
      security_groups: [sg-0a1b2c3d]
"
    );
    let advice = (scheduler.advice)(cluster);
    (text, format!("Put in your head's address, subnets, image and security groups.\n\n{advice}"))
}

/// The pool's `secrets` block, or nothing if a node needs no secret to join.
fn secrets(scheduler: &Starter, cluster: &str) -> String {
    if scheduler.secrets.is_empty() {
        return String::new();
    }
    let line = |name: &&str| format!("      {name}: ssm:{}\n", Starter::parameter(cluster, name));
    let lines = join(scheduler.secrets.iter().map(line), "");
    format!("    secrets:                 # references, which a node fetches as it boots\n{lines}")
}
