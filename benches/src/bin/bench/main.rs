//! The benchmarks that need the local cloud. It takes the names of cases, and each prints JSON
//! lines. `make bench` runs it on release builds, and `docs/performance.md` has the results.

mod agent;
mod burst;
mod fixture;
mod function;
mod latency;
mod meter;
mod month;
mod overlap;
mod passes;
mod start;
mod statistics;
mod workload;

use anyhow::{Result, bail};
use clap::{Parser, ValueEnum};
use headcount_local_cloud::Kind;

#[derive(Clone, Copy, ValueEnum)]
enum Case {
    /// The time from submitting a job to the launch call
    Latency,
    /// The CPU time, memory and calls of `scale` and `reconcile` in a large cluster
    Passes,
    /// The time to go from no nodes to 2,000 and back
    Burst,
    /// The time of the agent's passes over a large Slurm cluster
    AgentSlurm,
    /// The same, for Grid Engine
    AgentGridengine,
    /// The time that each function takes to start
    Start,
    /// The monthly cost of a cluster with no nodes
    Idle,
    /// The monthly cost of busy clusters of three sizes
    Busy,
    /// The commits that overlapping runs of `scale` lose
    Overlap,
    /// What a short workload costs on real Slurm and Grid Engine, against its replay
    Workload,
}

#[derive(Parser)]
struct Args {
    /// The cases to run; all of them if none is named
    cases: Vec<Case>,
}

#[tokio::main]
async fn main() -> Result<()> {
    let Args { cases } = Args::parse();
    let all = async {
        for case in if cases.is_empty() { Case::value_variants() } else { &cases } {
            match case {
                Case::Latency => latency::run().await,
                Case::Passes => passes::run().await,
                Case::Burst => burst::run().await,
                Case::AgentSlurm => agent::run(Kind::Slurm).await,
                Case::AgentGridengine => agent::run(Kind::GridEngine).await,
                Case::Start => start::run().await,
                Case::Idle => month::run(0).await,
                Case::Busy => {
                    tokio::try_join!(month::run(100), month::run(1000))?;
                    month::run(5000).await
                }
                Case::Overlap => overlap::run().await,
                Case::Workload => {
                    tokio::try_join!(workload::run(Kind::Slurm), workload::run(Kind::GridEngine))
                        .map(drop)
                }
            }?;
        }
        Ok(())
    };
    // Dropping the work ends every process that it started.
    tokio::select! {
        result = all => result,
        _ = tokio::signal::ctrl_c() => bail!("interrupted"),
    }
}
