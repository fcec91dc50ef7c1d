//! The envelope that every record shares.

use crate::{Body, Packed, Timestamp};

/// Text from the cluster: any bytes. Empty means that there is no value.
pub type Text<'a> = &'a [u8];

/// Far above any name that Kubernetes accepts, but an Event may name whatever it likes.
const MAX_KEY_PART_BYTES: usize = 256;

#[derive(Debug, Clone, Copy)]
pub struct Record<'a> {
    pub id: Id,
    pub seq: u64,
    pub record_type: RecordType,
    pub time: Timestamp,
    pub observed_at: Timestamp,
    pub cluster: &'a str,
    pub instance: &'a str,
    pub severity: Severity,
    /// It tells of something that already existed at a first start.
    pub initial: bool,
    pub object: Option<ObjectRef<'a>>,
    pub context: Context<'a>,
    pub body: Body<'a>,
    pub part: Option<Part>,
}

impl<'a> Record<'a> {
    /// Appends the Kafka key, `cluster/namespace/kind/name`.
    pub(crate) fn write_key(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(self.cluster.as_bytes());
        for part in self.key_parts() {
            out.push(b'/');
            write_key_part(part, out);
        }
    }

    pub(crate) fn key_is_cut(&self) -> bool {
        self.key_parts().iter().any(|part| part.len() > MAX_KEY_PART_BYTES)
    }

    pub(crate) fn key_parts(&self) -> [Text<'a>; 3] {
        match (self.object, self.body) {
            (Some(object), _) => [object.namespace, object.kind, object.name],
            (None, Body::Gap(gap)) => [b"", b"", gap.resource.as_bytes()],
            (None, _) => [b""; 3],
        }
    }
}

#[inline]
pub(crate) fn write_key_part(part: Text<'_>, out: &mut Vec<u8>) {
    match cut(part, MAX_KEY_PART_BYTES) {
        ascii if ascii.is_ascii() => out.extend_from_slice(ascii),
        other => out.extend_from_slice(lossy(other).as_bytes()),
    }
}

/// Invalid UTF-8 becomes U+FFFD.
#[inline]
pub(crate) fn lossy(text: Text<'_>) -> std::borrow::Cow<'_, str> {
    // Strict validation is several times as fast as the lossy conversion, and nearly always enough.
    str::from_utf8(text).map_or_else(|_| String::from_utf8_lossy(text), Into::into)
}

/// At most `limit` bytes of `text`, without cutting a character in two.
#[inline]
pub(crate) fn cut(text: Text<'_>, limit: usize) -> Text<'_> {
    if text.len() <= limit {
        return text;
    }
    let starts_character = |&end: &usize| text[end] & 0xc0 != 0x80;
    &text[..(limit.saturating_sub(3)..=limit).rfind(starts_character).unwrap_or(limit)]
}

/// A digest of the change behind a record.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Id(pub u128);

impl Id {
    pub(crate) fn hex(self) -> [u8; 32] {
        // Arithmetic in place of a table, so that it compiles to vector instructions.
        let digit = |nibble: u8| nibble + if nibble < 10 { b'0' } else { b'a' - 10 };
        let mut hex = [0; 32];
        for (pair, byte) in hex.as_chunks_mut().0.iter_mut().zip(self.0.to_be_bytes()) {
            *pair = [digit(byte >> 4), digit(byte & 0xf)];
        }
        hex
    }
}

/// Which of the consecutive records that share one long list this is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Part {
    /// From 1.
    pub number: u32,
    pub of: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Severity {
    Info,
    Warning,
}

impl Severity {
    pub const ALL: [Self; 2] = [Self::Info, Self::Warning];

    pub const fn name(self) -> &'static str {
        match self {
            Self::Info => "info",
            Self::Warning => "warning",
        }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct ObjectRef<'a> {
    pub api_version: Text<'a>,
    pub kind: Text<'a>,
    pub namespace: Text<'a>,
    pub name: Text<'a>,
    pub uid: Text<'a>,
    pub field_path: Text<'a>,
}

impl<'a> ObjectRef<'a> {
    /// The API group, which tells a Knative Service from a core one. It is empty for the core group.
    #[inline]
    pub fn group(&self) -> Text<'a> {
        &self.api_version[..self.api_version.iter().position(|&byte| byte == b'/').unwrap_or(0)]
    }
}

/// Whose the object is, and where it runs. Labels and annotations are keys and values in turn.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Context<'a> {
    pub workload: Workload<'a>,
    pub node: Node<'a>,
    pub labels: Packed<'a>,
    pub annotations: Packed<'a>,
    pub namespace_labels: Packed<'a>,
    pub namespace_annotations: Packed<'a>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Workload<'a> {
    pub kind: Text<'a>,
    pub name: Text<'a>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Node<'a> {
    pub name: Text<'a>,
    pub zone: Text<'a>,
}

macro_rules! record_types {
    ($($variant:ident: $name:literal,)+) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
        pub enum RecordType {
            $($variant,)+
        }

        impl RecordType {
            /// In the order of their discriminants.
            pub const ALL: &[Self] = &[$(Self::$variant,)+];

            pub const fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)+ }
            }
        }
    };
}

record_types! {
    EventOccurred: "event.occurred",
    EventRepeated: "event.repeated",
    EndpointsChanged: "endpoints.changed",
    EndpointsSnapshot: "endpoints.snapshot",
    ServiceDown: "service.down",
    ServiceRecovered: "service.recovered",
    ServiceDeleted: "service.deleted",
    IngressCreated: "ingress.created",
    IngressChanged: "ingress.changed",
    IngressDeleted: "ingress.deleted",
    IngressSnapshot: "ingress.snapshot",
    VolumeAttaching: "volume.attaching",
    VolumeAttached: "volume.attached",
    VolumeAttachFailed: "volume.attachFailed",
    VolumeDetaching: "volume.detaching",
    VolumeDetachFailed: "volume.detachFailed",
    VolumeDetached: "volume.detached",
    VolumeStuck: "volume.stuck",
    StreamGap: "stream.gap",
    StreamHeartbeat: "stream.heartbeat",
}
