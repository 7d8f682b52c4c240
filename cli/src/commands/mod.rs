mod agent;
mod apply;
mod fleet;
mod history;
mod nodes;
mod status;

use anyhow::Result;
use headcount_core::{
    config::Config,
    model::{Fleet, Request},
};

use crate::{
    args::{Args, Command},
    cluster::Cluster,
    output,
};

pub(crate) async fn run(Args { target, command }: Args) -> Result<()> {
    let connect = |file| Cluster::connect(target, file);
    match command {
        Command::Validate { file, format } => apply::validate(&file, format),
        Command::Apply { file, yes } => {
            let config = apply::read(&file)?;
            apply::apply(&connect(Some(&config.cluster)).await?, &config, yes).await
        }
        Command::Config(format) => {
            output::show(format, &connect(None).await?.applied().await?.config, Config::to_yaml)
        }
        Command::Agent(args) => agent::run(&connect(None).await?, &args).await,
        Command::Status(format) => status::show(&connect(None).await?, format).await,
        Command::Nodes { all, format } => nodes::list(&connect(None).await?, all, format).await,
        Command::History { subject, since, format } => {
            history::list(&connect(None).await?, subject.as_deref(), since, format).await
        }
        Command::Retire { nodes, force } => {
            let request = if force { Request::ForceRetire } else { Request::Retire };
            fleet::request(&connect(None).await?, &nodes, Some(request)).await
        }
        Command::Protect(nodes) => {
            fleet::request(&connect(None).await?, &nodes, Some(Request::Protect)).await
        }
        Command::Unprotect(nodes) => fleet::request(&connect(None).await?, &nodes, None).await,
        Command::Stop { wait, force } => {
            fleet::set(&connect(None).await?, Fleet::Stopped { force }, wait).await
        }
        Command::Start => fleet::set(&connect(None).await?, Fleet::Running, false).await,
    }
}
