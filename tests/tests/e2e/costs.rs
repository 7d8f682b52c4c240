//! Who spent the money, and budgets, on each real scheduler.

use anyhow::{Context, Result};
use headcount_core::{
    model::{OpenCosts, Payer, Purpose, Report},
    table::Table,
};
use headcount_local_cloud::{Cluster, Job, Kind};
use serde_json::Value;

use crate::on;

const WAIT: &str = "until [ -e go ]; do sleep 0.2; done";

const ADD_PROJECT: &str =
    "printf '%s\\n' 'name physics' 'oticket 0' 'fshare 0' 'acl NONE' 'xacl NONE' >project
    qconf -Aprj project";

/// The pool, at a dollar a second.
fn pools(max_nodes: u32) -> String {
    format!("cpu: {{max_nodes: {max_nodes}, price_per_hour: 3600}}")
}

async fn apply(cluster: &Cluster, max_nodes: u32, budgets: &str) -> Result<String> {
    let file = cluster.head.cluster_file(&pools(max_nodes));
    cluster.apply_file(&format!("{file}\nbudgets: {budgets}\n")).await
}

/// Starts work that holds half of a node, or all of one on ClearML, and returns that share.
async fn submit_first(cluster: &Cluster, kind: Kind) -> Result<f64> {
    let command = match kind {
        // One CPU, and half of the memory.
        Kind::Slurm | Kind::OldSlurm => "sbatch -o /dev/null -A physics --mem 4096 wait.sh",
        Kind::GridEngine => {
            cluster.head.run(ADD_PROJECT).await?;
            "qsub -cwd -o /dev/null -j y -P physics -pe smp 2 wait.sh"
        }
        Kind::HtCondor => "submit request_cpus=2 accounting_group=physics wait.sh",
        Kind::ClearMl => return cluster.head.submit(Job::new(WAIT)).await.map(|()| 1.0),
        _ => return cluster.head.submit(Job { tasks: 2, ..Job::new(WAIT) }).await.map(|()| 0.5),
    };
    cluster.head.run(&format!("printf '%s\\n' '#!/bin/sh' '{WAIT}' >wait.sh; {command}")).await?;
    Ok(0.5)
}

/// The share of a node that named jobs pay for in the agent's stored rates, and whose those are.
async fn stored_share(cluster: &Cluster) -> Option<(f64, Payer)> {
    let costs = Table(&cluster.store).only::<OpenCosts>().await.ok()??;
    let jobs = costs.rates.iter().filter_map(|(charge, rate)| match &charge.purpose {
        Purpose::Job { id: Some(_), payer, .. } => {
            Some((f64::from(rate.per_hour) / 3600.0, payer.clone()))
        }
        _ => None,
    });
    jobs.reduce(|(sum, payer), (share, _)| (sum + share, payer))
}

async fn cost_by(cluster: &Cluster, by: &str) -> Result<Value> {
    // The test may run over the end of a month.
    let json = cluster.headcount(&["cost", "--by", by, "--since", "2d", "--json"]).await?;
    Ok(serde_json::from_str(&json)?)
}

