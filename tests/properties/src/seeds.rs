//! Valid inputs for each check, from which mutation starts.

use kubeweir_standin::{
    Draft, START, deployment, encode, endpoint, endpoint_slice, event, ingress, namespace, node, persistent_volume,
    pod, replica_set, service, volume_attachment,
};
use kubeweir_wire::{Change, Position, Resource};

use crate::engine::{self, Action, FORMATS};
use crate::input::Input;

/// Each check's name, and its inputs.
pub fn all() -> [(&'static str, Vec<Vec<u8>>); 5] {
    [
        ("framing", framing()),
        ("engine", engine()),
        ("patterns", patterns()),
        ("restore", restore()),
        ("state_log", state_log()),
    ]
}

pub fn framing() -> Vec<Vec<u8>> {
    let objects = stories().concat();
    let streams = objects.iter().map(|object| {
        let end = [encode::bookmark_frame(object.resource(), Position::new(9)), encode::error_frame(410, "too old")];
        [object.watch_frame(Change::Modified), end.concat().into()].concat().into()
    });
    let pages =
        objects.iter().map(|object| encode::list_page(object.resource(), Position::new(9), "next", [object.body()]));
    streams.chain(pages).chain([encode::status(429, "later")]).map(|body| [&[100], &body[..]].concat()).collect()
}

pub fn engine() -> Vec<Vec<u8>> {
    let settings = (0..FORMATS.len() as u8).flat_map(|format| [0, 1, 2, 4].map(|choices| [format, choices]));
    let scripts: Vec<_> = stories().iter().map(|story| [writes(story), aftermath(story)].concat()).collect();
    settings.flat_map(|settings| scripts.iter().map(move |script| [&settings[..], script].concat())).collect()
}

pub fn patterns() -> Vec<Vec<u8>> {
    let texts = [
        "Pod:sh?p:api-*",
        "*::*",
        r#"severity == "warning" && event.reason in ["BackOff", "Failed"] || !has(labels.app)"#,
        r#"event.message.matches("^c.*f") ? event.delta + 1 > 2 : labels["app"].startsWith("a")"#,
        r#"endpoints.changes.exists(c, c.to == "ready") || size(ingress.routes) / 2 > int(volume.seconds)"#,
    ];
    let scripts: Vec<_> = stories().iter().map(|story| writes(story)).collect();
    texts.iter().flat_map(|text| scripts.iter().map(|script| [text.as_bytes(), b"\n\0\0", script].concat())).collect()
}

pub fn restore() -> Vec<Vec<u8>> {
    let seed = |story: &Vec<Draft>| {
        let state = engine::run(engine::settings(&mut Input(&[0, 0])), Input(&writes(story)));
        [vec![0, 0], piece(&aftermath(story)), state].concat()
    };
    stories().iter().map(seed).collect()
}

pub fn state_log() -> Vec<Vec<u8>> {
    let commits = [&[3, 0][..], &piece(b"journal"), &[1], &piece(&[7; 300]), &[0], &piece(b"more")].concat();
    let key = piece(b"head/00000002-00000001-00000000");
    let damages =
        [&[0, 0][..], &[1, 1], &[2, 2, 1, 0, 9], &[&[4, 3], &key[..]].concat(), &[4, 5, 60, 1, 1, 0, 9]].map(Vec::from);
    [[0], [1]]
        .iter()
        .flat_map(|delivery| damages.iter().map(|damage| [delivery, &commits[..], damage].concat()))
        .collect()
}

/// Versions of a few related objects, in order.
fn stories() -> Vec<Vec<Draft>> {
    let back_off = event("BackOff").on_pod("shop/api-1").warning().host("node-a").related("Node", "node-a");
    let slice = |name| endpoint_slice(name).service("api").port("http", 80);
    let member = endpoint("10.0.0.1").pod("api-1").node("node-a").zone("eu-1a");
    let route = ingress("shop/api").class("nginx").route("api.example", "/", "api", "http").manager("helm");
    let attachment = volume_attachment("csi-1").volume("pv-1").node("node-a");
    let api = pod("shop/api-1").node("node-a").claim("data").label("app", "api").owned_by("ReplicaSet", "api-7");
    let owners = [
        replica_set("shop/api-7").owned_by("Deployment", "api").erased(),
        deployment("shop/api").replicas(0).erased(),
        api.erased(),
    ];
    let events = [
        namespace("shop").label("team", "payments").annotation("owner", "ops"),
        node("node-a").zone("eu-1a").erased(),
        back_off.clone().message("(combined from similar events): \"caf\u{e9}\"").erased(),
        back_off.clone().count(3).erased(),
        back_off.series(9, START).action("Pull").erased(),
        event("Odd").on("Service", "shop/api").message([1; 1200]).erased(),
    ];
    let services = [
        service("shop/api").selects("app", "api").erased(),
        route.erased(),
        slice("shop/api-a").endpoint(member.clone()).endpoint(endpoint("10.0.0.2").draining()).erased(),
        slice("shop/api-b").endpoint(member.clone().terminating()).erased(),
        slice("shop/api-a").endpoint(member.not_ready()).erased(),
        slice("shop/api-b").service("web").endpoint(endpoint("10.0.0.3")).erased(),
    ];
    let ingresses = [
        route.clone().default_backend("web", "80").annotation("size", "1m").erased(),
        route
            .resource_route("", "/files", "example.com", "Bucket", "files")
            .tls("api.example", "tls")
            .address("lb")
            .erased(),
    ];
    let volumes = [
        persistent_volume("pv-1").claim("shop/data").storage_class("gp3").handle("vol-1").erased(),
        attachment.clone().attach_error("in use").erased(),
        attachment.clone().attached().erased(),
        attachment.attached().deleting(START).detach_error("busy").erased(),
    ];
    vec![
        [&owners[..], &events].concat(),
        [&owners[..], &services].concat(),
        ingresses.into(),
        [&owners[2..], &volumes].concat(),
    ]
}

/// Lists the story's first object, ends the first lists, and writes the rest.
fn writes(story: &[Draft]) -> Vec<u8> {
    let rest = story[1..].iter().flat_map(|object| write(object, Change::Modified));
    write(&story[0], Change::Added).into_iter().chain(toggle_lists()).chain(rest).collect()
}

/// Time passes, and then a restart lists only the story's last two objects, of which one is deleted.
fn aftermath(story: &[Draft]) -> Vec<u8> {
    let (last, wait) = (&story[story.len() - 2..], vec![Action::Wait as u8, 30]);
    let (listed, deleted) =
        (last.iter().flat_map(|object| write(object, Change::Added)), write(&last[1], Change::Deleted));
    [wait.clone(), vec![Action::Restart as u8], toggle_lists(), listed.collect(), toggle_lists(), deleted, wait]
        .concat()
}

fn toggle_lists() -> Vec<u8> {
    Resource::PUBLISHED.iter().flat_map(|&resource| [Action::List as u8, resource as u8, 0]).collect()
}

fn write(object: &Draft, change: Change) -> Vec<u8> {
    [vec![Action::Object as u8, object.resource() as u8, change as u8], piece(&object.body())].concat()
}

fn piece(bytes: &[u8]) -> Vec<u8> {
    [&u16::try_from(bytes.len()).expect("a seed is short").to_le_bytes(), bytes].concat()
}
