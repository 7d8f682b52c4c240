//! Runs a function's release binary for one event, and returns the time and memory that it used. It
//! serves Lambda's runtime API itself, so that none of MiniStack's overhead is in the figures.

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
    time::Instant,
};

use anyhow::{Context, Result, ensure};
use axum::{
    Router, extract,
    http::StatusCode,
    routing::{get, post},
};
use headcount_local_cloud::{Daemon, output, release};
use tokio::{net::TcpListener, sync::mpsc, task::JoinSet};

use crate::fixture::Fixture;

/// The memory at which Lambda gives a function one whole CPU, in GB.
const GB_FOR_A_CPU: f64 = 1769.0 / 1024.0;
/// What is allowed for a call to AWS, in seconds.
const CALL_SECONDS: f64 = 0.01;

/// The memory that the template gives each function.
pub(crate) fn memory_gb() -> f64 {
    let mut lines = include_str!("../../../../infra/template.yaml").lines();
    let size = lines.find_map(|line| line.trim().strip_prefix("MemorySize: ")?.parse::<f64>().ok());
    size.expect("the template states it") / 1024.0
}

/// How long so much CPU time and so many calls would take, with the CPU that this memory brings.
pub(crate) fn seconds_on_lambda(cpu_seconds: f64, calls: u32) -> f64 {
    cpu_seconds * (GB_FOR_A_CPU / memory_gb()).max(1.0) + f64::from(calls) * CALL_SECONDS
}

/// What one process of a function used, from its start to its first reply.
pub(crate) struct Usage {
    /// The time until it asked for an event.
    pub(crate) seconds_to_ready: f64,
    /// The time until it replied.
    pub(crate) seconds: f64,
    /// Its CPU time, in user and kernel mode together.
    pub(crate) cpu_seconds: f64,
    /// The most memory that it had resident.
    pub(crate) peak_mib: f64,
}

/// Takes a function's binary out of its zip in the release, and returns its path.
pub(crate) async fn unpack(fixture: &Fixture, name: &str) -> Result<PathBuf> {
    let zip = release()
        .context("HEADCOUNT_RELEASE is not set; run `make bench`")?
        .join(format!("target/lambda/{name}/bootstrap.zip"));
    output(
        fixture
            .cloud
            .aws
            .command("python3")
            .args(["-m", "zipfile", "-e"])
            .arg(zip)
            .arg(fixture.file(name)),
    )
    .await?;
    let binary = fixture.file(name).join("bootstrap");
    fs::set_permissions(&binary, fs::Permissions::from_mode(0o755))?;
    Ok(binary)
}

/// Starts `binary`, gives it an empty batch of messages, and kills it once it has replied. Its
/// calls to DynamoDB and SQS go to `endpoint` if there is one, so that a meter can count them.
pub(crate) async fn invoke(
    fixture: &Fixture,
    binary: &Path,
    endpoint: Option<&str>,
) -> Result<Usage> {
    let (replies, mut replied) = mpsc::unbounded_channel();
    let ready_at = Arc::new(OnceLock::new());
    let first_asked_at = ready_at.clone();
    let next = async move || {
        // There is only one event. As on Lambda, a request for the next one just waits.
        if first_asked_at.set(Instant::now()).is_err() {
            std::future::pending::<()>().await;
        }
        let deadline = (jiff::Timestamp::now().as_millisecond() + 45_000).to_string();
        (
            [
                ("lambda-runtime-aws-request-id", "1".to_owned()),
                ("lambda-runtime-deadline-ms", deadline),
            ],
            r#"{"Records": []}"#,
        )
    };
    let reply = async move |extract::Path(kind): extract::Path<String>, body: String| {
        let _ = replies.send((Instant::now(), kind, body));
        StatusCode::ACCEPTED
    };
    let routes = Router::new()
        .route("/2018-06-01/runtime/invocation/next", get(next))
        .route("/2018-06-01/runtime/invocation/1/{kind}", post(reply));
    let listener = TcpListener::bind("127.0.0.1:0").await?;

    let mut command = fixture.cloud.aws.command(binary);
    command.env("AWS_LAMBDA_RUNTIME_API", listener.local_addr()?.to_string());
    command.envs(endpoint.map(|url| ("AWS_ENDPOINT_URL", url))).envs([
        ("AWS_LAMBDA_FUNCTION_NAME", "bench"),
        ("AWS_LAMBDA_FUNCTION_MEMORY_SIZE", "1024"),
        ("AWS_LAMBDA_FUNCTION_VERSION", "1"),
        ("HEADCOUNT_NODE_PROFILE", "arn:aws:iam::000000000000:instance-profile/node"),
    ]);
    let mut server = JoinSet::new();
    server.spawn(axum::serve(listener, routes).into_future());

    let (log, began) = (fixture.file("function.log"), Instant::now());
    let function = Daemon::spawn(&mut command, &log)?;
    let reply = tokio::time::timeout(std::time::Duration::from_mins(2), replied.recv()).await;
    let (at, kind, body) =
        reply.ok().flatten().with_context(|| fs::read_to_string(&log).unwrap_or_default())?;
    ensure!(kind == "response", "the function failed: {body}");

    let read = |name| fs::read_to_string(format!("/proc/{}/{name}", function.pid()));
    let (stat, status) = (read("stat")?, read("status")?);
    // The 14th and 15th fields are the user and kernel times, in hundredths of a second.
    let ticks: f64 = stat.split(' ').skip(13).take(2).filter_map(|it| it.parse::<f64>().ok()).sum();
    let peak =
        status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next());
    let peak_kib: f64 = peak.context("the kernel gave no peak of memory")?.parse()?;
    Ok(Usage {
        seconds_to_ready: (*ready_at.get().unwrap_or(&at) - began).as_secs_f64(),
        seconds: (at - began).as_secs_f64(),
        cpu_seconds: ticks / 100.0,
        peak_mib: (peak_kib / 1024.0).round(),
    })
}
