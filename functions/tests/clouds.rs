//! Tests the GCP and Azure clients against local stand-ins for those clouds' APIs.
//!
//! A stand-in keeps simulated machines and records every request and reply, so that a test can also
//! check them against the vendor's published description of its API.

use headcount_azure::Azure;
use headcount_core::{
    boot,
    config::{Config, Site},
    model::{End, State},
    ports::{Cloud, Scope},
    units::join,
};
use headcount_gce::Gce;
use headcount_local_cloud::{
    MiniStack, output,
    rest::{Endpoint, Vendor},
};
use headcount_sim::contract;
use headcount_store::SystemClock;
use serde_json::json;

const BOTH: [Vendor; 2] = [Vendor::Gcp, Vendor::Azure];

/// Starts a stand-in, and returns it with a client and the vendor's example cluster file. Each of
/// the `edits` replaces some text in that file. Of GCP's pools, only `pool` is kept.
async fn connect(
    vendor: Vendor,
    pool: &str,
    edits: &[(&str, &str)],
) -> (Endpoint, Box<dyn Cloud>, Config) {
    assert_eq!(
        std::env::var("AWS_ACCESS_KEY_ID").as_deref(),
        Ok("test"),
        "run this with `make test`"
    );
    let file = match vendor {
        Vendor::Gcp => include_str!("../../infra/examples/gcp.yaml"),
        Vendor::Azure => include_str!("../../infra/examples/azure.yaml"),
    };
    let file = edits.iter().fold(file.to_owned(), |file, (old, new)| file.replace(old, new));
    let mut config = Config::parse("example", file.as_bytes()).unwrap();
    config.pools.retain(|id, _| id.as_str() == pool || vendor == Vendor::Azure);

    let endpoint = Endpoint::start(vendor).await.unwrap();
    endpoint.state().region.faults.page_size = Some(2);
    let (name, url) = (config.cluster.clone(), endpoint.url());
    let cloud: Box<dyn Cloud> = match config.pools.values().next().unwrap().machines().site() {
        Site::Gcp { project } => Box::new(
            Gce::new(name, &project, config.clouds.gcp.as_ref().unwrap(), Some(&url)).unwrap(),
        ),
        Site::Azure { subscription_id, resource_group } => {
            let (aws, access) =
                (MiniStack::sdk_config_for(&url), config.clouds.azure.as_ref().unwrap());
            Box::new(
                Azure::new(&aws, name, [&subscription_id, &resource_group], access, Some(&url))
                    .unwrap(),
            )
        }
        Site::Aws => unreachable!(),
    };
    (endpoint, cloud, config)
}

#[tokio::test]
async fn both_keep_the_contract_in_the_vendors_own_terms() {
    for vendor in BOTH {
        let (endpoint, cloud, config) = connect(vendor, "gpu", &[]).await;
        contract::cloud(&*cloud, &SystemClock, &config, "hc-unknown-0".into()).await;
        endpoint.check_exchanges().unwrap();

        // A request with an invented field must fail the check, or its passing would prove nothing.
        let add_unknown_field = |call: &mut headcount_local_cloud::rest::Exchange| {
            call.request.as_object_mut().map(|it| it.insert("colour".into(), json!(1)))
        };
        endpoint.state().exchanges.iter_mut().find_map(add_unknown_field).unwrap();
        assert!(endpoint.check_exchanges().unwrap_err().to_string().contains("no field colour"));
    }
}

