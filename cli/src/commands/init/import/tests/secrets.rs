//! Secrets in commands: each is taken out, and the command still does what it did.

use serde_json::json;

use super::{
    super::{notes::Notes, secrets::Secrets, variables::Variables},
    clearml,
    node::Node,
    ray,
};

fn hidden(script: &str) -> String {
    let (mut secrets, mut notes) = (Secrets::under(String::new()), Notes::default());
    Variables::new(&mut secrets, &mut notes).hide_in_script(script, "")
}

#[test]
fn a_command_prints_the_same_without_its_secret() {
    let commands = [
        "API_KEY=hunter2 printenv API_KEY",
        "export DB_PASS='hunter2'; echo $DB_PASS",
        "echo 'export HF_TOKEN=hunter2' | cat",
        r#"echo "export HF_TOKEN='hunter2'""#,
        r#"echo "{\"token\": \"hunter2\"}""#,
        r#"echo '{"password": "hunter2", "user": "é"}'"#,
        r"printf 'a\naws_secret_access_key = hunter2\nb\n'",
        r#"echo "${TOKEN:-hunter2}""#,
        r#"echo "$(echo --password "hunter2")""#,
        "echo git clone https://me:hunter2@example.com/a.git",
        "echo 'https://example.com/a?sig=hunter2&b=1'",
        "echo curl -H 'Authorization: Bearer hunter2' -u me:hunter2",
        "echo curl -u 'me:hunter2' example.com",
        "echo mount -o user=me,password=hunter2,uid=1",
        "echo wandb login hunter2",
        "echo aws configure set aws_secret_access_key hunter2",
        "echo machine example.com login me password hunter2",
        "echo mysql -phunter2",
        "echo hunter2 | sh -c cat --password-stdin",
        "cat <<END\nit's here\ntoken: hunter2\nEND",
        "true # TOKEN=hunter2",
    ];
    for command in commands {
        let pool = &ray::with(json!({"setup_commands": [command]})).pools["cpu"];
        let node = Node::new(pool);
        assert_eq!(node.set_up(0), node.run(command).unwrap(), "{command}");
    }
}

#[test]
fn all_of_a_secret_is_taken_out() {
    let token = format!("ghp_{}", "a1".repeat(18));
    let key = "-----BEGIN RSA PRIVATE KEY-----\nabc\n-----END RSA PRIVATE KEY-----";
    let cases = [
        (r"PASS='a b'\''c;d' run".to_owned(), r#"PASS="${SECRET_PASS}" run"#),
        (r"PASS=a\ b,c run".to_owned(), r#"PASS="${SECRET_PASS}" run"#),
        (r#"run -e "PASS=a b;c" d"#.to_owned(), r#"run -e "PASS=${SECRET_PASS}" d"#),
        ("PASS=a PASS=b".to_owned(), r#"PASS="${SECRET_PASS}" PASS="${SECRET_PASS_2}""#),
        (format!("echo me:{}/a1+{}", "A".repeat(18), "b".repeat(18)), r#"echo me:"${SECRET_KEY}""#),
        (format!("login {token}"), r#"login "${SECRET_TOKEN}""#),
        (format!("echo \"{key}\" >key"), r#"echo "${SECRET_PRIVATE_KEY}" >key"#),
    ];
    for (old, new) in cases {
        assert_eq!(hidden(&old), new);
    }
}

#[test]
fn what_only_sounds_like_a_secret_is_left_alone() {
    let commands = [
        "export TOKENIZERS_PARALLELISM=false MAX_TOKENS=100000 HF_TOKEN_PATH=token",
        "export GOOGLE_APPLICATION_CREDENTIALS=/etc/key.json",
        r#"export TOKEN=$(aws secretsmanager get-secret-value --secret-id a) B_TOKEN="$TOKEN""#,
        "aws ecr get-login-password | docker login --password-stdin example.com",
        "git clone https://me:$TOKEN@example.com/a ssh://git@example.com/b",
        "pip install tokenizers==0.20 hf_transfer sk-video && mkdir -p a",
        "echo 'ubuntu ALL=(ALL) NOPASSWD: ALL'",
        "aws ec2 create-tags --tags Key=Name,Value=a",
        "echo ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIOMqqnkVzrm0/dG6UOoqKLsabgH5C9okWi0dh2l9GKJl me",
        r#"grep "token:" "a b"; echo "TOKEN="$A"#,
    ];
    for command in commands {
        assert_eq!(hidden(command), command);
    }
}

#[test]
fn a_secret_is_known_again_where_it_has_no_name() {
    let new = clearml::with("extra_vm_bash_script", "export MY_TOKEN=hunter2\necho hunter2");
    assert_eq!(Node::new(&new.pools["gpu"]).set_up(1), "hunter2\n");
}

#[test]
fn a_secret_where_no_variable_can_stand_is_reported() {
    let new = ray::with(json!({"setup_commands": ["cat <<'END'\ntoken: hunter2\nEND"]}));
    new.assert_says("inside a quoted here-document");
    ray::with(json!({"setup_commands": [{"TOKEN=hunter2 echo a": "b"}]}))
        .assert_says("setup_commands[0]");
}

#[test]
fn no_run_of_awkward_pieces_causes_a_panic() {
    let pieces = [
        "token",
        "=",
        ":",
        " ",
        "\n",
        "'",
        "\"",
        "\\",
        "é",
        "$(",
        ")",
        "`",
        "<<E",
        "#",
        "a://",
        "@",
        "&",
        "curl -u ",
        "echo ",
        "-----BEGIN PRIVATE KEY",
        "-----",
        "mysql -p",
        "${",
        "function",
        ",",
    ];
    let mut seed = 1_usize;
    for _ in 0..20_000 {
        let script: String = (0..10)
            .map(|_| {
                seed = seed * 48_271 % 2_147_483_647;
                pieces[seed % pieces.len()]
            })
            .collect();
        hidden(&script);
    }
}
