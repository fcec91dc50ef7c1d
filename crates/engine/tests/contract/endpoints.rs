use std::collections::BTreeMap;

use kubeweir_standin::{Endpoint, endpoint, endpoint_slice};
use kubeweir_wire::{Frame, ListCause, Resource};
use serde_json::{Value, json};

use crate::feed::{Feed, plain, secs};

/// A slice of the Service `shop/api`.
macro_rules! slice {
    ($name:expr $(, $endpoint:expr)*) => {
        endpoint_slice(&format!("shop/{}", $name)).service("api").port("http", 8080)$(.endpoint($endpoint))*
    };
}
pub(crate) use slice;

pub(crate) fn pod(number: usize) -> Endpoint {
    endpoint(&format!("10.0.{}.{}", number / 250, number % 250)).pod(&format!("api-{number}"))
}

impl Feed {
    /// Each change, as `pod from>to`.
    fn changes(&mut self) -> Vec<String> {
        let records = self.take();
        let changes = records.iter().filter_map(|record| record["endpoints"]["changes"].as_array()).flatten();
        let text = |change: &Value, field: &str| change[field].as_str().unwrap_or_default().to_owned();
        changes
            .map(|change| format!("{} {}>{}", text(change, "pod"), text(change, "from"), text(change, "to")))
            .collect()
    }
}

#[test]
fn a_write_is_told_as_what_changed() {
    let mut feed = Feed::new(plain());
    feed.write(slice!("a", pod(1), pod(2).node("node-1").zone("eu-1b")));
    feed.take();
    feed.write(slice!("a", pod(1), pod(2).node("node-1").zone("eu-1b").draining()));
    let record = feed.take_one("endpoints.changed");
    assert_eq!(record["key"], "test/shop/Service/api");
    let change = json!({"address": "10.0.0.2", "pod": "api-2", "node": "node-1", "zone": "eu-1b", "from": "ready", "to": "draining"});
    let ports = json!([{"name": "http", "port": 8080, "protocol": "TCP"}]);
    assert_eq!(record["endpoints"], json!({"ready": 1, "total": 2, "ports": ports, "changes": [change]}));
}

#[test]
fn conditions_give_the_state() {
    let mut feed = Feed::new(plain());
    feed.write(slice!("a", pod(1).unset_conditions(), pod(2).draining(), pod(3).terminating(), pod(4).not_ready()));
    let expected = ["api-1 absent>ready", "api-2 absent>draining", "api-3 absent>terminating", "api-4 absent>notReady"];
    assert_eq!(feed.changes(), expected);
}

#[test]
fn ready_wins_over_terminating_and_unset_serving_means_true() {
    let mut feed = Feed::new(plain());
    feed.write(slice!("a", pod(1).terminating(), pod(2).terminating()).edit(|slice| {
        slice.endpoints[0].conditions.get_or_insert_default().ready = Some(true);
        slice.endpoints[1].conditions.get_or_insert_default().serving = None;
    }));
    assert_eq!(feed.changes(), ["api-1 absent>ready", "api-2 absent>draining"]);
}

#[test]
fn only_the_first_address_of_an_endpoint_counts() {
    let mut feed = Feed::new(plain());
    let with_second =
        |address: &str| slice!("a", pod(1)).edit(|slice| slice.endpoints[0].addresses.push(address.into()));
    feed.write(with_second("10.9.9.1"));
    feed.write(with_second("10.9.9.2"));
    let change = json!({"address": "10.0.0.1", "pod": "api-1", "from": "absent", "to": "ready"});
    assert_eq!(feed.take_one("endpoints.changed")["endpoints"]["changes"], json!([change]));
}

#[test]
fn a_snapshot_lists_every_endpoint_as_a_change_from_absent() {
    let mut feed = Feed::new(plain());
    feed.write(slice!("a", pod(1), pod(2), pod(3)));
    feed.write(slice!("a", pod(1), pod(2).draining()));
    feed.write(slice!("b", pod(4).not_ready()));
    feed.take();
    feed.advance(secs(6 * 3600 + 60));
    let mut changes = feed.changes();
    changes.sort();
    assert_eq!(changes, ["api-1 absent>ready", "api-2 absent>draining", "api-4 absent>notReady"]);
}

