//! What the keys of ClearML's autoscaler become.

use serde_json::{Value, json};

use super::{super::values::overlay, Imported, import, mistakes_in, node::Node};

/// A file with the one resource `gpu`, and these keys on top.
fn file(resource: Value, configurations: Value) -> String {
    let mut old = json!({"configurations": {
        "queues": {"train": [["gpu", 2]]},
        "resource_configurations": {
            "gpu": {"instance_type": "g5.xlarge", "ami_id": "ami-0a", "subnet_id": "subnet-0a"},
        },
    }});
    overlay(&mut old["configurations"]["resource_configurations"]["gpu"], resource);
    overlay(&mut old["configurations"], configurations);
    old.to_string()
}

pub(super) fn with(key: &str, text: &str) -> Imported {
    Imported::of(&file(Value::Null, json!({key: text})))
}

#[test]
fn a_limit_is_read_in_quotes_and_is_never_guessed() {
    let limited = |limit: Value| file(Value::Null, json!({"queues": {"train": [["gpu", limit]]}}));
    for limit in [json!("2"), json!(" 2 "), json!(2.0)] {
        assert_eq!(Imported::of(&limited(limit)).pools["gpu"]["max_nodes"], 2);
    }
    for limit in [json!("two"), json!(-1), json!(2.5), json!(null)] {
        let (new, _) = import(limited(limit).as_bytes(), None).unwrap();
        assert!(mistakes_in(&new).contains("`max_nodes` has not been filled in"));
    }
}

#[test]
fn limits_that_are_added_up_are_reported() {
    let queues = json!({"queues": {"a": [["gpu", 2]], "b": [["gpu", 3]]}});
    Imported::of(&file(Value::Null, queues)).assert_says("had a limit of its own on `gpu`");
}

#[test]
fn booleans_are_read_as_they_are_spelt() {
    let new = Imported::of(&file(json!({"is_spot": "True", "cpu_only": "false"}), Value::Null));
    assert_eq!(new.pools["gpu"]["capacity_type"], json!(["spot"]));
    assert!(new.pools["gpu"]["worker_flags"].is_null());
    new.assert_says("`cpu_only` of `gpu` is now false");
}

#[test]
fn only_the_root_device_becomes_the_root_volume() {
    let on = |device| Imported::of(&file(json!({"ebs_device_name": device}), Value::Null));
    let root = json!({"size_gib": 80, "type": "gp3"});
    assert_eq!(on("/dev/xvda").pools["gpu"]["aws"]["root_volume"], root);
    let data = on("/dev/sdf");
    assert!(data.pools["gpu"]["aws"]["root_volume"].is_null());
    data.assert_says("loses its disk /dev/sdf");
}

#[test]
fn a_queue_that_names_no_defined_resource_is_reported() {
    let new = Imported::of(&file(Value::Null, json!({"queues": {"a": [["typo", 1]], "b": 3}})));
    new.assert_says("`typo`, which is not defined");
    new.assert_says("`b` has an entry that is not");
}

#[test]
fn failing_lines_fail_no_boot_and_literal_exports_need_no_login_shell() {
    let new = with(
        "extra_vm_bash_script",
        "export HF_TOKEN=hunter2\nexport A='two words' B=\nfalse\necho \"$A\"; export C=3\nyes | head -1\nfalse \\",
    );
    let pool = &new.pools["gpu"];
    assert_eq!(pool["env"], json!({"A": "two words", "B": "", "C": "3"}));
    assert_eq!(pool["secrets"]["HF_TOKEN"], "ssm:/headcount/main/hf-token");
    assert!(pool["run_as"].is_null());
    new.assert_says("only partway through: C.");
    let node = Node::new(pool);
    assert_eq!(node.set_up(1), "two words\ny\n");
    // With no PATH there is no apt-get, as on an image that is not Debian's.
    node.run(&format!("PATH=/nowhere\n{}", pool["setup_commands"][0].as_str().unwrap())).unwrap();
}

#[test]
fn exports_that_need_a_shell_reach_the_worker() {
    let script = r#"#!/bin/bash
set -eu
export PATH=/opt/tools/bin:$PATH
source ~/activate
export TWICE=1
export TWICE=2
if false; then
  export NEVER=1
fi
[ -d /nowhere ] &&
  export CHAINED=1
never() { export UNCALLED=1; }
case a in b) export UNMATCHED=1;; esac
cat >~/notes <<END
export WRITTEN=1
END
export LINES_OF_TEXT="$(printf 'a\nb')"
if true; then export API_TOKEN=hunter2; fi
cd /
"#;
    let new = with("extra_vm_bash_script", script);
    let pool = &new.pools["gpu"];
    assert_eq!((&pool["run_as"], &pool["env"]), (&json!("root"), &Value::Null));
    let node = Node::new(pool);
    node.write("activate", "export VIRTUAL_ENV=/opt/venv\n");
    // A node may be made from an image of another, which has run the script already.
    for _ in 0..2 {
        node.set_up(1);
        let task = r#"sh -c 'echo ${PATH%%:*} $VIRTUAL_ENV $TWICE $API_TOKEN "$LINES_OF_TEXT" $NEVER$CHAINED$UNCALLED$UNMATCHED$WRITTEN'; cat notes"#;
        assert_eq!(
            node.run(task).unwrap(),
            "/opt/tools/bin /opt/venv 2 hunter2 a\nb\nexport WRITTEN=1\n"
        );
    }
}

#[test]
fn what_a_script_can_no_longer_do_is_reported() {
    let new = with("extra_vm_bash_script", "ulimit -c 0\npip install a\nclearml-agent daemon -d");
    for words in ["runs `ulimit`", "runs Python or pip", "starts a worker"] {
        new.assert_says(words);
    }
}

#[test]
fn a_secret_in_the_configuration_becomes_a_variable() {
    let old = r#"sdk.aws.s3 { secret: "hunter2 a", region: "eu-west-1", use_credentials_chain: false }
sdk.azure.storage.containers: [{account_name: "a", account_key: hunter2b}]
agent.package_manager.extra_index_url: ["https://me:hunter2c@example.com/simple"]
agent.extra_docker_arguments: ["-e", "HF_TOKEN=hunter2d", "\${KEPT}"]
# agent.git_pass = hunter2e
"#;
    let new = r#"sdk.aws.s3 { secret: ${SECRET_SECRET}, region: "eu-west-1", use_credentials_chain: false }
sdk.azure.storage.containers: [{account_name: "a", account_key: ${SECRET_ACCOUNT_KEY}}]
agent.package_manager.extra_index_url: ["https://me:"${SECRET_URL_PASSWORD}"@example.com/simple"]
agent.extra_docker_arguments: ["-e", "HF_TOKEN="${SECRET_HF_TOKEN}"", "${KEPT}"]
# agent.git_pass = ...
"#;
    let pool = &with("extra_trains_conf", old).pools["gpu"];
    assert_eq!(pool["clearml_conf"], new);
    assert_eq!(pool["secrets"]["SECRET_ACCOUNT_KEY"], "ssm:/headcount/main/account-key");
    with("extra_clearml_conf", "a: $HOME").assert_says("A shell expanded");
}
