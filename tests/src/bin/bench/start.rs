//! From the start of a function's process to its first reply.

use anyhow::Result;
use headcount_tests::Kind;
use serde_json::json;

use crate::{function, percentile, stage::Stage};

const RUNS: usize = 50;

pub(crate) async fn run() -> Result<()> {
    let stage = Stage::start(Kind::Command, "cpu: {max_nodes: 1}").await?;
    let mut functions = vec![];
    for name in ["bare", "track", "scale", "reconcile"] {
        functions.push((name, function::unpack(&stage, name).await?, vec![]));
    }
    for _ in 0..RUNS {
        for (_, binary, millis) in &mut functions {
            millis.push(function::invoke(&stage, binary, None).await?.seconds * 1000.0);
        }
    }
    for (name, _, millis) in functions {
        println!(
            "{}",
            json!({"case": "start", "function": name, "median_ms": percentile(&millis, 50)})
        );
    }
    Ok(())
}
