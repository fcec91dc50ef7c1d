//! Narrow views of Pods and of the workloads that make them, for enrichment.

use crate::meta::Map;
use crate::view::view;
use crate::{DecodeError, Metadata, Repeated};

view! {
    pub struct Pod<'a> {
        1 => metadata: Metadata<'a>,
        2 => spec: PodSpec<'a>,
    }

    pub struct PodSpec<'a> {
        1 => volumes: Repeated<'a, PodVolume<'a>>,
        10 => node_name: &'a [u8],
    }

    pub struct PodVolume<'a> {
        1 => name: &'a [u8],
        2 => source: PodVolumeSource<'a>,
    }

    pub struct PodVolumeSource<'a> {
        10 => persistent_volume_claim: Option<ClaimSource<'a>>,
        /// Its claim is named `<pod>-<volume>`.
        29 => ephemeral: Option<&'a [u8]>,
    }

    pub struct ClaimSource<'a> {
        1 => claim_name: &'a [u8],
    }

    /// A Deployment, a StatefulSet or a ReplicaSet.
    pub struct Scalable<'a> {
        1 => metadata: Metadata<'a>,
        2 => spec: ScalableSpec<'a>,
    }

    pub struct ScalableSpec<'a> {
        1 => replicas: Option<i32>,
        3 => template: PodTemplate<'a>,
    }

    pub struct PodTemplate<'a> {
        1 => metadata: TemplateMetadata<'a>,
    }

    pub struct TemplateMetadata<'a> {
        11 => labels: Map<'a>,
    }

    pub struct Job<'a> {
        1 => metadata: Metadata<'a>,
        2 => spec: JobSpec<'a>,
        3 => status: JobStatus<'a>,
    }

    pub struct JobSpec<'a> {
        1 => parallelism: Option<i32>,
        6 => template: PodTemplate<'a>,
        10 => suspend: bool,
    }

    pub struct JobStatus<'a> {
        1 => conditions: Repeated<'a, JobCondition<'a>>,
    }

    pub struct JobCondition<'a> {
        1 => condition_type: &'a [u8],
        2 => status: &'a [u8],
    }
}

impl JobStatus<'_> {
    /// `SuccessCriteriaMet` comes first, and `Complete` once the last Pod has stopped.
    pub fn has_succeeded(&self) -> Result<bool, DecodeError> {
        self.has_any([b"SuccessCriteriaMet", b"Complete"])
    }

    /// `FailureTarget` comes first, and `Failed` once the last Pod has stopped.
    pub fn has_failed(&self) -> Result<bool, DecodeError> {
        self.has_any([b"FailureTarget", b"Failed"])
    }

    fn has_any(&self, types: [&[u8]; 2]) -> Result<bool, DecodeError> {
        let holds =
            |condition: &JobCondition<'_>| condition.status == b"True" && types.contains(&condition.condition_type);
        Ok(self.conditions.find(holds)?.is_some())
    }
}
