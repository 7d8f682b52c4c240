use std::{path::Path, sync::Arc};

use anyhow::Result;
use tokio::task::JoinSet;

use crate::{Head, Kind, MiniStack, ec2::Endpoint, hypervisor::Hypervisor};

/// The stack, deployed. Dropping it ends every process that it started.
pub struct LocalCloud {
    pub aws: Arc<MiniStack>,
    pub ec2: Endpoint,
    pub head: Option<Arc<Head>>,
    _hypervisor: JoinSet<()>,
}

impl LocalCloud {
    /// With a real scheduler on the head, instances also run their user data.
    pub async fn start(folder: &Path, scheduler: Option<Kind>) -> Result<Self> {
        let ec2 = Endpoint::start().await?;
        let aws = Arc::new(MiniStack::start(folder, &ec2).await?);
        let head = async {
            match scheduler {
                Some(kind) => Ok(Some(Arc::new(Head::start(kind, aws.clone(), folder).await?))),
                None => Ok(None),
            }
        };
        let (head, ()) = tokio::try_join!(head, aws.deploy())?;
        Ok(Self::around(aws, ec2, head, folder))
    }

    fn around(aws: Arc<MiniStack>, ec2: Endpoint, head: Option<Arc<Head>>, folder: &Path) -> Self {
        let mut hypervisor = JoinSet::new();
        let disks = folder.join("instances");
        hypervisor.spawn(
            Hypervisor { aws: aws.clone(), ec2: ec2.clone(), head: head.clone(), disks }.run(),
        );
        Self { aws, ec2, head, _hypervisor: hypervisor }
    }

    /// With no stack: for tests that drive a scheduler and its machines themselves.
    pub(crate) async fn undeployed(folder: &Path, scheduler: Kind) -> Result<Self> {
        let ec2 = Endpoint::start().await?;
        let aws = Arc::new(MiniStack::start(folder, &ec2).await?);
        let head = Head::start(scheduler, aws.clone(), folder).await?;
        Ok(Self::around(aws, ec2, Some(Arc::new(head)), folder))
    }
}