/// These clouds accept a launch at once, and return an operation to poll. That a machine type is
/// sold out, or a quota is reached, may show only in the operation's result.
#[tokio::test]
async fn a_finished_operation_may_be_a_refusal() {
    let spot = [
        ("max_nodes: 50", "max_nodes: 50\n    capacity_type: spot"),
        ("      image:", "      disk_size_gib: 80\n      image:"),
        ("    image: projects", "    public_ip: true\n    disk_size_gib: 80\n    image: projects"),
    ];
    for vendor in BOTH {
        let (endpoint, cloud, config) = connect(vendor, "overflow", &spot).await;
        let cases = [
            (json!({"sold_out": ["e2-standard-4", "Standard_D4s_v5"]}), 0, "is sold out in"),
            (json!({"spot_quota": 1}), 1, "quota allows no more spot"),
            (json!({"addresses": {"gcp-a": 1, "azure": 1}}), 0, "has no free addresses"),
        ];
        for (faults, nodes, shortage) in cases {
            endpoint.state().region.faults = serde_json::from_value(faults).unwrap();
            let launch = contract::launch_of(&*cloud, &SystemClock, &config, 2, false).await;
            let launched = contract::see_through(&*cloud, &SystemClock, &launch).await;
            let refusals = join(launched.refusals.iter().map(|refusal| &refusal.shortage), "; ");
            assert!(
                launched.nodes.len() == nodes && refusals.contains(shortage),
                "{vendor:?}: {launched:?}"
            );
        }
        // A spot machine that is taken back must be deleted with its disk, or it is still billed.
        let state = endpoint.state();
        let body = state.vms.values().next().unwrap().body.to_string();
        let wanted: &[_] = match vendor {
            Vendor::Gcp => &[r#""instanceTerminationAction":"DELETE""#, r#""autoDelete":true"#],
            Vendor::Azure => &[
                r#""evictionPolicy":"Delete""#,
                r#""FromImage","deleteOption":"Delete""#,
                r#"{"deleteOption":"Delete","ipC"#,
            ],
        };
        assert!(wanted.iter().all(|part| body.contains(part)), "{body}");
        drop(state);
        endpoint.check_exchanges().unwrap();
    }
}

/// An Azure VM that is shut down from inside keeps its hardware, and is still billed. It must be
/// reported as failed, not as stopped, so that the planner deletes it.
#[tokio::test]
async fn an_azure_vm_that_is_stopped_but_billed_is_ours_to_delete() {
    let (endpoint, cloud, config) = connect(Vendor::Azure, "", &[]).await;
    let launch = contract::launch_of(&*cloud, &SystemClock, &config, 1, false).await;
    let name = contract::see_through(&*cloud, &SystemClock, &launch).await.nodes.remove(0);
    {
        let state = &mut *endpoint.state();
        let id = state.instance(name.as_str()).unwrap().id.clone();
        state.region.faults.terminate_seconds = 0.0;
        state.region.power_off(
            &id,
            End::Stop,
            "Client.InstanceInitiatedShutdown",
            jiff::Timestamp::now(),
        );
    }
    assert_eq!(cloud.describe(Scope::All).await.unwrap()[0].state, State::Failed);
}

/// Runs the first steps of the real boot script, against stand-ins on this machine for the cloud's
/// metadata service and its secret store.
#[tokio::test]
async fn a_node_gets_its_identity_and_secrets_from_its_own_cloud() {
    let address = headcount_local_cloud::rest::serve_metadata().await.unwrap();
    for vendor in BOTH {
        let (_, cloud, mut config) = connect(vendor, "overflow", &[]).await;
        // Only Ray's nodes look their zone up.
        config.scheduler = headcount_core::config::Scheduler::Ray { address: "head".into() };
        let (id, pool) = config.pools.first_key_value().unwrap();
        let stock = cloud.stock(pool).await.unwrap();
        let user_data = boot::blueprint(&config, id, &stock, &stock.listings[0].size).user_data;
        let script =
            &user_data[user_data.find("set -euo").unwrap()..user_data.rfind("\n\"$1\"\n").unwrap()];
        let shown = "$HEADCOUNT_INSTANCE_ID $HEADCOUNT_INSTANCE_TYPE $HEADCOUNT_ADDRESS \
                     $HEADCOUNT_ZONE $HEADCOUNT_MARKET ${HEADCOUNT_SECRETS#*=}";
        let mut bash = tokio::process::Command::new("bash");
        bash.arg("-c")
            .arg(format!("{script}\nstep() {{ :; }}; identify; locate; secrets; echo {shown}"))
            .env("GCE_METADATA_HOST", address.to_string());
        for name in
            ["AZURE_METADATA_ENDPOINT", "HEADCOUNT_ENDPOINT_GCP", "HEADCOUNT_ENDPOINT_AZURE"]
        {
            bash.env(name, format!("http://{address}"));
        }
        assert_eq!(output(&mut bash).await.unwrap(), "hc-1 small 10.0.0.9 north-a spot hunter2\n");
    }
}

#[tokio::test]
async fn azures_signed_url_stays_out_of_errors_and_its_padding_out_of_the_console() {
    let (endpoint, cloud, config) = connect(Vendor::Azure, "", &[]).await;
    let launch = contract::launch_of(&*cloud, &SystemClock, &config, 1, false).await;
    let node = contract::see_through(&*cloud, &SystemClock, &launch).await.nodes.remove(0);
    let error = cloud.console(&node).await.unwrap_err().0;
    assert!(error.contains("404") && !error.contains("sig="), "{error}");

    endpoint.state().region.instances.values_mut().for_each(|it| it.console = "login: ".into());
    assert_eq!(cloud.console(&node).await.unwrap(), "login: ");
}
