//! The ways of calling `qconf`, Grid Engine's configuration command. Each takes its arguments and
//! returns its output, or only whether it worked.
//!
//! An option is an action followed by the kind of object. The actions are `s` to show, `a` to add,
//! `m` to modify and `d` to delete, and a capital reads the object from a file. So `-sq` shows a
//! queue, and `-Ahgrp` adds a host group from a file.

use std::io::Write;

use headcount_core::ports::Unknown;

use super::{GridEngine, complexes::Complexes, objects::Object};

impl GridEngine {
    /// Runs `qconf ARGUMENTS…` and returns its output.
    pub(super) async fn qconf(&self, arguments: &[&str]) -> Result<String, Unknown> {
        self.shell.run(&[&["qconf"], arguments].concat()).await
    }

    /// Runs `qconf ARGUMENTS… ITEMS…`, unless there are no items.
    pub(super) async fn qconf_with_items(
        &self,
        arguments: &[&str],
        items: &[impl AsRef<str>],
    ) -> Result<(), Unknown> {
        if !items.is_empty() {
            let items = items.iter().map(AsRef::as_ref);
            self.qconf(&arguments.iter().copied().chain(items).collect::<Vec<_>>()).await?;
        }
        Ok(())
    }

    /// Like [`Self::qconf_with_items`], for a command that changes queues. Only one runs at a time.
    pub(super) async fn edit_queues(
        &self,
        arguments: &[&str],
        items: &[impl AsRef<str>],
    ) -> Result<(), Unknown> {
        if items.is_empty() {
            return Ok(());
        }
        let _turn = self.queue_edits.lock().await;
        self.qconf_with_items(arguments, items).await
    }

    /// Runs `qconf OPTION FILE`, with `object` in a temporary file. These options won't read a
    /// pipe.
    pub(super) async fn qconf_from_file(&self, option: &str, object: &str) -> Result<(), Unknown> {
        let write = || {
            let mut file = tempfile::NamedTempFile::new()?;
            file.write_all(object.as_bytes()).map(|()| file)
        };
        let file = write().map_err(|error| Unknown::because("writing a file for qconf", &error))?;
        self.qconf(&[option, &file.path().to_string_lossy()]).await.map(drop)
    }

    /// Returns one of `qconf`'s lists of names. It exits with 1 when a list is empty, so that
    /// status is not an error.
    pub(super) async fn qconf_list(&self, arguments: &[&str]) -> Result<Vec<String>, Unknown> {
        let output = self.shell.run_allowing(&[&["qconf"], arguments].concat(), 1).await?;
        Ok(output.split_whitespace().map(str::to_owned).collect())
    }

    /// Fetches the named objects with one command, in which `option` shows each.
    pub(super) async fn show(
        &self,
        option: &str,
        names: &[impl AsRef<str>],
    ) -> Result<Vec<Object>, Unknown> {
        if names.is_empty() {
            return Ok(vec![]);
        }
        let options: Vec<_> = names.iter().flat_map(|name| [option, name.as_ref()]).collect();
        Ok(Object::parse_all(&self.qconf(&options).await?))
    }

    /// Fetches every object of one kind, given the options that list them and that show one.
    pub(super) async fn show_all(&self, list: &str, show: &str) -> Result<Vec<Object>, Unknown> {
        self.show(show, &self.qconf_list(&[list]).await?).await
    }

    /// Fetches the definitions of all the cluster's complexes.
    pub(super) async fn complexes(&self) -> Result<Complexes, Unknown> {
        Ok(Complexes::parse(&self.qconf(&["-sc"]).await?))
    }
}
