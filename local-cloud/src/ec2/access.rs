//! Works out which permissions IAM would require for an EC2 call: an action on each resource that
//! the call uses or makes. MiniStack never sees these calls, so the tests compare the result with
//! the policies in the template.

use headcount_sim::region::Tags;

use super::{Access, Query, State, templates};
use crate::names::{ACCOUNT, REGION};

impl Access {
    /// The permission for an action on a resource that exists. `resource` is `TYPE/ID`, and `tags`
    /// are those that it has.
    pub fn to(action: &str, resource: &str, tags: &Tags) -> Self {
        Self::with(action, resource, "aws:ResourceTag", tags)
    }

    fn with(action: &str, resource: &str, prefix: &str, tags: &Tags) -> Self {
        // The ARN of an image has no account in it.
        let account = if resource.starts_with("image/") { "" } else { ACCOUNT };
        Self {
            action: format!("ec2:{action}"),
            resource: format!("arn:aws:ec2:{REGION}:{account}:{resource}"),
            context: tags
                .iter()
                .map(|(key, value)| (format!("{prefix}/{key}"), value.clone()))
                .collect(),
        }
    }
}

/// The permissions for making a resource of this kind. Tagging it as it is made takes `CreateTags`
/// too.
fn creating(action: &str, kind: &str, query: &Query) -> Vec<Access> {
    let tags = query.tags_for(kind);
    let access = |action| Access::with(action, &format!("{kind}/*"), "aws:RequestTag", &tags);
    let mut tagging = access("CreateTags");
    tagging.context.insert("ec2:CreateAction".into(), action.into());
    [access(action)].into_iter().chain((!tags.is_empty()).then_some(tagging)).collect()
}

/// Returns every permission that the call requires.
pub(super) fn needed(state: &State, action: &str, query: &Query) -> Vec<Access> {
    let template = |action, query: &Query| {
        let found = templates::find(state, query).ok()?;
        Some(Access::to(action, &format!("launch-template/{}", found.id), &found.tags))
    };
    let launching = |action, specification: &Query| {
        let used = [
            "image/ami",
            "subnet/subnet",
            "security-group/sg",
            "key-pair/key",
            "network-interface/*",
            "placement-group/group",
            "capacity-reservation/cr",
        ];
        let mut accesses =
            ["instance", "volume"].map(|kind| creating(action, kind, query)).concat();
        accesses.extend(used.map(|resource| Access::to(action, resource, &Tags::new())));
        accesses.extend(template(action, specification));
        accesses
    };
    match action {
        "CreateLaunchTemplate" => creating(action, "launch-template", query),
        "DeleteLaunchTemplate" => template(action, query).into_iter().collect(),
        "CreatePlacementGroup" => creating(action, "placement-group", query),
        "DeletePlacementGroup" => {
            let name = query.get("GroupName").unwrap_or_default();
            let group = state.placement_groups.get(name).cloned().unwrap_or_default();
            vec![Access::to(action, &format!("placement-group/{name}"), &group.tags)]
        }
        // AWS requires the caller of `CreateFleet` to be allowed `RunInstances` too.
        "CreateFleet" => {
            let specification = query.under("LaunchTemplateConfigs.1.LaunchTemplateSpecification");
            let both = ["CreateFleet", "RunInstances"].map(|it| launching(it, &specification));
            [creating(action, "fleet", query), both.concat()].concat()
        }
        "RunInstances" => launching(action, &query.under("LaunchTemplate")),
        // These actions can't be limited to particular resources.
        _ if action.starts_with("Describe")
            || matches!(action, "GetProducts" | "GetGroupsForCapacityReservation") =>
        {
            let service = if action == "GetProducts" { "pricing" } else { "ec2" };
            vec![Access {
                action: format!("{service}:{action}"),
                resource: "*".into(),
                context: Tags::new(),
            }]
        }
        _ => {
            let ids = query.list("InstanceId").into_iter().chain(query.get("InstanceId"));
            let tags = |id: &str| state.region.instances.get(&id.into()).map(|it| it.tags.clone());
            ids.map(|id| {
                Access::to(action, &format!("instance/{id}"), &tags(id).unwrap_or_default())
            })
            .collect()
        }
    }
}
