//! The two actions that make instances. headcount calls `CreateFleet`, and `RunInstances` only as a
//! dry run. Tests call that to play somebody else in the same account.

use std::collections::BTreeSet;

use headcount_core::config::CapacityType;
use headcount_sim::region::{Fleet, FleetReply, Place, Refused};
use jiff::Timestamp;

use super::{
    Query, State, catalogue,
    instances::instance_xml,
    network, placement_groups,
    query::{Xml, invalid, xml},
    reservations, templates, user_data,
};

/// The one key pair that the account has.
const KEY_PAIR: &str = "admin";

/// Reads the instance type and the subnet to launch in, with a default for each.
fn place(query: &Query) -> Result<Place, Refused> {
    let machine = catalogue::machine_type(query.get("InstanceType").unwrap_or("m5.large"))?;
    Ok(Place { machine, subnet: catalogue::subnet(query.get("SubnetId").unwrap_or("subnet-0a1"))? })
}

/// The parts of a request that each name a type and a subnet.
fn choices(query: &Query) -> Vec<Query> {
    let overrides = query.under("LaunchTemplateConfigs.1").items("Overrides");
    if overrides.is_empty() { vec![query.clone()] } else { overrides }
}

fn placement_group<'a>(choice: &'a Query, data: &'a Query) -> Option<&'a str> {
    choice.get("Placement.GroupName").or(data.get("Placement.GroupName"))
}

/// Checks a request as EC2 would, and turns it into a launch in the simulated region. `data` has
/// the machine's own settings, which come from a launch template or from the request itself.
fn fleet(state: &State, query: &Query, data: &Query, count: usize) -> Result<Fleet, Refused> {
    let choices = choices(query);
    let places = choices.iter().map(place).collect::<Result<Vec<_>, _>>()?;
    let groups: Vec<_> = choices.iter().map(|it| placement_group(it, data)).collect();
    let reservation = reservations::target(state, data, &groups)?;
    for (place, group) in places.iter().zip(groups) {
        network::check_interfaces(data, place.machine)?;
        group.map(|name| placement_groups::check(state, name, *place)).transpose()?;
    }
    let has_interfaces = !data.items("NetworkInterface").is_empty();
    if has_interfaces && !data.list("SecurityGroupId").is_empty() {
        let message = "Network interfaces and instance-level security groups may not both be given";
        return Err(Refused("InvalidParameterCombination", message.into()));
    }
    if data.get("CpuOptions.CoreCount").is_some()
        && places
            .iter()
            .any(|it| it.machine.threads_per_core == 1 || it.machine.name.contains(".metal"))
    {
        return Err(Refused("UnsupportedOperation", "The type does not support CpuOptions".into()));
    }
    if let Some(name) = data.get("KeyName").filter(|name| *name != KEY_PAIR) {
        let message = format!("The key pair '{name}' does not exist");
        return Err(Refused("InvalidKeyPair.NotFound", message));
    }
    let mut tags = data.tags_for("instance");
    tags.extend(query.tags_for("instance"));
    Ok(Fleet {
        token: query.get("ClientToken").map(str::to_owned),
        places,
        capacity_type: if reservation.is_some() {
            CapacityType::Reserved
        } else {
            CapacityType::OnDemand
        },
        reservation,
        count,
        least: None,
        image: data.required("ImageId")?.to_owned(),
        user_data: user_data::unpacked(&user_data::as_sent(data)?),
        tags,
    })
}

/// Launches in the region. The user data and the devices are noted whatever the result, since
/// machines may be launched by a call whose reply is lost.
fn launch(
    state: &mut State,
    fleet: Fleet,
    data: &Query,
    query: &Query,
) -> Result<FleetReply, Refused> {
    state.sent_user_data.insert(fleet.user_data.clone(), user_data::as_sent(data)?);
    let before: BTreeSet<_> = state.region.instances.keys().cloned().collect();
    let reply = state.region.create_fleet(fleet, Timestamp::now());
    let new = state.region.instances.keys().filter(|id| !before.contains(id));
    for id in new.cloned().collect::<Vec<_>>() {
        state.attach_devices(&id, data, query);
        let subnet = state.region.instances[&id].subnet.id;
        let choice =
            choices(query).into_iter().find(|it| place(it).is_ok_and(|it| it.subnet.id == subnet));
        let name = choice.as_ref().and_then(|choice| placement_group(choice, data));
        if let Some(group) = name.and_then(|name| state.placement_groups.get_mut(name)) {
            group.instances.push(id);
        }
    }
    reply
}

