//! Looks up list prices in GCP's billing catalogue. It takes a machine type and an offer, and returns
//! the price of an hour.
//!
//! GCP prices a machine by its parts: cores, memory, GPUs and local disks. Each part is a *SKU*, and
//! only its description says what it is for. A machine with a part that we can't find has no price,
//! since a wrong one would be worse.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use headcount_core::{
    config::{CapacityType, Gcp},
    model::Offer,
    units::Dollars,
};
use headcount_rest::{Error, Remedy, items, text};
use reqwest::Method;
use serde_json::Value;
use tokio::sync::Mutex;

use crate::{Gce, machine_types::local_disk_count, stock::gpus};

/// The SKUs of Compute Engine. There are tens of thousands, and no way to ask for some.
const SKUS: &str = "v1/services/6F81-5844-456A/skus";
const FIELDS: &str = "nextPageToken,skus(description,serviceRegions,pricingInfo/pricingExpression/tieredRates/unitPrice)";
/// How long one look-up spends on reading them. The next goes on from where it stopped.
const READING_TIME: Duration = Duration::from_secs(12);
/// How long they are kept. Spot prices change once a day at most.
const KEPT_FOR: Duration = Duration::from_hours(6);
/// What a local disk holds, in GiB, and the hours of the month that its price is for.
const LOCAL_DISK_GIB: f64 = 375.0;
const HOURS_IN_A_MONTH: f64 = 730.0;

/// The price of each part, by its region, its capacity type and its name.
pub(crate) type Rates = BTreeMap<(String, CapacityType, String), f64>;

/// As much of the catalogue as this process has read.
#[derive(Default)]
pub(crate) struct PriceList(Mutex<Reading>);

#[derive(Default)]
struct Reading {
    rates: Rates,
    next_page: String,
    finished_at: Option<Instant>,
}

impl Gce {
    /// Returns the price of every part.
    pub(crate) async fn rates(&self) -> Result<Rates, Error> {
        let read = async {
            let reading = &mut *self.prices.0.lock().await;
            reading.finished_at.take_if(|at| at.elapsed() > KEPT_FOR);
            while reading.finished_at.is_none() {
                let request = self.api.request(Method::GET, "cloudbilling", SKUS);
                let query = [("fields", FIELDS), ("pageToken", &reading.next_page)];
                let page = self.api.send(request.query(&query)).await;
                // A token may have expired, so after an error the reading starts again.
                let page = page.inspect_err(|_| reading.next_page.clear())?;
                reading.rates.extend(items(&page["skus"]).iter().filter_map(rates_of).flatten());
                text(&page["nextPageToken"]).clone_into(&mut reading.next_page);
                reading.finished_at = reading.next_page.is_empty().then(Instant::now);
            }
            Ok(reading.rates.clone())
        };
        tokio::time::timeout(READING_TIME, read).await.unwrap_or_else(|_| {
            let message = "GCP's billing catalogue has yet to be read to its end".to_owned();
            Err(Error { remedy: Remedy::Pause, message })
        })
    }
}

/// Reads a SKU such as `Spot Preemptible N2 Instance Core running in Americas`, and returns its rate
/// in each of its regions. The name of that part is `N2 Instance Core`.
fn rates_of(sku: &Value) -> Option<impl Iterator<Item = ((String, CapacityType, String), f64)>> {
    let description = text(&sku["description"]);
    let (name, _) = description
        .split_once(" running in ")
        .or(description.split_once(" in "))
        .unwrap_or((description, ""));
    let spot = name
        .strip_prefix("Spot Preemptible ")
        .or(name.strip_suffix(" attached to Spot Preemptible VMs"));
    let (name, capacity_type) =
        (spot.unwrap_or(name), headcount_rest::capacity_type(spot.is_some()));
    let tiers = items(&sku["pricingInfo"][0]["pricingExpression"]["tieredRates"]);
    let price = &tiers.last()?["unitPrice"];
    let units: f64 = text(&price["units"]).parse().unwrap_or(0.0);
    let rate = units + price["nanos"].as_f64().unwrap_or(0.0) / 1e9;
    let is_part = [" Core", " Ram", " GPU", "Local Storage"].iter().any(|end| name.ends_with(end));
    let regions = items(&sku["serviceRegions"]).iter();
    (is_part && rate > 0.0).then(|| {
        regions.map(move |it| ((text(it).to_owned(), capacity_type, name.to_owned()), rate))
    })
}

/// What a machine is billed for: how much it has of each part, and the names that the part goes by.
pub(crate) struct Parts(Vec<(f64, Vec<String>)>);

impl Parts {
    /// Returns `None` for a type that is billed in some other way.
    pub(crate) fn of(machine_type: &Value, gcp: &Gcp) -> Option<Self> {
        let name = text(&machine_type["name"]);
        let family = family_names(name)?;
        let named = |part| family.iter().map(|it| format!("{it} {part}")).collect();
        // These show two CPUs, and are billed for their share of one.
        let cores = match name {
            "e2-micro" => 0.25,
            "e2-small" => 0.5,
            "e2-medium" => 1.0,
            _ => machine_type["guestCpus"].as_f64()?,
        };
        let mut parts = vec![
            (cores, named("Core")),
            (machine_type["memoryMb"].as_f64()? / 1024.0, named("Ram")),
        ];
        if let (model, count @ 1..) = gpus(machine_type, gcp) {
            parts.push((u32::try_from(count).ok()?.into(), gpu_names(model)?));
        }
        if let disks @ 1.. = u32::try_from(local_disk_count(machine_type)).ok()? {
            // The newer families each have a price of their own for these.
            let is_usual =
                ["a2-", "a3-", "c3-", "c3d-"].iter().any(|start| name.starts_with(start));
            is_usual.then_some(())?;
            parts.push((
                f64::from(disks) * LOCAL_DISK_GIB / HOURS_IN_A_MONTH,
                vec!["SSD backed Local Storage".into()],
            ));
        }
        Some(Self(parts))
    }

