//! What a record says, as the bytes that go into its `id`.
//!
//! One write can be told in several ways, depending on what was known before it: a watch shows each step, and a list
//! shows their sum. Such records must not share an id. Whatever is read from kubeweir's own clock or from context is
//! left out, because it differs when one change is published twice.

use kubeweir_record::{Backend, Body, Endpoints, Ingress, Routing, Service, Volume, pack_into};

pub(crate) fn pack_content(body: &Body<'_>, out: &mut Vec<u8>) {
    match body {
        Body::Endpoints(endpoints) => pack_endpoints(endpoints, out),
        Body::Service(service) => pack_service(service, out),
        Body::Ingress(ingress) => pack_ingress(ingress, out),
        Body::Volume(volume) => pack_volume(volume, out),
        // The cause of each of these already decides all that it says.
        Body::Event(_) | Body::Gap(_) | Body::Heartbeat(_) => {}
    }
}

fn pack_endpoints(endpoints: &Endpoints<'_>, out: &mut Vec<u8>) {
    pack_counts([endpoints.ready, endpoints.total, endpoints.ports.len()], out);
    for port in endpoints.ports {
        pack_into(out, [port.name, &port.port.unwrap_or(-1).to_le_bytes(), port.protocol, port.app_protocol]);
    }
    for change in endpoints.changes {
        pack_into(out, [change.address, change.pod, change.node, change.zone, &[change.from as u8, change.to as u8]]);
    }
}

fn pack_service(service: &Service<'_>, out: &mut Vec<u8>) {
    pack_into(out, [service.cause.map_or("", |cause| cause.name()).as_bytes()]);
    for route in service.routes {
        pack_into(out, [route.ingress, route.host, route.path, &[route.default.into()]]);
    }
}

fn pack_ingress(ingress: &Ingress<'_>, out: &mut Vec<u8>) {
    pack_into(out, [ingress.class, ingress.manager]);
    for routing in [&ingress.whole, &ingress.added, &ingress.removed] {
        pack_routing(routing, out);
    }
    pack_into(out, ingress.annotations_changed.iter().copied());
}

fn pack_routing(routing: &Routing<'_>, out: &mut Vec<u8>) {
    pack_counts([routing.routes.len(), routing.tls.len(), routing.addresses.len()], out);
    for route in routing.routes {
        pack_into(out, [route.host, route.path, route.path_type, &[route.default.into()]]);
        match route.backend {
            Backend::Service { name, port } => pack_into(out, [b"", b"", name, port]),
            Backend::Resource { api_group, kind, name } => pack_into(out, [api_group, kind, name, b""]),
        }
    }
    pack_into(out, routing.tls.iter().flat_map(|tls| [tls.host, tls.secret]));
    pack_into(out, routing.addresses.iter().copied());
}

fn pack_volume(volume: &Volume<'_>, out: &mut Vec<u8>) {
    pack_into(out, [volume.operation.as_bytes()]);
    if let Some(error) = volume.error {
        pack_into(out, [error.message, &error.code.unwrap_or(-1).to_le_bytes()]);
    }
}

fn pack_counts(counts: [usize; 3], out: &mut Vec<u8>) {
    out.extend_from_slice(counts.map(|count| (count as u32).to_le_bytes()).as_flattened());
}
