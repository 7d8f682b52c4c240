//! Translates Ray's resources into ours. It takes a [`Bundle`], Ray's map from resource names to
//! amounts, and returns [`Resources`].

use headcount_core::{
    config::ray,
    units::{Amount, Resources},
};

use super::wire::Bundle;

/// Translates a bundle, and leaves out what no launch could supply.
pub(super) fn from_bundle(bundle: &Bundle) -> Resources {
    bundle.iter().filter_map(|(name, amount)| translate(name, *amount)).collect()
}

/// Whether every amount is one that we can count. Without one of them, a request would seem to fit
/// where it doesn't.
pub(super) fn is_readable(bundle: &Bundle) -> bool {
    bundle
        .iter()
        .all(|(name, amount)| translate(name, *amount).is_some() || translate(name, 0.0).is_none())
}

/// Gives our name and unit for one of Ray's resources. Returns `None` for those that Ray makes up
/// for one node (`node:ADDRESS`) or one placement group, and for the memory of its object store,
/// none of which a pool's size includes.
fn translate(name: &str, amount: f64) -> Option<(String, Amount)> {
    let (name, amount) = match name {
        "CPU" => ("cpus".to_owned(), amount),
        "GPU" => ("gpus".to_owned(), amount),
        "memory" => ("memory_mib".to_owned(), amount / 1_048_576.0),
        _ if name.starts_with("node:")
            || belongs_to_placement_group(name)
            || name == "object_store_memory" =>
        {
            return None;
        }
        _ => (ray::resource_from_ray(name), amount),
    };
    Some((name, amount.try_into().ok()?))
}

/// Whether this is a resource that Ray made up for room which a placement group has reserved. Such
/// a name ends in the group's id, as in `CPU_group_0_ID`. The id is checked because a user's own
/// resource may have `_group` in its name.
pub(super) fn belongs_to_placement_group(name: &str) -> bool {
    let is_id = |text: &str| text.len() >= 32 && text.bytes().all(|it| it.is_ascii_hexdigit());
    name.rsplit_once('_').is_some_and(|(rest, id)| rest.contains("_group") && is_id(id))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_custom_resource_may_have_group_in_its_name() {
        let id = "4482dec0faaf5ead891ff1659a9501000000";
        let names =
            [format!("CPU_group_0_{id}"), format!("bundle_group_{id}"), "gpu_group_a".into()];
        let kept = from_bundle(&names.into_iter().map(|name| (name, 1.0)).collect());
        assert_eq!(kept, [("gpu_group_a".to_owned(), Amount::whole(1))].into_iter().collect());
    }
}
