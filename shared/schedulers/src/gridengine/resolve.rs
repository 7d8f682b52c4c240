//! Makes host names resolve on the head. It takes pairs of address and name, and adds those that
//! the head doesn't know to `/etc/hosts`.
//!
//! qmaster accepts a host only if its name resolves to its address and its address back to its
//! name.

use headcount_core::ports::Unknown;

use super::GridEngine;
use crate::support::short_hostname;

impl GridEngine {
    /// Adds each `(address, name)` to `/etc/hosts`, unless the name is already known for one of the
    /// addresses.
    pub(super) async fn ensure_resolves(&self, pairs: &[(String, String)]) -> Result<(), Unknown> {
        if pairs.is_empty() {
            return Ok(());
        }
        let addresses = pairs.iter().map(|(address, _)| address.as_str());
        let words: Vec<_> = ["getent", "hosts"].into_iter().chain(addresses).collect();
        // `getent` exits with 2 if any address is unknown.
        let known = self.shell.run_allowing(&words, 2).await?;
        let known: Vec<_> = known
            .lines()
            .filter_map(|line| line.split_whitespace().nth(1))
            .map(short_hostname)
            .collect();
        let missing = pairs.iter().filter(|(_, name)| !known.contains(&name.as_str()));
        let lines: Vec<_> =
            missing.map(|(address, name)| format!("{address} {name} # headcount\n")).collect();
        if !lines.is_empty() {
            let names_file = self.cell_file("headcount-hosts");
            let append = async |file| {
                self.shell.run_with_input(&["tee", "-a", file], lines.concat().as_bytes()).await
            };
            append("/etc/hosts").await?;
            // qmaster remembers a failed look-up for minutes, so a booting node waits up to a
            // minute to see its name here before it calls. A failure to write only costs that wait.
            let _ = append(&names_file).await;
        }
        Ok(())
    }
}
