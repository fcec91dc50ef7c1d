//! The Kubernetes objects that tests write, each with no more than the API server demands.

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

pub const NODE: &str = "node-1";
pub const ZONE: &str = "zone-a";

/// The object's URL path.
pub fn path(object: &Value) -> String {
    let text = |pointer| object.pointer(pointer).and_then(Value::as_str);
    let version = text("/apiVersion").expect("an apiVersion");
    let root = if version == "v1" { "api" } else { "apis" };
    let scope = text("/metadata/namespace").map(|namespace| format!("/namespaces/{namespace}")).unwrap_or_default();
    let kind = text("/kind").expect("a kind").to_lowercase();
    let plural = match kind.as_str() {
        "endpoints" => "",
        kind if kind.ends_with('s') => "es",
        _ => "s",
    };
    format!("/{root}/{version}{scope}/{kind}{plural}/{}", text("/metadata/name").expect("a name"))
}

pub fn namespace(name: &str, labels: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}})
}

pub fn node() -> Value {
    json!({
        "apiVersion": "v1", "kind": "Node",
        "metadata": {"name": NODE, "labels": {"topology.kubernetes.io/zone": ZONE}},
    })
}

/// An Event about the Pod `name` that is first seen now.
pub fn event(namespace: &str, name: &str, count: u64) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Event", "metadata": {"namespace": namespace, "name": name},
        "involvedObject": {"apiVersion": "v1", "kind": "Pod", "namespace": namespace, "name": name},
        "type": "Warning", "reason": "BackOff", "message": "Back-off restarting failed container",
        "source": {"component": "kubelet", "host": NODE},
        "count": count, "firstTimestamp": Timestamp::now().to_string(),
    })
}

/// The same Event, after it has occurred `count` times.
pub fn recurred(event: &Value, count: u64) -> Value {
    let mut event = event.clone();
    (event["count"], event["lastTimestamp"]) = (json!(count), json!(Timestamp::now().to_string()));
    event
}

/// The only slice of `service`, with each address and whether it is ready.
pub fn endpoint_slice(namespace: &str, service: &str, endpoints: &[(&str, bool)]) -> Value {
    let endpoint = |&(address, ready)| json!({"addresses": [address], "conditions": {"ready": ready}});
    json!({
        "apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice",
        "metadata": {"namespace": namespace, "name": service, "labels": {"kubernetes.io/service-name": service}},
        "addressType": "IPv4", "ports": [{"name": "http", "port": 8080, "protocol": "TCP"}],
        "endpoints": endpoints.iter().map(endpoint).collect::<Vec<_>>(),
    })
}

/// Routes `path` of `<name>.example.com` to the Service `name`.
pub fn ingress(namespace: &str, name: &str, path: &str) -> Value {
    let backend = json!({"service": {"name": name, "port": {"name": "http"}}});
    json!({
        "apiVersion": "networking.k8s.io/v1", "kind": "Ingress", "metadata": {"namespace": namespace, "name": name},
        "spec": {"ingressClassName": "nginx", "rules": [{
            "host": format!("{name}.example.com"),
            "http": {"paths": [{"path": path, "pathType": "Prefix", "backend": backend}]},
        }]},
    })
}

/// Attaches the PersistentVolume `name` to [`NODE`].
pub fn volume_attachment(name: &str) -> Value {
    json!({
        "apiVersion": "storage.k8s.io/v1", "kind": "VolumeAttachment", "metadata": {"name": name},
        "spec": {"attacher": "csi.example.com", "nodeName": NODE, "source": {"persistentVolumeName": name}},
    })
}

/// A volume that is bound to the claim of the same name.
pub fn persistent_volume(claim_namespace: &str, name: &str) -> Value {
    json!({
        "apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name},
        "spec": {
            "storageClassName": "fast", "accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"},
            "csi": {"driver": "csi.example.com", "volumeHandle": format!("vol-{name}")},
            "claimRef": {"namespace": claim_namespace, "name": name},
        },
    })
}

/// Selects the Pods of the [`deployment`] of the same name.
pub fn service(namespace: &str, name: &str) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Service", "metadata": {"namespace": namespace, "name": name},
        "spec": {"selector": {"app": name}, "ports": [{"name": "http", "port": 8080}]},
    })
}

/// Its Pods name their node, so they need no scheduler.
pub fn deployment(namespace: &str, name: &str, replicas: u32, image: &str) -> Value {
    json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"namespace": namespace, "name": name},
        "spec": {
            "replicas": replicas, "selector": {"matchLabels": {"app": name}},
            "template": {
                "metadata": {"labels": {"app": name}},
                "spec": {"nodeName": NODE, "containers": [{"name": name, "image": image}]},
            },
        },
    })
}

/// A role and its binding that give the user `limited` these `rules`.
pub fn grant_to_limited(rules: Value) -> [Value; 2] {
    let (version, group) = ("rbac.authorization.k8s.io/v1", "rbac.authorization.k8s.io");
    [
        json!({"apiVersion": version, "kind": "ClusterRole", "metadata": {"name": "limited"}, "rules": rules}),
        json!({
            "apiVersion": version, "kind": "ClusterRoleBinding", "metadata": {"name": "limited"},
            "roleRef": {"apiGroup": group, "kind": "ClusterRole", "name": "limited"},
            "subjects": [{"apiGroup": group, "kind": "User", "name": "limited"}],
        }),
    ]
}
