//! Finds out what a pool could launch on Azure. It takes the pool's `azure` block, and returns its
//! [`Stock`]: a size for each combination of instance type, subnet and capacity type.
//!
//! Azure calls an instance type a VM size, and lists those among the *SKUs*, the products that it
//! sells in a region.

use headcount_core::{
    config::{self, CapacityType},
    model::{Listing, Offer, Stock},
    units::{Amount, Resources},
};
use headcount_rest::{Error, items, text};
use serde_json::Value;

use crate::Azure;

impl Azure {
    /// Looks up the pool's stock. It is an error if the region lacks one of its types. There are no
    /// prices, since Resource Manager has no price list.
    pub(crate) async fn look_up_stock(
        &self,
        azure: &config::Azure,
        capacity_types: &[CapacityType],
    ) -> Result<Stock, Error> {
        let location = azure.location.to_lowercase();
        let filter = format!("location eq '{location}'");
        let skus = self
            .api
            .list(&self.subscription_path("Microsoft.Compute/skus"), &[("$filter", &filter)])
            .await?;
        let mut listings = vec![];
        for name in &azure.instance_types {
            let sku = skus.iter().find(|sku| {
                sku["resourceType"] == "virtualMachines" && sku["name"] == name.as_str()
            });
            let sku = sku.ok_or_else(|| {
                Error::settings(format!("{location} has no size {name}; letter case matters"))
            })?;
            for (subnet, &capacity_type) in azure
                .subnets
                .iter()
                .flat_map(|it| capacity_types.iter().map(move |kind| (it, kind)))
            {
                let offer = Offer {
                    instance_type: name.clone(),
                    capacity_type,
                    zone: location.as_str().into(),
                    subnet: subnet.clone(),
                };
                listings.push(Listing {
                    offer,
                    size: size(sku),
                    price_per_hour: None,
                    threads_per_core: None,
                });
            }
        }
        Ok(Stock { image: azure.image.clone(), launch_template: None, listings })
    }
}

/// The resources of a VM size, from its SKU's list of capabilities.
fn size(sku: &Value) -> Resources {
    let amount = |name: &str| {
        let capability = items(&sku["capabilities"]).iter().find(|it| it["name"] == name)?;
        Amount::try_from(text(&capability["value"]).parse::<f64>().ok()?).ok()
    };
    // Some sizes are *constrained*: only a part of their CPUs is switched on.
    let cpus = amount("vCPUsAvailable").or_else(|| amount("vCPUs"));
    let [cpus, memory_mib, gpus] =
        [cpus, amount("MemoryGB").map(|it| it.times(1024)), amount("GPUs")]
            .map(|it| it.unwrap_or_default().floor());
    Resources::new(cpus, memory_mib, gpus)
}
