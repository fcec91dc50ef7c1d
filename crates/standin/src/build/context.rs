//! The kinds that give records their context.

use k8s_pb::api::apps::v1 as apps;
use k8s_pb::api::batch::v1 as batch;
use k8s_pb::api::core::v1 as core;
use kubeweir_wire::Resource;
use prost::Message;

use super::{Draft, Encoded, Spec, reference, seconds, text};

pub(super) const CSI_DRIVER: &str = "ebs.csi.aws.com";

pub fn pod(name: &str) -> Draft<core::Pod> {
    Draft::new(Resource::Pods, name, core::Pod::default())
}

impl Draft<core::Pod> {
    pub fn node(self, node: &str) -> Self {
        self.edit(|pod| pod.spec.get_or_insert_default().node_name = text(node))
    }

    /// Mounts a PersistentVolumeClaim.
    pub fn claim(self, name: &str) -> Self {
        let claim_name = text(super::split_name(name).1);
        let source = core::VolumeSource {
            persistent_volume_claim: Some(core::PersistentVolumeClaimVolumeSource { claim_name, read_only: None }),
            ..Default::default()
        };
        let volume = core::Volume { name: text("data"), volume_source: Some(source) };
        self.edit(|pod| pod.spec.get_or_insert_default().volumes.push(volume))
    }
}

impl Spec for core::Pod {
    fn encode(draft: &Draft<Self>) -> Vec<u8> {
        let mut pod = draft.spec.clone();
        if draft.real_sized {
            add_bulk(pod.spec.get_or_insert_default());
            let ready = core::PodCondition {
                r#type: text("Ready"),
                status: text("True"),
                last_transition_time: Some(seconds(draft.written())),
                ..Default::default()
            };
            pod.status.get_or_insert(core::PodStatus {
                phase: text("Running"),
                conditions: vec![ready],
                pod_ip: text("10.244.2.113"),
                qos_class: text("Burstable"),
                ..Default::default()
            });
        }
        pod.encode_to_vec()
    }
}

/// What the server's defaults make of a Pod with one container.
fn add_bulk(spec: &mut core::PodSpec) {
    let port = core::ContainerPort {
        name: text("http"),
        container_port: Some(8080),
        protocol: text("TCP"),
        ..Default::default()
    };
    spec.containers.push(core::Container {
        name: text("app"),
        image: text("registry.example.com/platform/app:1.0.0"),
        ports: vec![port],
        termination_message_path: text("/dev/termination-log"),
        termination_message_policy: text("File"),
        image_pull_policy: text("IfNotPresent"),
        ..Default::default()
    });
    spec.tolerations.extend(["not-ready", "unreachable"].map(|taint| core::Toleration {
        key: Some(format!("node.kubernetes.io/{taint}")),
        operator: text("Exists"),
        effect: text("NoExecute"),
        toleration_seconds: Some(300),
        ..Default::default()
    }));
    spec.restart_policy = text("Always");
    spec.termination_grace_period_seconds = Some(30);
    spec.dns_policy = text("ClusterFirst");
    spec.scheduler_name = text("default-scheduler");
    spec.preemption_policy = text("PreemptLowerPriority");
}

pub fn persistent_volume(name: &str) -> Draft<core::PersistentVolume> {
    Draft::new(Resource::PersistentVolumes, name, core::PersistentVolume::default())
}

impl Draft<core::PersistentVolume> {
    pub fn claim(self, name: &str) -> Self {
        self.edit(|volume| {
            volume.spec.get_or_insert_default().claim_ref = Some(reference("PersistentVolumeClaim", name));
        })
    }

    pub fn storage_class(self, class: &str) -> Self {
        self.edit(|volume| volume.spec.get_or_insert_default().storage_class_name = text(class))
    }

    pub fn handle(self, handle: &str) -> Self {
        self.edit(|volume| volume.spec.get_or_insert_default().persistent_volume_source = Some(csi_source(handle)))
    }
}

impl Spec for core::PersistentVolume {
    fn encode(draft: &Draft<Self>) -> Vec<u8> {
        draft.spec.encode_to_vec()
    }
}

