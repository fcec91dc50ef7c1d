//! A narrow view of Services: what decides whether one should have endpoints.

use crate::Metadata;
use crate::meta::Map;
use crate::view::view;

view! {
    pub struct Service<'a> {
        1 => metadata: Metadata<'a>,
        2 => spec: ServiceSpec<'a>,
    }

    pub struct ServiceSpec<'a> {
        2 => selector: Map<'a>,
        4 => service_type: &'a [u8],
    }
}

impl ServiceSpec<'_> {
    /// Whether the Service is only a DNS alias, which needs no endpoints.
    pub fn is_external_name(&self) -> bool {
        self.service_type == b"ExternalName"
    }
}
