//! The made-up cluster that loads happen in: apps of equal size, spread over namespaces and nodes.

use std::time::{Duration, SystemTime};

use kubeweir_standin::{self as standin, Cluster, Draft};
use kubeweir_wire::Time;

const ROLES: [&str; 6] = ["api", "web", "worker", "indexer", "gateway", "postgres"];
const ZONES: [&str; 3] = ["eu-west-1a", "eu-west-1b", "eu-west-1c"];

/// Every name follows from the seed.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Fleet {
    pub(crate) seed: u64,
    pub(crate) namespaces: usize,
    pub(crate) nodes: usize,
    pub(crate) apps: usize,
    pub(crate) replicas: usize,
    /// How many revisions of each app have Pods. A rollout goes back and forth between two.
    pub(crate) revisions: usize,
    epoch: Time,
}

/// One Pod of a fleet.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Member {
    pub(crate) app: usize,
    pub(crate) revision: usize,
    pub(crate) replica: usize,
}

impl Fleet {
    /// 2,000 Pods on 50 nodes.
    pub(crate) fn new(seed: u64) -> Self {
        // Loads are made before the daemon starts, and it doubts the count of an Event that is older than itself.
        let epoch = Time::from(SystemTime::now()) + Duration::from_secs(3600);
        Self { seed, namespaces: 20, nodes: 50, apps: 200, replicas: 10, revisions: 1, epoch }
    }

    pub(crate) fn with(self, nodes: usize, apps: usize, replicas: usize) -> Self {
        Self { nodes: nodes.max(1), apps: apps.max(1), replicas: replicas.max(1), ..self }
    }

    /// One app in each of so many namespaces, but for the one in which a load ends.
    pub(crate) fn spread_over(self, namespaces: usize) -> Self {
        Self { namespaces: namespaces - 1, apps: namespaces - 1, ..self }
    }

    pub(crate) fn rolling(self) -> Self {
        Self { revisions: 2, ..self }
    }

    /// When the step of this number happens, by the objects' own times.
    pub(crate) fn time(&self, step: usize) -> Time {
        self.epoch + Duration::from_millis(step as u64)
    }

    /// Random numbers that depend on nothing but the seed and `topic`.
    pub(crate) fn random(&self, topic: [usize; 3]) -> fastrand::Rng {
        let seed = topic.iter().fold(self.seed, |seed, &part| fastrand::Rng::with_seed(seed ^ part as u64).u64(..));
        fastrand::Rng::with_seed(seed)
    }

    pub(crate) fn namespace(&self, app: usize) -> String {
        namespace(app % self.namespaces)
    }

    pub(crate) fn app_name(&self, app: usize) -> String {
        format!("{}-{app}", ROLES[app % ROLES.len()])
    }

    /// As `namespace/name`, like the other names of objects.
    pub(crate) fn app(&self, app: usize) -> String {
        format!("{}/{}", self.namespace(app), self.app_name(app))
    }

    fn template_hash(&self, app: usize, revision: usize) -> String {
        format!("{:010x}", self.random([app, revision, usize::MAX]).u64(..1 << 40))
    }

    fn replica_set(&self, app: usize, revision: usize) -> String {
        format!("{}-{}", self.app(app), self.template_hash(app, revision))
    }

    pub(crate) fn pod_name(&self, Member { app, revision, replica }: Member) -> String {
        // An odd multiplier scrambles the suffixes and keeps them distinct.
        let suffix = (replica * 0x9_e377 + self.random([app, revision, 0]).usize(..1 << 20)) % (1 << 20);
        format!("{}-{suffix:05x}", self.replica_set(app, revision))
    }

    /// The name and zone of the Pod's node.
    pub(crate) fn host(&self, Member { app, revision, replica }: Member) -> (String, &'static str) {
        node(self.random([app, revision, replica]).usize(..self.nodes))
    }

    pub(crate) fn address(&self, Member { app, revision, replica }: Member) -> String {
        let index = (app * self.revisions + revision) * self.replicas + replica;
        std::net::Ipv4Addr::from_bits(0x0a40_0001 + index as u32).to_string()
    }

    /// The Pods of the first revision, over and over.
    pub(crate) fn member(&self, index: usize) -> Member {
        Member { app: index % self.apps, revision: 0, replica: index / self.apps % self.replicas }
    }

    fn labelled<S: standin::Spec>(&self, draft: Draft<S>, app: usize) -> Draft<S> {
        draft
            .label("app.kubernetes.io/name", &self.app_name(app))
            .label("app.kubernetes.io/part-of", &self.namespace(app))
            .label("app.kubernetes.io/version", "1.1.0")
            .real_sized()
    }

    pub(crate) fn pod(&self, member: Member) -> Draft {
        let Member { app, revision, replica } = member;
        let pod = standin::pod(&self.pod_name(member))
            .node(&self.host(member).0)
            .label("pod-template-hash", &self.template_hash(app, revision))
            .owned_by("ReplicaSet", &self.replica_set(app, revision));
        self.labelled(if replica == 0 { pod.claim(&self.claim(app)) } else { pod }, app).erased()
    }

    fn claim(&self, app: usize) -> String {
        format!("{}-data", self.app(app))
    }

    pub(crate) fn volume(&self, app: usize) -> String {
        format!("pvc-{}", standin::uid_of("PersistentVolumeClaim", &self.claim(app)))
    }

    /// Everything that gives records their context, owners first.
    pub(crate) fn objects(self) -> impl Iterator<Item = Draft> {
        let namespaces = (0..self.namespaces.min(self.apps)).map(move |app| {
            let name = self.namespace(app);
            standin::namespace(&name).label("kubernetes.io/metadata.name", &name).label("team", &name).real_sized()
        });
        let nodes = (0..self.nodes).map(node).map(|(name, zone)| {
            let node = standin::node(&name).zone(zone).label("kubernetes.io/hostname", &name);
            node.label("kubernetes.io/arch", "amd64").label("kubernetes.io/os", "linux").real_sized().erased()
        });
        namespaces.chain(nodes).chain((0..self.apps).flat_map(move |app| self.app_objects(app)))
    }

    fn app_objects(&self, app: usize) -> Vec<Draft> {
        let name = self.app(app);
        let handle = format!("vol-{:017x}", self.random([app, 0, 0]).u64(..));
        let volume = standin::persistent_volume(&self.volume(app)).claim(&self.claim(app));
        let mut objects = vec![
            self.labelled(standin::deployment(&name).replicas(self.replicas as i32), app).erased(),
            self.labelled(standin::service(&name), app).erased(),
            volume.storage_class("gp3").handle(&handle).real_sized().erased(),
        ];
        for revision in 0..self.revisions {
            let replica_set = standin::replica_set(&self.replica_set(app, revision)).owned_by("Deployment", &name);
            objects.push(self.labelled(replica_set, app).erased());
            objects.extend((0..self.replicas).map(|replica| self.pod(Member { app, revision, replica })));
        }
        objects
    }

    pub(crate) fn cluster(self) -> Cluster {
        let mut cluster = Cluster::new();
        for object in self.objects() {
            cluster.apply(&object);
        }
        cluster
    }
}

pub(super) fn namespace(index: usize) -> String {
    format!("team-{index:02}")
}

fn node(index: usize) -> (String, &'static str) {
    (format!("ip-10-0-{}-{}.eu-west-1.compute.internal", index / 250, index % 250 + 4), ZONES[index % ZONES.len()])
}
