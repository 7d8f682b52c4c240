//! The keys that say how a node runs its scheduler's daemon or worker.

use super::{FILE, error_for, parse};
use crate::{boot, model::Stock, units::Resources};

pub(super) const RAY: &str = include_str!("../../../../../infra/examples/ray.yaml");
pub(super) const CLEARML: &str = include_str!("../../../../../infra/examples/clearml.yaml");

/// The example, with these keys in each pool.
pub(super) fn with(file: &str, keys: &str) -> String {
    let file =
        if file.contains("defaults:") { file.to_owned() } else { format!("{file}defaults:\n") };
    file.replacen("defaults:\n", &format!("defaults:\n  {}\n", keys.replace('\n', "\n  ")), 1)
}

#[test]
fn a_setting_under_which_no_node_would_work_is_refused() {
    let cases = [
        (FILE, "container: {image: a}", "for another scheduler"),
        (RAY, "gpus_per_worker: 1", "for another scheduler"),
        (RAY, "run_as: 'a; b'", "not a user's name"),
        (RAY, "worker_flags: [--num-cpus=2]", "the pool's `resources`"),
        (RAY, "worker_flags: [--temp-dir /a]", "no shell splits it"),
        (RAY, "worker_flags: [--verbose]\nstart_commands: [a]", "replace the steps"),
        (RAY, "container: {image: a --ipc=host}", "`run_options`"),
        (RAY, "container: {image: a, run_options: [-v /a:/b]}", "no shell splits it"),
        (RAY, "resources: {GPU: 1}", "write `gpus`"),
        (RAY, "resources: {object_store_memory: 2000}", "in bytes"),
        (CLEARML, "worker_flags: [--services-mode]", "kills its tasks"),
        (CLEARML, "worker_flags: [--gpus, '0']\ngpus_per_worker: 1", "remove `gpus_per_worker`"),
        (CLEARML, "gpus_per_worker: 0", "at least one GPU"),
    ];
    for (file, keys, advice) in cases {
        let error = error_for(with(file, keys));
        assert!(error.contains(advice), "{keys}\n{error}");
    }
}

#[test]
fn an_htcondor_pool_needs_its_token_unless_it_starts_its_own_daemon() {
    let file = include_str!("../../../../../infra/examples/htcondor.yaml");
    let file = file.replace("CONDOR_TOKEN", "OTHER");
    assert!(error_for(&file).contains("can't join without the secret CONDOR_TOKEN"));
    parse(&with(&file, "start_commands: [condor_master -f]"));
}

#[test]
fn a_secret_in_clearml_conf_is_refused_and_not_repeated() {
    for conf in ["agent.git_pass = hunter2", r#"sdk.aws.s3 {key: a, "secret": "hunter2"}"#] {
        for keys in
            [format!("clearml_conf: '{conf}'"), format!("clearml_conf: |\n  a: b\n  {conf}")]
        {
            let error = error_for(with(CLEARML, &keys));
            assert!(error.contains("${NAME}") && !error.contains("hunter2"), "{error}");
        }
    }
    parse(&with(CLEARML, "clearml_conf: 'agent.git_pass: ${GIT_PASS}, agent.use_token: true'"));
}

#[test]
fn only_a_key_that_changes_a_node_retires_it_and_each_waits_for_a_newer_agent() {
    let revision = |text: &str| {
        let config = parse(text);
        let id = config.pools.keys().next().unwrap();
        boot::blueprint(&config, id, &Stock::default(), &Resources::default()).revision
    };
    let cases = [
        (RAY, "drain_timeout: 1h", false),
        (RAY, "run_as: ubuntu", true),
        (RAY, "worker_flags: [--verbose]", true),
        (RAY, "container: {image: a}", true),
        (CLEARML, "max_requeues: 3", false),
        (CLEARML, "clearml_conf: 'a: b'", true),
        (CLEARML, "gpus_per_worker: 1", true),
    ];
    for (file, keys, retires) in cases {
        assert_eq!(revision(&with(file, keys)) != revision(file), retires, "{keys}");
        let (config, key) = (parse(&with(file, keys)), keys.split(':').next());
        assert_eq!([1, 2, 3].map(|format| config.key_unknown_to(format)), [key, key, None]);
        assert!(!parse(file).to_yaml().contains(key.unwrap()), "{keys}");
    }
}
