//! `init`: writes a first cluster file, offline.
//!
//! The file is either a starter for the chosen scheduler, or is imported from another autoscaler's
//! configuration. Either way it comes with notes that tell the user what to do next.

mod import;
mod starter;

use std::{
    fs::File,
    io::{ErrorKind, Write},
    path::Path,
};

use anyhow::{Context, Result, bail};
use headcount_core::{config::Config, units::ClusterName};

pub(super) use self::{import::import, starter::starter};
use crate::{args::InitArgs, cluster_file, cluster_name, output};

/// Writes the file and prints the notes. `cluster` is the name that the user gave, if any.
pub(super) fn run(args: &InitArgs, cluster: Option<&ClusterName>) -> Result<()> {
    let (text, mut notes) = match &args.from {
        Some(path) => import(&cluster_file::read_bytes(path)?, cluster)
            .with_context(|| format!("can't carry over {}", path.display()))?,
        None => starter(args.scheduler, cluster.map_or(cluster_name::DEFAULT, ClusterName::as_str)),
    };
    let file_name = args.file.display().to_string();
    if Config::parse(&file_name, text.as_bytes()).is_err() {
        notes = format!(
            "{notes}\n\nThe file is not ready yet. \
             `headcount validate {file_name}` lists what to fill in or correct."
        );
    }
    if args.file == Path::new("-") {
        // The notes go to standard error, so that redirecting the output gives only the file.
        output::note(notes);
        return output::print(text);
    }
    match File::create_new(&args.file) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            bail!("{file_name} exists already; name another file")
        }
        file => file
            .and_then(|mut file| file.write_all(text.as_bytes()))
            .with_context(|| format!("can't write {file_name}"))?,
    }
    output::print(format!("Wrote {file_name}.\n\n{notes}"))
}
