//! The end-to-end tests. They run the real binaries, deployed from the real template, against real
//! schedulers on the local cloud. Each test has a cloud of its own.
//!
//! A job shows how far it has got by adding a line to a file in the shared work folder, such as
//! `started` or `finished`. One that must keep running waits for the test to make the file `go`.

mod boot_failures;
mod by_hand;
mod capacity;
mod cleanup;
mod clearml;
mod clearml_use;
mod console;
mod contracts;
mod costs;
mod demand;
mod drains;
mod empty_account;
mod gridengine;
mod htcondor;
mod logs;
mod names;
mod operating;
mod oracle;
mod other_clouds;
mod overlap;
mod policy;
mod races;
mod ray;
mod ray_use;
mod reclaims;
mod released;
mod reserved;
mod right_sizing;
mod scaling;
mod scratch;
mod secrets;
mod settings;
mod sick;
mod slurm_health;
mod slurm_use;
mod stack;
mod stock_images;
mod support;
mod template;
mod transcript;
mod why;

/// Turns an `async fn(Kind) -> Result<()>` into a module of the same name, with a test for each of
/// the listed schedulers. A test is skipped if its scheduler can't run here.
macro_rules! on {
    ($test:ident: $($name:ident = $kind:ident),+) => {
        mod $test {
            $(
                #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
                async fn $name() -> anyhow::Result<()> {
                    let kind = headcount_local_cloud::Kind::$kind;
                    if headcount_local_cloud::can_run(kind).await { super::$test(kind).await } else { Ok(()) }
                }
            )+
        }
    };
}
use on;
