//! Finds out what keeps a Ray node busy. It takes a member, and names the actors, the tasks and the
//! placement groups on its raylets.

use headcount_core::ports::{Member, Unknown};

use super::{
    Ray,
    wire::{
        ACTOR_ALIVE, Actor, ActorFilters, ActorsQuery, ActorsReply, Attempt, DEAD, IDLE,
        PLAIN_TASK, StateFilter, TaskFilters, TaskQuery, TaskReply, hex,
    },
};

impl Ray {
    /// Returns a phrase for each. Detached actors come first, since they never end by themselves.
    pub(super) async fn holders(&self, member: &Member) -> Result<Vec<String>, Unknown> {
        let mut raylets = self.gcs.state().await?.nodes;
        raylets
            .retain(|it| it.instance_id == member.id.as_str() && !matches!(it.status, DEAD | IDLE));
        let is_here = |id: &[u8]| raylets.iter().any(|raylet| raylet.id == id);

        let mut actors = self.live_actors().await?;
        actors.retain(|actor| is_here(&actor.node));
        actors.sort_by_key(|actor| !actor.is_detached);
        let mut holders: Vec<_> = actors.iter().map(describe_actor).collect();

        let attempts = self.tasks_in("RUNNING", None).await?;
        holders.extend(attempts.iter().filter_map(|attempt| {
            let (needs, progress) = attempt.needs.as_ref().zip(attempt.progress.as_ref())?;
            (needs.kind == PLAIN_TASK && is_here(&progress.node))
                .then(|| format!("the task {} of job {}", needs.name, hex(&attempt.job)))
        }));

        // A node that holds a bundle has a resource that is named after the group.
        let names = raylets.iter().flat_map(|raylet| raylet.total.keys());
        let groups = names.filter_map(|name| name.strip_prefix("bundle_group_"));
        let groups = groups.filter(|id| !id.contains('_'));
        holders.extend(groups.map(|id| format!("the placement group {id}")));

        let holds_objects = raylets.iter().any(|raylet| {
            raylet.available.get("object_store_memory") < raylet.total.get("object_store_memory")
        });
        holders.extend(holds_objects.then(|| "objects that a job still refers to".to_owned()));
        Ok(holders)
    }

    /// Fetches every actor that is alive.
    pub(super) async fn live_actors(&self) -> Result<Vec<Actor>, Unknown> {
        let query = ActorsQuery { filters: Some(ActorFilters { state: ACTOR_ALIVE }) };
        let ActorsReply { mut actors } =
            self.gcs.call("/ray.rpc.ActorInfoGcsService/GetAllActorInfo", query).await?;
        actors.retain(|actor| actor.state == ACTOR_ALIVE);
        Ok(actors)
    }

    /// Fetches the attempts at tasks whose latest status has this name.
    pub(super) async fn tasks_in(
        &self,
        state: &str,
        limit: Option<i64>,
    ) -> Result<Vec<Attempt>, Unknown> {
        let states = vec![StateFilter { state: state.into() }];
        let filters = Some(TaskFilters { exclude_driver: true, states, ..TaskFilters::default() });
        let method = "/ray.rpc.TaskInfoGcsService/GetTaskEvents";
        let reply: TaskReply = self.gcs.call(method, TaskQuery { limit, filters }).await?;
        Ok(reply.attempts)
    }
}

fn describe_actor(actor: &Actor) -> String {
    let Actor { class, name, .. } = actor;
    let kind = if actor.is_detached { "detached actor" } else { "actor" };
    let named = if name.is_empty() { String::new() } else { format!(" named {name}") };
    format!("the {kind} {class}{named} ({}) of job {}", hex(&actor.id), hex(&actor.job))
}
