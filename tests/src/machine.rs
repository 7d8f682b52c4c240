//! A machine: its own network, host name, processes, and copy-on-write `/etc` and `/var`.
//! It has no route out, and reaches the local cloud through its own loopback.

use std::{fs, net::Ipv4Addr, os::fd::AsFd, path::Path};

use anyhow::{Context, Result, anyhow};
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};
use tokio::{
    io::AsyncWriteExt,
    net::{TcpListener, TcpStream},
    process::Command,
    task::JoinSet,
};

use crate::{MiniStack, checkout, process::Daemon, wait_for};

/// Dropping it pulls the plug: every process in it dies without a word.
pub(crate) struct Machine {
    init: Daemon,
    /// What serves its loopback ports.
    pub(crate) services: JoinSet<()>,
}

impl Machine {
    /// Makes the machine, which then waits for [`Self::boot`]. `disk` outlasts it.
    pub(crate) async fn power_on(
        aws: &MiniStack,
        disk: &Path,
        name: &str,
        address: Ipv4Addr,
    ) -> Result<Self> {
        fs::create_dir_all(disk)?;
        let mut command = aws.command("unshare");
        command.args([
            "--net",
            "--uts",
            "--ipc",
            "--pid",
            "--fork",
            "--mount-proc",
            "--kill-child",
            "bash",
        ]);
        command
            .arg(checkout().join("tests/machine/init.sh"))
            .arg(disk)
            .args([name, &address.to_string()]);
        let init = Daemon::spawn(&mut command, &disk.join("console"))?;

        let mut machine = Self { init, services: JoinSet::new() };
        let powered = machine.root().join("run/powered");
        let is_up = move || std::future::ready(powered.exists().then_some(()));
        wait_for(&format!("{name} to power on; see {}/console", disk.display()), 60, is_up).await?;
        let (listener, port) = (machine.listen(aws.port)?, aws.port);
        machine.services.spawn(async move {
            while let Ok((mut inside, _)) = listener.accept().await {
                tokio::spawn(async move {
                    let mut outside = TcpStream::connect(("127.0.0.1", port)).await?;
                    tokio::io::copy_bidirectional(&mut inside, &mut outside).await
                });
            }
        });
        Ok(machine)
    }

    /// Runs one line of shell as the machine's first process.
    pub(crate) async fn boot(&mut self, line: &str) -> Result<()> {
        let stdin = self.init.0.stdin.as_mut().context("the machine is off")?;
        Ok(stdin.write_all(format!("{line}\n").as_bytes()).await?)
    }

    pub(crate) fn pid(&self) -> u32 {
        self.init.pid()
    }

    /// Its file system, as seen from outside.
    pub(crate) fn root(&self) -> std::path::PathBuf {
        format!("/proc/{}/root", self.pid()).into()
    }

    /// The words that run a command inside it.
    pub(crate) fn enter(&self) -> Vec<String> {
        let pid = self.pid();
        let words = format!(
            "nsenter -t {pid} --net --uts --ipc --mount --pid=/proc/{pid}/ns/pid_for_children"
        );
        words.split(' ').map(str::to_owned).collect()
    }

    pub(crate) fn command(&self, aws: &MiniStack, program: &str) -> Command {
        let words = self.enter();
        let mut command = aws.command(&words[0]);
        command.args(&words[1..]).arg(program);
        command
    }

    /// A socket on the machine's own loopback.
    pub(crate) fn listen(&self, port: u16) -> Result<TcpListener> {
        let namespace = fs::File::open(format!("/proc/{}/ns/net", self.pid()))?;
        // A thread of its own, since it doesn't come back out.
        let listener = std::thread::spawn(move || {
            move_into_link_name_space(namespace.as_fd(), Some(LinkNameSpaceType::Network))?;
            std::net::TcpListener::bind(("127.0.0.1", port))
        });
        let listener = listener.join().map_err(|_| anyhow!("could not enter the machine"))??;
        listener.set_nonblocking(true)?;
        Ok(TcpListener::from_std(listener)?)
    }
}