#[test]
fn a_write_that_changes_no_endpoint_and_no_port_publishes_nothing() {
    let mut feed = Feed::new(plain());
    feed.write(slice!("a", pod(1), pod(2), pod(3)));
    feed.take();
    feed.write(slice!("a", pod(3), pod(1).unset_conditions(), pod(2)).label("touched", "yes"));
    feed.restart();
    feed.write(slice!("a", pod(1), pod(2), pod(3)));
    assert_eq!(feed.types(), [""; 0]);
}

#[test]
fn an_endpoint_that_moves_between_slices_is_never_absent() {
    let mut feed = Feed::new(plain());
    feed.write(slice!("a", pod(1)));
    feed.write(slice!("b", pod(1)));
    feed.delete(slice!("a"));
    assert_eq!(feed.changes(), ["api-1 absent>ready"]);
}

#[test]
fn an_endpoint_listed_twice_has_the_best_of_its_states() {
    let mut feed = Feed::new(plain());
    feed.write(slice!("a", pod(1).terminating()));
    feed.write(slice!("b", pod(1).not_ready(), pod(1).not_ready()));
    feed.write(slice!("c", pod(1).draining()));
    feed.restart();
    feed.delete(slice!("c"));
    let expected = ["absent>terminating", "terminating>notReady", "notReady>draining", "draining>notReady"];
    assert_eq!(feed.changes(), expected.map(|change| format!("api-1 {change}")));
}

#[test]
fn an_address_that_passes_to_another_pod_is_another_endpoint() {
    let mut feed = Feed::new(plain());
    feed.write(slice!("a", endpoint("10.0.0.1").pod("old")));
    feed.take();
    feed.write(slice!("a", endpoint("10.0.0.1").pod("new")));
    assert_eq!(feed.changes(), ["new absent>ready", "old ready>absent"]);
}

#[test]
fn ports_are_the_union_across_slices() {
    let mut feed = Feed::new(plain());
    feed.write(slice!("a", pod(1)));
    feed.take();
    feed.write(slice!("b").port("admin", 9000));
    let ports =
        json!([{"name": "admin", "port": 9000, "protocol": "TCP"}, {"name": "http", "port": 8080, "protocol": "TCP"}]);
    assert_eq!(feed.take_one("endpoints.changed")["endpoints"], json!({"ready": 1, "total": 1, "ports": ports}));
}

#[test]
fn a_slice_that_names_no_service_is_its_own_object() {
    let mut feed = Feed::new(plain());
    feed.write(slice!("a", pod(1)));
    feed.take();
    feed.write(endpoint_slice("shop/api").endpoint(pod(1)));
    assert_eq!(feed.take_one("endpoints.changed")["key"], "test/shop/EndpointSlice/api");
    feed.delete(endpoint_slice("shop/api"));
    assert_eq!(feed.types(), ["endpoints.changed"]);
}

#[test]
fn a_relabelled_slice_leaves_one_service_and_joins_another() {
    let mut feed = Feed::new(plain());
    feed.write(slice!("a", pod(1)));
    feed.take();
    feed.write(slice!("a", pod(1)).service("web"));
    let told: Vec<_> = feed.take().iter().map(|record| json!([record["type"], record["object"]["name"]])).collect();
    assert_eq!(
        told,
        [json!(["endpoints.changed", "api"]), json!(["service.deleted", "api"]), json!(["endpoints.changed", "web"])]
    );
}

#[test]
fn the_time_is_the_controllers_trigger_time_when_that_is_new() {
    let mut feed = Feed::new(plain());
    feed.advance(secs(9));
    let (key, time) = ("endpoints.kubernetes.io/last-change-trigger-time", "2027-01-01T00:00:07.123456789Z");
    feed.write(slice!("a", pod(1)).annotation(key, time));
    feed.write(slice!("a", pod(2)).annotation(key, time));
    let times: Vec<_> = feed.take().iter().map(|record| record["time"].clone()).collect();
    assert_eq!(times, ["2027-01-01T00:00:07.123456Z", "2027-01-01T00:00:09.000000Z"]);
}

#[test]
fn a_trigger_time_before_the_last_change_gives_way_even_in_another_slice_and_after_a_crash() {
    let mut feed = Feed::new(plain());
    let writes = [
        ("a", "2027-01-01T00:00:07Z"),
        ("a", "2026-12-29T00:00:00Z"),
        ("b", "2027-01-01T00:00:08Z"),
        ("b", "2027-01-01T00:00:39Z"),
    ];
    for (number, (name, time)) in writes.into_iter().enumerate() {
        feed.advance(secs(10));
        feed.write(slice!(name, pod(number)).annotation("endpoints.kubernetes.io/last-change-trigger-time", time));
        feed.restart();
    }
    let times: Vec<_> = feed.take().iter().map(|record| record["time"].clone()).collect();
    assert_eq!(times, ["07", "20", "30", "39"].map(|second| format!("2027-01-01T00:00:{second}.000000Z")));
}

