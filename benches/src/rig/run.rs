//! One contender between a stand-in API server and the real broker.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::Result;
use kubeweir_standin::Server;
use kubeweir_wire::Resource;

use super::{Contender, Daemon, Feed, Rig};
use crate::load::{Ledger, Load};

pub(crate) struct Run {
    pub(crate) daemon: Daemon,
    pub(crate) feed: Feed,
    pub(crate) server: Server,
    /// From the start of the process until it had published all that already existed.
    pub(crate) start: Cost,
    pub(crate) ready_after: Duration,
    contender: Contender,
    kubeconfig: PathBuf,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Cost {
    pub(crate) cpu: Duration,
    pub(crate) wall: Duration,
}

impl Cost {
    pub(crate) fn micros_per(self, items: u64) -> f64 {
        self.cpu.as_secs_f64() * 1e6 / items as f64
    }
}

impl Run {
    /// Returns when the contender has caught up with the cluster, and is idle.
    pub(crate) fn start(rig: &Rig, contender: Contender, ledger: &Ledger) -> Result<Self> {
        let (server, kubeconfig) = rig.serve_to(contender, ledger.cluster.clone())?;
        let mut feed = rig.new_feed()?;
        let daemon = Daemon::start(rig, contender, &kubeconfig, &feed)?;
        let ready_after = daemon.started.elapsed();
        let is_watching = || Resource::PUBLISHED.iter().all(|&resource| server.open_watches(resource) > 0);
        daemon.wait_for("the watches", || Ok(is_watching().then_some(())))?;
        let wall = daemon.settle()? - daemon.started;
        let start = Cost { cpu: daemon.cpu()?, wall };
        feed.expect(contender.totals(ledger, ledger))?;
        Ok(Self { daemon, feed, server, start, ready_after, contender, kubeconfig })
    }

    /// Starts a contender, and lets it take the whole load as fast as it can.
    pub(crate) fn flat_out(rig: &Rig, contender: Contender, load: &Load) -> Result<Cost> {
        Self::start(rig, contender, &load.before)?.take(load)
    }

    /// The consumer stays out of the way until the contender is idle. A load that folds ends with the daemon's exit.
    pub(crate) fn take(&mut self, load: &Load) -> Result<Cost> {
        let mut cluster = load.after.cluster.clone();
        let (cpu_before, released) = (self.daemon.cpu()?, Instant::now());
        self.server.update(|served| std::mem::swap(served, &mut cluster));
        let wall = self.daemon.settle()? - released;
        Ok(Cost { cpu: self.conclude(load)? - cpu_before, wall })
    }

    /// Checks the feed against the load, and returns the CPU time that the contender has used in all.
    pub(crate) fn conclude(&mut self, load: &Load) -> Result<Duration> {
        let expected = self.contender.totals(&load.before, &load.after);
        if load.folds && self.contender != Contender::Baseline {
            self.feed.expect_prompt(expected)?;
            self.daemon.terminate()?;
        }
        self.feed.expect(expected)?;
        self.daemon.cpu()
    }

    /// Stops the daemon, lets `meanwhile` happen, and starts another on its state.
    pub(crate) fn restart(&mut self, rig: &Rig, meanwhile: impl FnOnce(&Server)) -> Result<()> {
        self.daemon.terminate()?;
        meanwhile(&self.server);
        self.daemon = Daemon::start(rig, self.contender, &self.kubeconfig, &self.feed)?;
        self.ready_after = self.daemon.started.elapsed();
        Ok(())
    }
}
