//! Ids of snapshots. The simulation tries those of every other type, and [`Feed`] refuses any id that comes twice.

use std::collections::BTreeSet;

use kubeweir_engine::Engine;
use kubeweir_standin::{endpoint_slice, ingress};
use kubeweir_wire::Resource;
use serde_json::Value;

use crate::endpoints::{pod, slice};
use crate::feed::{Feed, secs, watching};

/// A first start on a Service and an Ingress, `delay` seconds late.
fn started(delay: u64) -> Feed {
    let mut feed = Feed::unstarted(watching(&[Resource::EndpointSlices, Resource::Ingresses]));
    feed.cluster.apply(&slice!("a", pod(1)));
    feed.cluster.apply(&ingress("shop/web"));
    (0..delay).for_each(|number| _ = feed.cluster.apply(&kubeweir_standin::pod(&format!("shop/{number}"))));
    feed.advance(secs(delay));
    feed.start();
    feed
}

fn snapshot_ids(feed: &mut Feed) -> BTreeSet<String> {
    let is_snapshot = |record: &&Value| record["type"].as_str().unwrap().ends_with(".snapshot");
    let ids: BTreeSet<_> = feed.take().iter().filter(is_snapshot).map(|record| record["id"].to_string()).collect();
    assert_eq!(ids.len(), 2);
    ids
}

#[test]
fn a_first_start_that_is_made_again_has_the_same_ids() {
    assert_eq!(snapshot_ids(&mut started(0)), snapshot_ids(&mut started(7)));
}

#[test]
fn snapshots_after_a_loss_have_new_ids_which_a_crash_does_not_change() {
    let after_losses = |delay| {
        let mut feed = started(0);
        feed.take();
        feed.engine.declare_loss(None);
        feed.state = feed.engine.snapshot();
        feed.now = feed.now + secs(delay);
        feed.restart();
        let first = snapshot_ids(&mut feed);
        feed.engine.declare_loss(None);
        feed.advance(secs(1));
        assert!(first.is_disjoint(&snapshot_ids(&mut feed)));
        first
    };
    assert_eq!(after_losses(1), after_losses(9));
}

#[test]
fn snapshots_after_a_damaged_state_have_new_ids() {
    let mut feed = started(0);
    let first = snapshot_ids(&mut feed);
    feed.engine = Engine::new(feed.engine.settings().clone(), [1; 16]);
    feed.engine.declare_loss(None);
    feed.now = feed.now + secs(5);
    feed.start();
    assert!(first.is_disjoint(&snapshot_ids(&mut feed)));
}
