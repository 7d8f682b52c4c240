//! Finds the instances that fail EC2's status checks, which send no event when they change.

use std::collections::BTreeMap;

use headcount_core::units::NodeId;

use crate::{Ec2, error::Error, request::filter};

/// The filter of each check, and its name. A call's filters must all match, so each needs a call.
const CHECKS: [(&str, &str); 3] = [
    ("attached-ebs-status.status", "attached EBS"),
    ("instance-status.status", "instance"),
    ("system-status.status", "system"),
];

impl Ec2 {
    /// Lists all such instances in the account's region, since the call has no filter for tags.
    pub(crate) async fn failing_status_checks(&self) -> Result<BTreeMap<NodeId, String>, Error> {
        let failing = CHECKS.map(async |(key, name)| {
            let call = self.client.describe_instance_status().filters(filter(key, ["impaired"]));
            let found =
                call.max_results(1000).into_paginator().items().send().try_collect().await?;
            let ids = found.into_iter().filter_map(|status| status.instance_id);
            Ok::<_, Error>(
                ids.map(move |id| (id.into(), format!("it fails EC2's {name} status check"))),
            )
        });
        Ok(futures::future::try_join_all(failing).await?.into_iter().flatten().collect())
    }
}
