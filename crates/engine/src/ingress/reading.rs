//! Reads an Ingress into the form in which it is compared and stored.

use std::collections::BTreeSet;

use kubeweir_record::{Packed, Text, pack, pack_into};
use kubeweir_wire::ingress::Ingress;
use kubeweir_wire::meta::ManagedFieldsEntry;
use kubeweir_wire::{DecodeError, Metadata, Time, View};
use smallvec::SmallVec;

use super::routing::{pack_addresses, pack_routes, pack_tls};
use crate::context::{LAST_APPLIED, MAX_MAP_BYTES};
use crate::stored;
use crate::turn::Turn;

const CLASS_ANNOTATION: &str = "kubernetes.io/ingress.class";

pub(super) fn read(
    ingress: &Ingress<'_>,
    known: Option<&stored::Ingress>,
    turn: &Turn<'_>,
) -> Result<stored::Ingress, DecodeError> {
    let metadata = &ingress.metadata;
    let class = match ingress.spec.ingress_class_name {
        b"" => metadata.annotations.get(CLASS_ANNOTATION)?.unwrap_or_default(),
        name => name,
    };
    let mut new = stored::Ingress {
        key: pack([metadata.namespace, metadata.name]),
        uid: metadata.uid.into(),
        class: class.into(),
        routes: pack_routes(ingress)?,
        tls: pack_tls(ingress)?,
        addresses: pack_addresses(ingress)?,
        written: metadata.last_written()?.map(Time::as_micros),
        is_terminating: metadata.deletion_timestamp.is_some(),
        labels: Vec::with_capacity(known.map_or(0, |known| known.labels.len())),
        annotation_digests: Vec::with_capacity(known.map_or(0, |known| known.annotation_digests.len())),
        ..stored::Ingress::default()
    };
    turn.context.filter.pack_labels(&metadata.labels, MAX_MAP_BYTES, &mut new.labels)?;
    turn.context.filter.pack_annotations(&metadata.annotations, MAX_MAP_BYTES, &mut new.annotations)?;
    for annotation in metadata.annotations.iter() {
        let annotation = annotation?;
        // It changes with every `kubectl apply`, and says nothing that the rest does not.
        if annotation.key != LAST_APPLIED.as_bytes() {
            pack_into(
                &mut new.annotation_digests,
                [annotation.key, &turn.digester.text(annotation.value).to_le_bytes()],
            );
        }
    }
    read_managers(metadata, known.unwrap_or(&stored::Ingress::default()), &mut new)?;
    Ok(new)
}

/// Finds who made the latest write. Entries are dated in whole seconds, so several often tie.
fn read_managers(metadata: &Metadata<'_>, old: &stored::Ingress, new: &mut stored::Ingress) -> Result<(), DecodeError> {
    let mut sizes: SmallVec<_, 8> = Packed(&old.managers).pairs().collect();
    sizes.sort_unstable();
    new.managers.reserve(old.managers.len());
    let is_status_write = !old.uid.is_empty() && old.addresses != new.addresses;
    let mut best = None;
    for raw in metadata.managed_fields.raw() {
        let entry = ManagedFieldsEntry::decode(raw)?;
        let (name, size) = (pack([entry.manager, entry.subresource]), (raw.len() as u32).to_be_bytes());
        // A write takes the fields that it changes from whoever had them, so its entry grows and theirs shrinks.
        let known = sizes.binary_search_by_key(&name.as_slice(), |&(name, _)| name);
        let growth = Some(&size[..]).cmp(&known.ok().map(|index| sizes[index].1));
        let writes_that_part = (entry.subresource == b"status") == is_status_write;
        best = best.max(Some((entry.time, writes_that_part, growth, entry.manager == old.manager, entry.manager)));
        pack_into(&mut new.managers, [name.as_slice(), &size]);
    }
    new.manager = best.map(|(.., manager)| manager.into()).unwrap_or_default();
    Ok(())
}

/// The keys that were added, removed or given another value.
pub(super) fn annotations_changed<'a>(old: &'a stored::Ingress, new: &'a stored::Ingress) -> Vec<Text<'a>> {
    if old.annotation_digests == new.annotation_digests {
        return Vec::new();
    }
    let [old, new] = [old, new].map(|ingress| Packed(&ingress.annotation_digests).pairs().collect::<BTreeSet<_>>());
    let mut keys: Vec<_> = old.symmetric_difference(&new).map(|&(key, _)| key).collect();
    keys.dedup();
    keys
}
