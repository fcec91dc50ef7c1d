//! The two contenders, started and ready.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::ops::Deref;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use kubeweir_wire::Resource;
use serde_json::{Value, json};

use super::{Feed, Process, Rig};
use crate::load::{Ledger, Totals, namespaces_of_load};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Contender {
    /// With default settings: exactly-once, and enrichment on.
    Kubeweir,
    WithoutContext,
    /// As the first, but naming each of so many namespaces, on a server that offers HTTP/2 or does not.
    ByNamespace {
        namespaces: usize,
        has_http2: bool,
    },
    Baseline,
}

impl Contender {
    pub(crate) fn name(self) -> &'static str {
        if self == Self::Baseline { "baseline" } else { "kubeweir" }
    }

    /// What its feed adds up to at `now`, if it started at `start`. The baseline publishes only what comes later.
    pub(crate) fn totals(self, start: &Ledger, now: &Ledger) -> Totals {
        match self {
            Self::Baseline => Totals { objects: now.changes - start.changes, ..Totals::default() },
            _ => now.totals,
        }
    }
}

#[derive(Debug)]
pub(crate) struct Daemon(Process);

impl Deref for Daemon {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.0
    }
}

impl Daemon {
    /// Returns once every watch is current. Another start on the same feed carries on from the stored state.
    pub(crate) fn start(rig: &Rig, contender: Contender, kubeconfig: &Path, feed: &Feed) -> Result<Self> {
        let broker = rig.broker().address();
        if contender == Contender::Baseline {
            let mut command = Command::new(rig.options.baseline.as_ref().context("there is no baseline")?);
            let daemon = Self(rig.spawn(command.arg("export").arg(kubeconfig).args([&broker, &feed.topic]))?);
            daemon.wait_for("the baseline to start", || Ok(daemon.log().contains("watching").then_some(())))?;
            return Ok(daemon);
        }
        let mut config = json!({
            "cluster": feed.topic, "lease": {"name": feed.topic}, "kafka": {"brokers": [broker], "topic": feed.topic},
        });
        if contender == Contender::WithoutContext {
            config["context"] = json!({"resources": []});
        }
        if let Contender::ByNamespace { namespaces, .. } = contender {
            let resources: Vec<_> = Resource::PUBLISHED.iter().map(|resource| resource.name()).collect();
            config["watch"] = json!({"resources": resources, "namespaces": namespaces_of_load(namespaces)});
        }
        let daemon = Self::spawn(rig, &["run"], kubeconfig, &config)?;
        daemon
            .wait_for("kubeweir to lead", || Ok(daemon.get("/readyz").ok().filter(|role| role.trim() == "leader")))?;
        Ok(daemon)
    }

    /// Starts a command of kubeweir, and waits for nothing.
    pub(crate) fn spawn(rig: &Rig, arguments: &[&str], kubeconfig: &Path, config: &Value) -> Result<Self> {
        let file = rig.file("config.yaml");
        fs::write(&file, config.to_string())?;
        let mut command = rig.kubeweir();
        command
            .args(arguments)
            .args(["--listen", "127.0.0.1:0", "--config"])
            .arg(file)
            .arg("--kubeconfig")
            .arg(kubeconfig);
        Ok(Self(rig.spawn(&mut command)?))
    }

    /// The body of one of kubeweir's pages.
    pub(crate) fn get(&self, path: &str) -> Result<String> {
        let log = self.log();
        let line = log.split_inclusive('\n').find(|line| line.contains("serving metrics") && line.ends_with('\n'));
        let port = line.and_then(|line| line.split_once("127.0.0.1:")?.1.split(|c: char| !c.is_ascii_digit()).next());
        let mut socket = TcpStream::connect(("127.0.0.1", port.context("the log has no address")?.parse()?))?;
        socket.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes())?;
        let mut response = String::new();
        socket.read_to_string(&mut response)?;
        Ok(response.split_once("\r\n\r\n").context("not HTTP")?.1.to_owned())
    }

    /// The sum of a metric's series.
    pub(crate) fn metric(&self, name: &str) -> Result<f64> {
        let page = self.get("/metrics")?;
        let series =
            page.lines().filter(|line| line.strip_prefix(name).is_some_and(|rest| rest.starts_with([' ', '{'])));
        let values = series.filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok());
        values.reduce(|sum, value| sum + value).with_context(|| format!("there is no metric {name}"))
    }
}