on!(a_job_pays_for_its_share_and_a_spent_budget_buys_no_node: slurm = Slurm, old_slurm = OldSlurm, grid_engine = GridEngine, ray = Ray, clearml = ClearMl, command = Command, htcondor = HtCondor);
async fn a_job_pays_for_its_share_and_a_spent_budget_buys_no_node(kind: Kind) -> Result<()> {
    let cluster = Cluster::start(kind, &pools(1)).await?;
    let share = submit_first(&cluster, kind).await?;
    let pays =
        async || stored_share(&cluster).await.is_some_and(|(it, _)| (it - share).abs() < 1e-6);
    cluster.until("the job to pay its share", pays).await?;
    let (_, Payer { user, account }) = stored_share(&cluster).await.context("no job pays")?;
    let user = user.context("the job has no user")?;
    match kind {
        Kind::Ray => assert_eq!((user.len(), account), (8, None), "{user}"),
        Kind::HtCondor => assert_eq!((&*user, account.as_deref()), ("tester", Some("physics"))),
        Kind::Command => assert_eq!((&*user, account), ("root", None)),
        Kind::ClearMl => assert_eq!((&*user, account.as_deref()), ("Local User", Some("physics"))),
        _ => assert_eq!((&*user, account.as_deref()), ("root", Some("physics"))),
    }

    for by in ["user", "account", "queue", "pool", "job"] {
        let cost = cost_by(&cluster, by).await?;
        let dollars = |value: &Value| value.as_f64().unwrap();
        let rows = cost["rows"].as_array().context("no rows")?;
        let sum = rows.iter().map(|row| dollars(&row["dollars"])).sum::<f64>();
        let rest = dollars(&cost["total_dollars"]) - dollars(&cost["idle_dollars"]) - sum;
        assert!(sum > 0.0 && rest.abs() < 1e-6, "{cost}");
        assert!(by != "user" || rows.iter().any(|row| row["name"] == user), "{cost}");
    }

    // The cap keeps a node from being launched before the agent knows whose the second job is.
    apply(&cluster, 1, r#"{users: {"*": 0}}"#).await?;
    cluster.head.submit(Job { nodes: 1, ..Job::new("echo >>finished") }).await?;
    cluster.until_says(&["status"], "budget of $0.00 for this month is spent").await?;
    let id = match kind {
        Kind::Ray => {
            let report = Table(&cluster.store).only::<Report>().await?.context("no report")?;
            report.spent_budgets.first().map(|budget| budget.name.clone())
        }
        Kind::ClearMl => cluster.head.clearml.records().tasks.keys().next_back().cloned(),
        Kind::Command => Some("3".to_owned()),
        _ => Some("2".to_owned()),
    };
    cluster.until_says(&["why", &id.context("no id")?], "'s budget of $0.00").await?;
    apply(&cluster, 2, r#"{users: {"*": 0}}"#).await?;
    cluster.invoke("scale").await?;
    assert_eq!((cluster.launched(), cluster.head.lines("finished").len()), (1, 0));

    apply(&cluster, 2, r#"{users: {"*": 100000}}"#).await?;
    cluster.until_lines("finished", 1).await?;
    cluster.head.run("touch go").await?;
    let has_ended =
        async || cluster.json("status").await.is_ok_and(|it| it["pools"][0]["busy_nodes"] == 0);
    cluster.until("the first job to end", has_ended).await
}

on!(the_total_is_that_of_status_and_a_replay_has_the_clusters_prices: command = Command);
async fn the_total_is_that_of_status_and_a_replay_has_the_clusters_prices(
    kind: Kind,
) -> Result<()> {
    let cluster = Cluster::start(kind, &pools(1)).await?;
    cluster
        .head
        .run(&format!(
            "echo \"cd '$PWD'; {WAIT}\" >wait.sh; toy_scheduler.py toy.json submit --user '=1+1' wait.sh"
        ))
        .await?;
    cluster.until_says(&["cost", "--csv", "--since", "2d"], "\n'=1+1,").await?;
    cluster.head.run("touch go").await?;
    cluster.headcount(&["stop", "--wait"]).await?;
    let is_free = async || cluster.json("status").await.is_ok_and(|it| it["cost_per_hour"] == 0.0);
    cluster.until("the meter to stop", is_free).await?;
    let (status, cost) = (cluster.json("status").await?, cluster.json("cost").await?);
    assert_eq!(cost["total_dollars"], status["cost_this_month"]);

    // The file has no price of its own, so only the deployed catalogue can give the dollar a
    // second.
    let path = |name| cluster.folder().join(name).to_string_lossy().into_owned();
    let [file, log, saved] = ["draft.yaml", "jobs.swf", "saved.json"].map(path);
    std::fs::write(&file, cluster.head.cluster_file("cpu: {max_nodes: 1, idle_timeout: 80s}"))?;
    std::fs::write(&log, "1 0 0 100 1 0 0 1")?;
    std::fs::write(&saved, cluster.headcount(&["catalogue", "--json"]).await?)?;
    for (more, dollars) in
        [(&[][..], 300.0), (&["--offline", "--catalogue", &saved], 300.0), (&["--offline"], 0.0)]
    {
        let arguments = [&["simulate", &file, "--trace", &log, "--json"], more].concat();
        let results: Value = serde_json::from_str(&cluster.headcount(&arguments).await?)?;
        assert!((results["cost"].as_f64().context("no cost")? - dollars).abs() < 0.1, "{results}");
    }
    Ok(())
}

on!(jobs_past_their_budget_take_no_node_that_is_launched_for_another: slurm = Slurm, old_slurm = OldSlurm, grid_engine = GridEngine);
/// The array is the older, so the scheduler would give it each new node. The job with a begin time
/// of its own must keep that when the budget is lifted.
async fn jobs_past_their_budget_take_no_node_that_is_launched_for_another(
    kind: Kind,
) -> Result<()> {
    let cluster = Cluster::start(kind, &pools(4)).await?;
    cluster.headcount(&["stop"]).await?;
    apply(&cluster, 4, "{accounts: {physics: 0}}").await?;
    let (submit, as_physics, array, later) = match kind {
        Kind::GridEngine => {
            cluster.head.run(ADD_PROJECT).await?;
            ("qsub -cwd -o /dev/null -j y -pe smp 4", "-P physics", "-t 1-5:2", "-a 203701010000")
        }
        _ => ("sbatch -o /dev/null -c 4", "-A physics", "-a 1-5:2", "-b 2037-01-01"),
    };
    let script = format!(
        "for name in spender other; do printf '%s\\n' '#!/bin/sh' \"echo >>$name\" >$name.sh; done
         {submit} {as_physics} {array} spender.sh; {submit} {as_physics} spender.sh
         {submit} {as_physics} {later} spender.sh; {submit} other.sh"
    );
    cluster.head.run(&script).await?;
    for id in ["1", "2"] {
        cluster.until_says(&["why", id], "deferred, and").await?;
    }
    cluster.headcount(&["start"]).await?;
    cluster.until_lines("other", 1).await?;
    assert_eq!((cluster.launched(), cluster.head.lines("spender").len()), (1, 0));

    cluster.apply(&pools(4)).await?;
    cluster.until_lines("spender", 4).await?;
    cluster.until_says(&["why", "3"], "is held").await.map(drop)
}