pub(super) fn csi_source(handle: &str) -> core::PersistentVolumeSource {
    let csi =
        core::CSIPersistentVolumeSource { driver: text(CSI_DRIVER), volume_handle: text(handle), ..Default::default() };
    core::PersistentVolumeSource { csi: Some(csi), ..Default::default() }
}

macro_rules! scalable {
    ($function:ident, $kind:ty, $resource:expr) => {
        /// With one replica.
        pub fn $function(name: &str) -> Draft<$kind> {
            Draft::new($resource, name, <$kind>::default()).replicas(1)
        }

        impl Draft<$kind> {
            pub fn replicas(self, replicas: i32) -> Self {
                self.edit(|workload| workload.spec.get_or_insert_default().replicas = Some(replicas))
            }

            /// Adds a label to the Pod template.
            pub fn pod_label(self, key: &str, value: &str) -> Self {
                self.edit(|workload| label_template(&mut workload.spec.get_or_insert_default().template, key, value))
            }
        }

        impl Spec for $kind {
            fn encode(draft: &Draft<Self>) -> Vec<u8> {
                let mut workload = draft.spec.clone();
                if draft.real_sized {
                    let template = workload.spec.get_or_insert_default().template.get_or_insert_default();
                    add_bulk(template.spec.get_or_insert_default());
                }
                workload.encode_to_vec()
            }
        }
    };
}

scalable!(deployment, apps::Deployment, Resource::Deployments);
scalable!(stateful_set, apps::StatefulSet, Resource::StatefulSets);
scalable!(replica_set, apps::ReplicaSet, Resource::ReplicaSets);

fn label_template(template: &mut Option<core::PodTemplateSpec>, key: &str, value: &str) {
    template.get_or_insert_default().metadata.get_or_insert_default().labels.insert(key.to_owned(), value.to_owned());
}

#[derive(Clone, Debug)]
pub struct Node;

pub fn node(name: &str) -> Draft<Node> {
    Draft::new(Resource::Nodes, name, Node)
}

impl Draft<Node> {
    pub fn zone(self, zone: &str) -> Self {
        self.label("topology.kubernetes.io/zone", zone)
    }
}

impl Spec for Node {
    fn encode(_: &Draft<Self>) -> Vec<u8> {
        Vec::new()
    }
}

pub fn namespace(name: &str) -> Draft {
    Draft::new(Resource::Namespaces, name, Encoded::default())
}

/// With no selector.
pub fn service(name: &str) -> Draft<core::Service> {
    Draft::new(Resource::Services, name, core::Service::default())
}

impl Draft<core::Service> {
    pub fn selects(self, key: &str, value: &str) -> Self {
        self.edit(|service| _ = service.spec.get_or_insert_default().selector.insert(key.to_owned(), value.to_owned()))
    }

    pub fn external_name(self, host: &str) -> Self {
        self.edit(|service| {
            let spec = service.spec.get_or_insert_default();
            (spec.r#type, spec.external_name) = (text("ExternalName"), text(host));
        })
    }
}

impl Spec for core::Service {
    fn encode(draft: &Draft<Self>) -> Vec<u8> {
        draft.spec.encode_to_vec()
    }
}

pub fn daemon_set(name: &str) -> Draft {
    Draft::new(Resource::DaemonSets, name, Encoded::default())
}

/// One that has not ended.
pub fn job(name: &str) -> Draft<batch::Job> {
    Draft::new(Resource::Jobs, name, batch::Job::default())
}

impl Draft<batch::Job> {
    /// Adds a label to the Pod template.
    pub fn pod_label(self, key: &str, value: &str) -> Self {
        self.edit(|job| label_template(&mut job.spec.get_or_insert_default().template, key, value))
    }

    /// Adds a condition that is true, such as `Complete` or `Failed`.
    pub fn condition(self, condition: &str) -> Self {
        let condition = batch::JobCondition { r#type: text(condition), status: text("True"), ..Default::default() };
        self.edit(|job| job.status.get_or_insert_default().conditions.push(condition))
    }
}

impl Spec for batch::Job {
    fn encode(draft: &Draft<Self>) -> Vec<u8> {
        draft.spec.encode_to_vec()
    }
}

pub fn cron_job(name: &str) -> Draft {
    Draft::new(Resource::CronJobs, name, Encoded::default())
}
