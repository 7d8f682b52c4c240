//! Checks the pool's settings for `doctor`. It asks the daemons themselves, and returns a finding for
//! each setting that is amiss, with the line of `infra/examples/htcondor.conf` that mends it.

use headcount_core::{
    config::htcondor::TOKEN_ISSUER,
    model::{Finding, HeadInfo},
    ports::Unknown,
};

use super::{HtCondor, listing::in_time};
use crate::support::plain_word;

/// The only major version that has been tried.
const TESTED_VERSION: &str = "23";
const RANK: &str = "NEGOTIATOR_PRE_JOB_RANK = 100000000 * isUndefined(MY.HeadcountPool) + $(NEGOTIATOR_PRE_JOB_RANK)";

/// A setting of one daemon.
struct Setting {
    name: &'static str,
    is_right: fn(&str) -> bool,
    line: &'static str,
    harm: &'static str,
    /// Whether a promise depends on it. Otherwise it only gets advice.
    is_needed: bool,
}

const OF_SCHEDD: [Setting; 4] = [
    Setting {
        name: "STARTER_HANDLES_ALIVES",
        is_right: |value| value.eq_ignore_ascii_case("false"),
        line: "SCHEDD.STARTER_HANDLES_ALIVES = false",
        harm: "a dead machine's jobs wait for their leases to run out, which takes 40 minutes",
        is_needed: true,
    },
    Setting {
        name: "ALIVE_INTERVAL",
        is_right: is_prompt,
        line: "SCHEDD.ALIVE_INTERVAL = 5",
        harm: "a dead machine's jobs can wait for that many seconds",
        is_needed: false,
    },
    Setting {
        name: "STARTD_CONTACT_TIMEOUT",
        is_right: is_prompt,
        line: "SCHEDD.STARTD_CONTACT_TIMEOUT = 10",
        harm: "the schedd stands still for most of a minute, for each slot that a parallel job loses",
        is_needed: false,
    },
    Setting {
        name: "SCHEDD_INTERVAL",
        is_right: is_prompt,
        line: "SCHEDD_INTERVAL = 20",
        harm: "a parallel job can wait beside its new nodes for that many seconds",
        is_needed: false,
    },
];

const OF_NEGOTIATOR: [Setting; 2] = [
    Setting {
        name: "NEGOTIATOR_INTERVAL",
        is_right: is_prompt,
        line: "NEGOTIATOR_INTERVAL = 10",
        harm: "a new node can stand idle for that many seconds",
        is_needed: false,
    },
    Setting {
        name: "NEGOTIATOR_PRE_JOB_RANK",
        is_right: |value| value.contains("HeadcountPool"),
        line: RANK,
        harm: "a job may take a node while one of your own machines is free",
        is_needed: false,
    },
];

fn is_prompt(seconds: &str) -> bool {
    seconds.parse::<u32>().is_ok_and(|seconds| seconds <= 20)
}

impl HtCondor {
    pub(super) async fn check_settings(&self) -> Result<HeadInfo, Unknown> {
        let schedds = self.schedds().await?;
        let version = schedds.first().and_then(|it| plain_word(it.version.split(' ').nth(1)?));
        let mut settings = Vec::from_iter(version.as_deref().and_then(check_version));
        settings.extend(self.check_token().await?);
        settings
            .extend(self.check_daemon("the negotiator", &["-negotiator"], &OF_NEGOTIATOR).await);
        for schedd in &schedds {
            let (who, options) =
                (format!("the schedd {}", schedd.name), ["-address", &schedd.address, "-schedd"]);
            settings.extend(self.check_daemon(&who, &options, &OF_SCHEDD).await);
        }
        Ok(HeadInfo { version, settings, ..HeadInfo::default() })
    }

    /// The tool prints what each token says of itself, and never its signature.
    async fn check_token(&self) -> Result<Option<Finding>, Unknown> {
        let tokens = self.shell.run(&["condor_token_list"]).await?;
        let harm = "the agent has no token for the nodes, so it can't open them".to_owned();
        let fix = "make the two tokens as docs/htcondor.md says, and run the agent as root";
        let has_token = tokens.contains(&format!(r#""iss":"{TOKEN_ISSUER}""#));
        Ok((!has_token).then(|| Finding::of("token", Err(harm), fix)))
    }

    async fn check_daemon(
        &self,
        who: &str,
        options: &[&str],
        settings: &[Setting],
    ) -> Vec<Finding> {
        let mut findings = vec![];
        for Setting { name, is_right, line, harm, is_needed } in settings {
            // The tool fails for a setting that is unset, as it does for a daemon that is down.
            let command = [&["condor_config_val"], options, &[name]].concat();
            let value = in_time(self.shell.run(&command)).await;
            let value = value.as_deref().map_or("not known to be set", str::trim);
            if !is_right(value) {
                let fix =
                    format!("add `{line}` to the configuration of {who}, and run condor_reconfig");
                let finding = Finding::of(*name, Err(format!("it is {value}, so {harm}")), &fix);
                findings.push(if *is_needed { finding } else { finding.into_advice() });
            }
        }
        findings
    }
}

fn check_version(version: &str) -> Option<Finding> {
    let doubt = format!(
        "HTCondor {version} has not been tried, and the newest versions let no one end a job's lease early"
    );
    let fix = "end a busy node by hand, and if its jobs are not requeued, lower JOB_DEFAULT_LEASE_DURATION";
    let is_tested = version.split('.').next() == Some(TESTED_VERSION);
    (!is_tested).then(|| Finding::of("version", Err(doubt), fix).into_advice())
}