#[test]
fn a_first_start_publishes_one_snapshot_for_each_service() {
    let mut feed = Feed::unstarted(plain());
    feed.cluster.apply(&slice!("v4", pod(1)));
    feed.cluster.apply(&slice!("v6", endpoint("fd00::1").pod("api-1")).ipv6());
    feed.start();
    let records = feed.take();
    let told: Vec<_> = records.iter().map(|r| json!([r["type"], r["initial"], r["endpoints"]["ready"]])).collect();
    assert_eq!(told, [json!(["endpoints.snapshot", true, 2])]);
}

#[test]
fn a_list_is_compared_only_after_its_last_page() {
    let mut feed = Feed::new(plain());
    feed.write(slice!("a", pod(1), pod(2)));
    feed.take();
    // One list is abandoned half way, and in the next an endpoint has moved to a slice on a later page.
    feed.send_all(Resource::EndpointSlices, [Frame::ListStart(ListCause::Expired), slice!("a").listed()]);
    feed.cluster.apply(&slice!("a", pod(1)));
    feed.cluster.apply(&slice!("z", pod(2), pod(3)));
    feed.restart();
    assert_eq!(feed.changes(), ["api-3 absent>ready"]);
}

#[test]
fn snapshots_come_every_six_hours_and_are_spread_out() {
    let mut feed = Feed::new(plain());
    (0..60).for_each(|number| feed.write(slice!(number, pod(1)).service(&format!("service-{number}"))));
    feed.take();
    let mut hours = BTreeMap::<String, Vec<u64>>::new();
    for hour in 0..12 {
        feed.advance(secs(3600));
        feed.restart();
        let records = feed.take();
        assert!(records.len() < 30, "{} of 60 in one hour", records.len());
        for record in records {
            assert_eq!((&record["type"], &record["initial"]), (&json!("endpoints.snapshot"), &Value::Null));
            hours.entry(record["key"].to_string()).or_default().push(hour);
        }
    }
    feed.advance(secs(60));
    feed.take().iter().for_each(|record| hours.entry(record["key"].to_string()).or_default().push(11));
    assert_eq!(hours.len(), 60);
    assert!(hours.values().all(|hours| hours.len() == 2 && (5..=7).contains(&(hours[1] - hours[0]))), "{hours:?}");
}

#[test]
fn applying_the_changes_in_order_gives_the_endpoints() {
    type SetState = fn(Endpoint) -> Endpoint;
    for seed in 0..50 {
        let (mut feed, mut random) = (Feed::new(plain()), fastrand::Rng::with_seed(seed));
        let states: [(&str, SetState); 4] = [
            ("ready", Endpoint::ready),
            ("draining", Endpoint::draining),
            ("notReady", Endpoint::not_ready),
            ("terminating", Endpoint::terminating),
        ];
        let (mut slices, mut consumer) = ([const { Vec::new() }; 3], BTreeMap::new());
        for _ in 0..40 {
            let index = random.usize(..3);
            let members: &mut Vec<(usize, usize)> = &mut slices[index];
            members.retain(|_| random.u8(..5) > 0);
            (0..random.u8(..4))
                .for_each(|_| members.insert(random.usize(..=members.len()), (random.usize(..8), random.usize(..4))));
            feed.write(slice!(index).endpoints(members.iter().map(|&(number, state)| states[state].1(pod(number)))));
            if random.u8(..8) == 0 {
                feed.restart();
            }
            for change in feed.changes() {
                let [pod, from, to] = change.split([' ', '>']).collect::<Vec<_>>().try_into().unwrap();
                let before =
                    if to == "absent" { consumer.remove(pod) } else { consumer.insert(pod.to_owned(), to.to_owned()) };
                assert_eq!(before.as_deref().unwrap_or("absent"), from, "seed {seed}");
            }
            let mut listed = slices.concat();
            listed.sort_unstable_by(|a, b| b.cmp(a));
            let best = listed.iter().map(|&(number, state)| (format!("api-{number}"), states[state].0.to_owned()));
            assert_eq!(consumer, best.collect(), "seed {seed}");
        }
    }
}