/// Answers `CreateFleet` for a fleet of the type `instant`, which launches once and isn't
/// maintained. A shortage doesn't fail the call: the reply lists errors beside whatever was
/// launched.
pub(super) fn create_fleet(state: &mut State, query: &Query) -> Result<Xml, Refused> {
    if query.get("Type") != Some("instant") {
        return Err(invalid("the local cloud has only instant fleets"));
    }
    let config = query.under("LaunchTemplateConfigs.1");
    let specification = config.under("LaunchTemplateSpecification");
    specification.required("Version")?;
    let data = &templates::find(state, &specification)?.data.clone();
    let target = query.under("TargetCapacitySpecification");
    let market = target.required("DefaultTargetCapacityType")?;
    if (market == "capacity-block")
        != (data.get("InstanceMarketOptions.MarketType") == Some("capacity-block"))
    {
        let message = "The target capacity type does not match the template's market type";
        return Err(Refused("InvalidFleetConfig", message.into()));
    }
    let options = query.under(if market == "spot" { "SpotOptions" } else { "OnDemandOptions" });
    let least = options.number("MinTargetCapacity")?;
    if least.is_some()
        && options.get("SingleAvailabilityZone").or(options.get("SingleInstanceType"))
            != Some("true")
    {
        return Err(Refused(
            "InvalidFleetConfig",
            "MinTargetCapacity needs a single zone or type".into(),
        ));
    }
    let count =
        target.number("TotalTargetCapacity")?.ok_or_else(|| invalid("no TotalTargetCapacity"))?;
    let mut fleet = Fleet { least, ..fleet(state, query, data, count)? };
    if market == "spot" {
        (fleet.capacity_type, fleet.reservation) = (CapacityType::Spot, None);
    }
    let reply = launch(state, fleet, data, query)?;

    let entry = |place: &Place| {
        let overrides =
            xml().text("instanceType", place.machine.name).text("subnetId", place.subnet.id);
        xml()
            .text("lifecycle", market)
            .child("launchTemplateAndOverrides", &xml().child("overrides", &overrides))
    };
    let groups = reply.launched.chunk_by(|a, b| a.0 == b.0).map(|group| {
        let place = &group[0].0;
        entry(place)
            .text("instanceType", place.machine.name)
            .texts("instanceIds", group.iter().map(|(_, id)| id))
    });
    let errors = (reply.errors.iter()).map(|(place, Refused(code, message))| {
        entry(place).text("errorCode", code).text("errorMessage", message)
    });
    Ok(xml()
        .text("fleetId", "fleet-local")
        .list("fleetInstanceSet", groups)
        .list("errorSet", errors))
}

/// Checks a dry run of `RunInstances`, whose settings may be in a launch template.
pub(super) fn check_run_instances(state: &State, query: &Query) -> Result<(), Refused> {
    let specification = query.under("LaunchTemplate");
    let data = if specification.0.is_empty() {
        query
    } else {
        &templates::find(state, &specification)?.data
    };
    // With a card in the template, the subnet can be given only on a card.
    let card = query.under("NetworkInterface.1");
    if query.get("SubnetId").is_some() && !data.items("NetworkInterface").is_empty() {
        let message = "Network interfaces and an instance-level subnet ID may not both be given";
        return Err(Refused("InvalidParameterCombination", message.into()));
    }
    card.get("SubnetId").map(catalogue::subnet).transpose()?;
    fleet(state, query, data, 1).map(drop)
}

/// Answers `RunInstances`. Unlike `CreateFleet`, it fails if nothing could be launched.
pub(super) fn run_instances(state: &mut State, query: &Query) -> Result<Xml, Refused> {
    let count = query.number("MaxCount")?.ok_or_else(|| invalid("no MaxCount"))?;
    let least = query.number("MinCount")?;
    let fleet = Fleet { least, ..fleet(state, query, query, count)? };
    let mut reply = launch(state, fleet, query, query)?;
    if let Some((_, refusal)) = reply.errors.pop().filter(|_| reply.launched.is_empty()) {
        return Err(refusal);
    }
    let mut listed = vec![];
    for (_, id) in &reply.launched {
        if let Some(instance) = state.region.instances.get(id) {
            listed.push(instance_xml(instance, instance.phase()));
        }
    }
    Ok(xml().text("reservationId", "r-local").list("instancesSet", listed))
}
