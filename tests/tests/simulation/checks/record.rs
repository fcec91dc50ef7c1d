//! The fields of a JSON record that the checks read. What a record leaves out is empty.

use jiff::Timestamp;
use kubeweir_wire::Time;

macro_rules! fields {
    ($($name:ident { $($(#[$attribute:meta])* $field:ident: $kind:ty,)* })*) => {$(
        #[derive(Debug, Default, serde::Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        pub(super) struct $name {
            $($(#[$attribute])* pub(super) $field: $kind,)*
        }
    )*};
}

fields! {
    Record {
        id: String,
        seq: u64,
        #[serde(rename = "type")]
        kind: String,
        observed_at: Timestamp,
        initial: bool,
        object: Named,
        workload: Named,
        node: Named,
        namespace_labels: Labels,
        event: Event,
        endpoints: Endpoints,
        service: Service,
        ingress: Ingress,
        volume: Volume,
        stream: Stream,
    }
    Named { name: String, }
    Labels { team: String, }
    Event { reason: String, message: String, delta: u64, estimated: bool, }
    Endpoints { ready: usize, total: usize, ports: Vec<Port>, changes: Vec<EndpointChange>, }
    Port { port: i32, }
    EndpointChange { address: String, from: String, to: String, }
    Service { routes: Vec<Route>, }
    Ingress { routes: Vec<Route>, }
    Route { host: String, }
    Volume { attachment: String, operation: String, claim: Named, error: VolumeError, }
    VolumeError { message: String, }
    Stream { resource: String, from: Timestamp, to: Timestamp, recovered: u64, }
}

impl Record {
    pub(super) fn observed(&self) -> Time {
        Time::from_micros(self.observed_at.as_microsecond())
    }
}
