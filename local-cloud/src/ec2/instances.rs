//! The actions on instances that exist: listing, starting, stopping and terminating them.

use headcount_core::{
    config::CapacityType,
    model::{End, State as Life},
    units::NodeId,
};
use headcount_sim::region::{Action, Instance, Phase, Refused};
use jiff::Timestamp;

use super::{
    Query, State,
    query::{Xml, invalid, xml},
};

/// Returns EC2's code and name for a state.
pub(crate) fn state_name(state: Life) -> (u8, &'static str) {
    match state {
        Life::Pending => (0, "pending"),
        Life::Running => (16, "running"),
        Life::Stopping => (64, "stopping"),
        Life::Stopped => (80, "stopped"),
        Life::Failed | Life::Terminating => (32, "shutting-down"),
        Life::Gone => (48, "terminated"),
    }
}

fn state_xml(state: Life) -> Xml {
    let (code, name) = state_name(state);
    xml().text("code", code).text("name", name)
}

pub(super) fn not_found(id: &str) -> Refused {
    Refused("InvalidInstanceID.NotFound", format!("The instance ID '{id}' does not exist"))
}

/// Describes an instance as it was in `phase`, which may be out of date, since EC2's listings lag.
pub(super) fn instance_xml(instance: &Instance, phase: Phase) -> Xml {
    // A terminated instance is still listed for a while, but without its address, name or subnet.
    let attached = phase.state < Life::Gone;
    let reason = phase.reason.unwrap_or("");
    let reason = xml().text("code", reason.split(':').next().unwrap_or("")).text("message", reason);
    let name =
        if attached { format!("{}.ec2.internal", instance.hostname()) } else { String::new() };
    let listed = xml()
        .text("instanceId", &instance.id)
        .text("imageId", &instance.image)
        .text("instanceType", instance.machine.name)
        .text("launchTime", phase.boot.0)
        .text("privateDnsName", name)
        .optional("privateIpAddress", attached.then_some(instance.address))
        .optional("subnetId", attached.then_some(instance.subnet.id))
        .optional(
            "instanceLifecycle",
            (instance.capacity_type == CapacityType::Spot).then_some("spot"),
        )
        .optional("capacityReservationId", instance.reservation.as_ref().filter(|_| attached))
        .child("instanceState", &state_xml(phase.state))
        .child("placement", &xml().text("availabilityZone", instance.subnet.zone))
        .tags(&instance.tags);
    if phase.reason.is_some() { listed.child("stateReason", &reason) } else { listed }
}

/// Answers `DescribeInstances`, with EC2's limits on ids and pages. A page's token is its last id.
pub(super) fn describe(state: &mut State, query: &Query) -> Result<Xml, Refused> {
    let known =
        ["instance-id", "instance-state-name", "instance-type", "subnet-id", "availability-zone"];
    let (ids, filters) = (query.list("InstanceId"), query.filters(&known)?);
    let asked = query.number::<usize>("MaxResults")?;
    if asked.is_some() && !ids.is_empty() {
        return Err(Refused(
            "InvalidParameterCombination",
            "instance ids can't go with MaxResults".into(),
        ));
    }
    if asked.is_some_and(|size| !(5..=1000).contains(&size)) || ids.len() > 1000 {
        return Err(invalid("MaxResults is from 5 to 1000, and there are at most 1000 ids"));
    }
    state.region.throttle(Action::Describe, 0, Timestamp::now())?;
    let visible: Vec<_> = state.region.describe(Timestamp::now(), 1.0).collect();
    if let Some(id) = ids.iter().find(|id| visible.iter().all(|(it, _)| it.id.as_str() != **id)) {
        return Err(not_found(id));
    }
    let after = query.get("NextToken").unwrap_or("");
    let mut matching = visible.into_iter().filter(|(instance, phase)| {
        let field = |name: &str| match name {
            "instance-id" => instance.id.to_string(),
            "instance-state-name" => state_name(phase.state).1.to_owned(),
            "instance-type" => instance.machine.name.to_owned(),
            "subnet-id" => instance.subnet.id.to_owned(),
            _ => instance.subnet.zone.to_owned(),
        };
        let id = instance.id.as_str();
        id > after && (ids.is_empty() || ids.contains(&id)) && filters.accept(&instance.tags, field)
    });
    let size =
        asked.map_or(usize::MAX, |size| size.min(state.region.faults.page_size.unwrap_or(size)));
    let page: Vec<_> = matching.by_ref().take(size).collect();
    let token = matching.next().and(page.last()).map(|(instance, _)| &instance.id);
    let reservations = page
        .iter()
        .map(|(instance, phase)| xml().list("instancesSet", [instance_xml(instance, *phase)]));
    Ok(xml().list("reservationSet", reservations).optional("nextToken", token))
}

/// Answers `DescribeInstanceStatus`, which lists only running instances and has no filter for tags.
pub(super) fn status_checks(state: &mut State, query: &Query) -> Result<Xml, Refused> {
    let known = ["attached-ebs-status.status", "instance-status.status", "system-status.status"];
    let filters = query.filters(&known)?;
    if query.number::<usize>("MaxResults")?.is_some_and(|size| !(5..=1000).contains(&size)) {
        return Err(invalid("MaxResults is from 5 to 1000"));
    }
    state.region.throttle(Action::Describe, 0, Timestamp::now())?;
    let running = state.region.instances.values().filter(|it| it.state() == Life::Running);
    let listed = running.filter_map(|instance| {
        let own = if instance.impaired { "impaired" } else { "ok" };
        let field = |name: &str| if name == known[1] { own } else { "ok" }.to_owned();
        let status = xml()
            .text("instanceId", &instance.id)
            .child("instanceStatus", &xml().text("status", own));
        filters.accept(&[].into(), field).then_some(status)
    });
    Ok(xml().list("instanceStatusSet", listed))
}

/// Answers `StopInstances` or `TerminateInstances`, as `how` says, or `StartInstances` if it is
/// `None`.
pub(super) fn change(state: &mut State, query: &Query, how: Option<End>) -> Result<Xml, Refused> {
    let ids: Vec<NodeId> = query.list("InstanceId").into_iter().map(Into::into).collect();
    let states = |state: &State| -> Vec<_> {
        ids.iter().filter_map(|id| state.region.instances.get(id)).map(Instance::state).collect()
    };
    let before = states(state);
    match how {
        Some(how) => state.region.end(how, &ids, Timestamp::now())?,
        None => state.region.start(&ids, Timestamp::now())?,
    }
    let changes = ids.iter().zip(before).zip(states(state)).map(|((id, before), after)| {
        xml()
            .text("instanceId", id)
            .child("previousState", &state_xml(before))
            .child("currentState", &state_xml(after))
    });
    Ok(xml().list("instancesSet", changes))
}
