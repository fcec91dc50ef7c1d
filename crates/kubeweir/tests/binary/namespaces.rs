//! Many namespaces, and the limits on them.

use kubeweir_standin::{Cluster, Fault, Reply, Server, Tls, event};
use serde_json::json;
use tempfile::TempDir;

use crate::process::{Daemon, Outcome, column, empty_cluster, eventually, kubeweir, write};

/// Three watches in each namespace.
fn watching(namespaces: usize) -> String {
    let names: Vec<_> = (0..namespaces).map(|number| format!("n{number}")).collect();
    json!({"watch": {"namespaces": names}, "context": {"resources": []}}).to_string()
}

fn expect_an_event_from_the_last(daemon: Daemon, server: &Server) {
    let daemon = daemon.ready_as("printing");
    server.apply(&event("Pulled").on_pod("n99/api"));
    eventually("the Event", || daemon.outcome().stdout.ends_with('\n').then_some(()));
    let outcome = daemon.stop().expect(0, &[]);
    assert_eq!(column(&outcome.records(), "/object/namespace"), ["n99"]);
    assert!(!outcome.stderr.contains("WARN"), "{outcome:?}");
}

#[test]
fn without_http2_the_soft_limit_on_open_files_is_raised() {
    let server = empty_cluster();
    expect_an_event_from_the_last(Daemon::start_limited(&server, &["run"], &watching(100), 280, 1000), &server);
}

#[test]
fn with_http2_more_watches_than_open_files_fit() {
    let folder = TempDir::new().unwrap();
    let tls = Tls::self_signed(folder.path()).unwrap().offering_http2(100);
    let server = Server::start_with_tls(Cluster::new(), tls).unwrap();
    expect_an_event_from_the_last(Daemon::start_limited(&server, &["run"], &watching(100), 280, 280), &server);
}

#[test]
fn watches_that_cannot_fit_are_refused_before_any_starts() {
    let (server, folder) = (empty_cluster(), TempDir::new().unwrap());
    server.inject(Fault::new(Reply::Status(403)).on("events").forever());
    for command in [&["run"][..], &["capture", folder.path().to_str().unwrap()]] {
        let refusal = ["300 watches need 512 open files", "no HTTP/2", "the limit is 280", "fix: raise the hard limit"];
        Daemon::start_limited(&server, command, &watching(100), 280, 280).wait().expect(1, &refusal);
    }
    assert_eq!(server.requests().len(), 2);
}

#[test]
fn more_than_two_thousand_namespaces_are_refused() {
    let folder = TempDir::new().unwrap();
    let check = |namespaces| {
        Outcome::of(kubeweir(["check", "--offline", "--config"]).arg(write(
            &folder,
            "config.yaml",
            watching(namespaces),
        )))
    };
    check(2000).expect(0, &[]);
    check(2001).expect(2, &["2001 namespaces are named", "at most 2000", "fix: "]);
}

#[test]
fn readiness_names_a_few_of_the_watches_that_are_behind() {
    let server = empty_cluster();
    server.inject(Fault::new(Reply::Status(403)).on("ingresses").forever());
    let daemon = Daemon::start(&server, &["run"], &watching(100));
    daemon.await_readiness(503, "403: injected fault\nand 80 more");
}