    /// The price of an hour, if every part has one.
    pub(crate) fn price(&self, rates: &Rates, offer: &Offer) -> Option<Dollars> {
        let region = Gcp::region_of(&offer.zone);
        let rate =
            |name: &String| rates.get(&(region.to_owned(), offer.capacity_type, name.clone()));
        let costs =
            self.0.iter().map(|(amount, names)| Some(amount * names.iter().find_map(rate)?));
        costs.sum::<Option<f64>>()?.try_into().ok()
    }
}

/// What the catalogue may call the cores and the memory of a machine type's family.
fn family_names(machine_type: &str) -> Option<Vec<String>> {
    let words: Vec<_> = machine_type.split('-').collect();
    let names: &[&str] = match words[..] {
        // These have a surcharge, or only a part of a core.
        ["m2", ..] | [.., "ext"] | ["e2", "custom", "micro" | "small" | "medium", ..] => {
            return None;
        }
        ["custom", ..] | ["n1", "custom", ..] => &["Custom Instance"],
        ["e2", ..] => &["E2 Instance"],
        [_, "custom", ..] => &["* Custom Instance", "* AMD Custom Instance"],
        ["n1", ..] => &["N1 Predefined Instance"],
        ["c2", ..] => &["Compute optimized", "Compute optimized Instance"],
        ["m1", ..] => &["Memory-optimized Instance"],
        ["a3", "megagpu", ..] => &["A3Plus Instance"],
        ["a3", "ultragpu", ..] => &["A3Ultra Instance"],
        _ => &["* Instance", "* AMD Instance", "* Arm Instance", "* Memory-optimized Instance"],
    };
    let family = words.first()?.to_uppercase();
    Some(names.iter().map(|name| name.replace('*', &family)).collect())
}

/// What the catalogue may call a model of GPU.
fn gpu_names(model: &str) -> Option<Vec<String>> {
    let names: &[&str] = match model.strip_prefix("nvidia-")? {
        "a100-80gb" => &["Nvidia Tesla A100 80GB"],
        "h100-80gb" => &["Nvidia H100 80GB"],
        "h100-mega-80gb" => &["Nvidia H100 80GB Mega", "Nvidia H100 80GB Plus"],
        "h200-141gb" => &["H200 141GB"],
        "l4" => &["Nvidia L4"],
        other => {
            return Some(vec![format!(
                "Nvidia Tesla {} GPU",
                other.strip_prefix("tesla-")?.to_uppercase()
            )]);
        }
    };
    Some(names.iter().map(|name| format!("{name} GPU")).collect())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Prices an on-demand and a spot machine, where each of these SKUs costs a dollar.
    fn prices(machine_type: &Value, descriptions: &[&str]) -> [Option<f64>; 2] {
        let price =
            json!([{"pricingExpression": {"tieredRates": [{"unitPrice": {"units": "1"}}]}}]);
        let skus: Vec<_> = descriptions
            .iter()
            .map(|it| json!({"description": it, "serviceRegions": ["r-1"], "pricingInfo": price}))
            .collect();
        let rates = skus.iter().filter_map(rates_of).flatten().collect();
        let gcp =
            json!({"project": "p", "zones": [], "instance_types": [], "image": "", "subnets": []});
        let parts = Parts::of(machine_type, &serde_json::from_value(gcp).unwrap());
        [CapacityType::OnDemand, CapacityType::Spot].map(|capacity_type| {
            let offer = Offer {
                reservation: None,
                instance_type: "".into(),
                capacity_type,
                zone: "r-1-a".into(),
                subnet: "".into(),
            };
            parts.as_ref()?.price(&rates, &offer).map(f64::from)
        })
    }

    #[test]
    fn each_family_finds_its_own_parts() {
        let cases = [
            ("n2d-standard-2", "N2D AMD Instance", Some(3.0)),
            ("c2-standard-2", "Compute optimized", Some(3.0)),
            ("n2-custom-2-1024", "N2 Custom Instance", Some(3.0)),
            ("n2-custom-2-1024", "N2 Instance", None),
            ("e2-small", "E2 Instance", Some(1.5)),
            ("m2-ultramem-2", "Memory-optimized Instance", None),
        ];
        for (name, family, price) in cases {
            let skus = ["Core", "Ram"].map(|part| format!("{family} {part} running in Paris"));
            let machine_type = json!({"name": name, "guestCpus": 2, "memoryMb": 1024});
            assert_eq!(prices(&machine_type, &[&skus[0], &skus[1]]), [price, None], "{name}");
        }
    }

    #[test]
    fn gpus_and_local_disks_are_added() {
        let machine_type = json!({
            "name": "a2-ultragpu-2g", "guestCpus": 2, "memoryMb": 1024,
            "accelerators": [{"guestAcceleratorType": "nvidia-a100-80gb", "guestAcceleratorCount": 2}],
            "bundledLocalSsds": {"partitionCount": 146},
        });
        let skus = [
            "Spot Preemptible A2 Instance Core running in Paris",
            "Spot Preemptible A2 Instance Ram running in Paris",
            "Nvidia Tesla A100 80GB GPU attached to Spot Preemptible VMs running in Paris",
            "SSD backed Local Storage attached to Spot Preemptible VMs in Paris",
        ];
        assert_eq!(prices(&machine_type, &skus), [None, Some(80.0)]);
        assert_eq!(prices(&machine_type, &skus[..3]), [None, None]);
    }
}
