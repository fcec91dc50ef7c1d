//! An Ingress's routes, TLS hosts and addresses, as sets: rows of packed texts, in order and without repeats.

use kubeweir_record::{Backend, Packed, Route, Routing, Text, Tls, pack_into};
use kubeweir_wire::DecodeError;
use kubeweir_wire::ingress::{self as wire, Ingress};
use smallvec::SmallVec;

use crate::stored;

#[derive(Debug, Default)]
pub(super) struct Sets<'a> {
    pub(super) routes: Vec<Route<'a>>,
    tls: Vec<Tls<'a>>,
    addresses: Vec<Text<'a>>,
}

impl<'a> Sets<'a> {
    pub(super) fn of(ingress: &'a stored::Ingress) -> Self {
        Self::only_in(ingress, &stored::Ingress::default())
    }

    /// What `this` has and `other` lacks.
    pub(super) fn only_in(this: &'a stored::Ingress, other: &stored::Ingress) -> Self {
        let route = |[default, host, path, path_type, is_resource, name, port_or_group, kind]: [Text<'a>; 8]| Route {
            default: !default.is_empty(),
            host,
            path,
            path_type,
            backend: match is_resource {
                b"" => Backend::Service { name, port: port_or_group },
                _ => Backend::Resource { api_group: port_or_group, kind, name },
            },
        };
        Self {
            routes: difference(&this.routes, &other.routes).map(route).collect(),
            tls: difference(&this.tls, &other.tls).map(|[host, secret]| Tls { host, secret }).collect(),
            addresses: difference(&this.addresses, &other.addresses).map(|[address]| address).collect(),
        }
    }

    pub(super) fn as_routing(&self) -> Routing<'_> {
        Routing { routes: &self.routes, tls: &self.tls, addresses: &self.addresses }
    }
}

fn difference<'a, const N: usize>(these: &'a [u8], others: &[u8]) -> impl Iterator<Item = [Text<'a>; N]> {
    let these = if these == others { Packed::default() } else { Packed(these) };
    let mut others = Packed(others).rows::<N>().peekable();
    these.rows().filter(move |row: &[Text<'_>; N]| {
        while let Some(other) = others.next_if(|other| other <= row) {
            if other == *row {
                return false;
            }
        }
        true
    })
}

fn into_set<const N: usize>(rows: Vec<u8>) -> Vec<u8> {
    if Packed(&rows).rows::<N>().is_sorted_by(|a, b| a < b) {
        return rows;
    }
    let mut sorted: SmallVec<_, 4> = Packed(&rows).rows::<N>().collect();
    sorted.sort_unstable();
    sorted.dedup();
    let mut set = Vec::with_capacity(rows.len());
    pack_into(&mut set, sorted.as_flattened().iter().copied());
    set
}

/// Eight texts a route: whether it is the default, host, path, path type, whether the backend is a resource, its name,
/// its port or API group, and its kind.
pub(super) fn pack_routes(ingress: &Ingress<'_>) -> Result<Vec<u8>, DecodeError> {
    let mut routes = Vec::with_capacity(128);
    let mut add = |place: [Text<'_>; 4], backend: wire::Backend<'_>| {
        let (service, mut digits) = (backend.service.unwrap_or_default(), itoa::Buffer::new());
        let port = match (service.port.name, service.port.number) {
            (b"", number) if number != 0 => digits.format(number).as_bytes(),
            (name, _) => name,
        };
        let backend = match backend.resource {
            Some(resource) => [b"resource", resource.name, resource.api_group, resource.kind],
            None => [b"", service.name, port, b""],
        };
        pack_into(&mut routes, place);
        pack_into(&mut routes, backend);
    };
    for rule in ingress.spec.rules.iter() {
        let rule = rule?;
        for path in rule.value.http.paths.iter() {
            let path = path?;
            add([b"", rule.host, path.path, path.path_type], path.backend);
        }
    }
    if let Some(backend) = ingress.spec.default_backend {
        add([b"default", b"", b"", b""], backend);
    }
    Ok(into_set::<8>(routes))
}

pub(super) fn pack_tls(ingress: &Ingress<'_>) -> Result<Vec<u8>, DecodeError> {
    let mut pairs = Vec::with_capacity(64 * ingress.spec.tls.len());
    for tls in ingress.spec.tls.iter() {
        let tls = tls?;
        // With no hosts, the certificate is for whichever host the controller defaults to.
        let hosts = tls.hosts.raw().chain(tls.hosts.is_empty().then_some(&b""[..]));
        for pair in hosts.map(|host| [host, tls.secret_name]).filter(|pair| *pair != [b""; 2]) {
            pack_into(&mut pairs, pair);
        }
    }
    Ok(into_set::<2>(pairs))
}

pub(super) fn pack_addresses(ingress: &Ingress<'_>) -> Result<Vec<u8>, DecodeError> {
    let mut addresses = Vec::with_capacity(32 * ingress.status.load_balancer.ingress.len());
    for address in ingress.status.load_balancer.ingress.iter() {
        let address = address?;
        pack_into(&mut addresses, [address.ip, address.hostname].into_iter().filter(|text| !text.is_empty()));
    }
    Ok(into_set::<1>(addresses))
}
