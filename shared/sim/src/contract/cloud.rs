use std::sync::Arc;

use headcount_core::{
    boot,
    config::Config,
    model::{End, Launch, Machine, Source, State},
    ports::{Clock, Cloud, Scope},
    units::{Dollars, NodeId},
};

use super::eventually;

/// For a cloud with no instance of the cluster's. The cluster's first pool is on-demand, and
/// `unknown` is a well-formed id that the cloud has never given out.
pub async fn cloud(cloud: &dyn Cloud, clock: &dyn Clock, config: &Config, unknown: NodeId) {
    let (id, pool) = config.pools.first_key_value().unwrap();
    let stock = cloud.stock(pool).await.unwrap();
    let listing = &stock.listings[0];
    assert!(listing.size.cpus.floor() > 0 && listing.size.memory_mib.floor() > 0);

    let blueprint = Arc::new(boot::blueprint(config, id, &stock, &listing.size));
    let revision = blueprint.revision.clone();
    let launch = Launch {
        id: "00000001-000-1".into(),
        token: "contract-1".to_owned(),
        pool: id.clone(),
        source: Source::New {
            offers: vec![listing.offer.clone()],
            count: 3,
            whole: false,
            blueprint,
        },
        each: listing.size.clone(),
        price_per_hour: Dollars::ZERO,
        created_at: clock.now(),
        claimed_at: clock.now(),
        outcome: None,
        looked_up_at: None,
    };
    let ids = cloud.launch(&launch).await.unwrap().nodes;
    assert_eq!(ids.len(), 3);

    // Sent again it launches nothing, and what it did launch is found by its tag.
    assert!(cloud.launch(&launch).await.unwrap().nodes.iter().all(|id| ids.contains(id)));
    let machines = reach(cloud, clock, &ids, State::Running).await;
    assert_eq!(cloud.describe(Scope::All).await.unwrap().len(), 3);
    assert_eq!(cloud.describe(Scope::Launch(&launch.id)).await.unwrap().len(), 3);
    assert_eq!(cloud.describe(Scope::Launch(&"00000002-000-1".into())).await.unwrap(), []);
    for machine in &machines {
        assert_eq!(
            (&machine.pool, &machine.launch, &machine.offer),
            (id, &launch.id, &listing.offer)
        );
        assert_eq!(machine.revision.as_ref(), Some(&revision));
        assert!(machine.address.is_some());
    }

    // An unknown id spoils neither a look-up nor a batch.
    let mixed = [unknown.clone(), ids[0].clone()];
    assert_eq!(cloud.describe(Scope::Nodes(&mixed)).await.unwrap().len(), 1);
    assert!(cloud.end(End::Stop, &mixed).await.keys().all(|id| *id == unknown));
    let stopped = reach(cloud, clock, &ids[..1], State::Stopped).await.remove(0);

    let source = Source::Restart { nodes: [(stopped.id.clone(), stopped.boot)].into() };
    let restart =
        Launch { id: "00000003-000-1".into(), token: "contract-2".to_owned(), source, ..launch };
    assert_eq!(cloud.launch(&restart).await.unwrap().nodes, ids[..1]);
    assert!(reach(cloud, clock, &ids[..1], State::Running).await[0].boot > stopped.boot);

    for _ in 0..2 {
        assert_eq!(cloud.end(End::Terminate, &ids).await.len(), 0);
    }
    let all_gone = async || {
        cloud
            .describe(Scope::All)
            .await
            .unwrap()
            .iter()
            .all(|it| it.state == State::Gone)
            .then_some(())
    };
    eventually(clock, "the machines to go", all_gone).await;
    cloud.tidy(&[].into()).await.unwrap();
}

async fn reach(cloud: &dyn Cloud, clock: &dyn Clock, ids: &[NodeId], state: State) -> Vec<Machine> {
    let look = async || {
        let machines = cloud.describe(Scope::Nodes(ids)).await.unwrap();
        (machines.len() == ids.len() && machines.iter().all(|it| it.state == state))
            .then_some(machines)
    };
    eventually(clock, &format!("{ids:?} to be {state}"), look).await
}
