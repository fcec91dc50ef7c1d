//! Labels and annotations in the state, after the config has stopped allowing them.

use kubeweir_engine::{ContextSettings, Engine, Settings};
use kubeweir_record::Format;
use kubeweir_standin::{Draft, Spec, event, ingress, namespace, pod};
use kubeweir_wire::{Frame, ListCause, Resource};

use crate::feed::{Feed, enriched, secs};
use crate::routes::{route, to};

fn marked<S: Spec>(draft: Draft<S>) -> Draft<S> {
    draft.label("app", "allowed").label("owner", "private").annotation("contact", "private")
}

#[test]
fn they_are_in_no_later_record_and_no_later_state() {
    let routes = vec![route(r#"event.reason == "Exported""#, to(&[0], Some(Format::EventExporter)))];
    let context = ContextSettings { annotations: vec!["contact".into()], ..ContextSettings::default() };
    let mut feed = Feed::new(Settings { context, routes: routes.clone(), ..enriched() });
    feed.write(marked(namespace("shop")));
    feed.write(marked(pod("shop/api-1")));
    ["shop/front", "shop/back"].into_iter().for_each(|name| feed.write(marked(ingress(name))));
    for (reason, count) in [("BackOff", 1), ("BackOff", 2), ("Exported", 1), ("Exported", 2)] {
        feed.write(marked(event(reason).on_pod("shop/api-1").count(count)));
    }
    feed.take();
    feed.others.clear();
    assert!(String::from_utf8_lossy(&feed.state).contains("private"));

    let context = ContextSettings { deny_labels: vec!["owner".into()], ..ContextSettings::default() };
    let settings = Settings { context, routes, ..enriched() };
    feed.engine = Engine::restore(settings, [0; 16], &feed.state).unwrap();
    assert!(!String::from_utf8_lossy(&feed.engine.snapshot()).contains("private"));
    feed.start();
    feed.advance(secs(6 * 3600));
    feed.send_all(Resource::Ingresses, [Frame::ListStart(ListCause::Expired), Frame::ListEnd(feed.cluster.position())]);

    let records =
        feed.take().into_iter().filter(|record| record["type"] != "stream.gap").map(|record| record.to_string());
    let told: Vec<_> =
        records.chain(feed.others.iter().map(|sent| String::from_utf8_lossy(&sent.value).into())).collect();
    assert_eq!(told.len(), 6, "two folds, two snapshots and two deletions: {told:#?}");
    assert!(told.iter().all(|record| record.contains("allowed") && !record.contains("private")), "{told:#?}");
}
