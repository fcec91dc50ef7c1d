//! Ingresses, told as their routes and what each write did to them.

mod reading;
mod routing;

use kubeweir_record::{Backend, Body, LostRoute, ObjectRef, Packed, RecordType, Severity, Text, pack};
use kubeweir_wire::ingress::Ingress;
use kubeweir_wire::{Change, Object, Resource, Time, View};
use prost::Message;

use self::routing::Sets;
use crate::context::KeyFilter;
use crate::news::Subject;
use crate::publisher::Draft;
use crate::schedule::SnapshotRound;
use crate::stream::{Step, Tracker};
use crate::table::Table;
use crate::turn::{Applied, NotApplied, Turn};
use crate::{Gauges, LeftOut, StateError, stored};

#[derive(Debug, Default)]
pub(crate) struct Ingresses(Table<stored::Ingress>);

#[derive(Clone, Copy)]
enum News<'a> {
    Snapshot,
    Created,
    ChangedFrom(&'a stored::Ingress),
    Deleted,
}

impl Tracker for Ingresses {
    fn apply(&mut self, change: Option<Change>, object: &Object, step: Step<'_, '_>) -> Result<Applied, NotApplied> {
        let turn = step.turn;
        let ingress = Ingress::decode(&object.body)?;
        let metadata = &ingress.metadata;
        let key = pack([metadata.namespace, metadata.name]);
        self.0.mark_listed(&key);
        let known = self.0.get(&key);
        let same = known.filter(|known| known.uid == metadata.uid);
        let mut new = reading::read(&ingress, same, turn)?;
        let position = metadata.position().ok();
        let grows = || change != Some(Change::Deleted) && new.encoded_len() > known.map_or(0, Message::encoded_len);
        if turn.turns_away(self.object_bytes(), known.is_none(), grows) {
            return Ok(Applied { position, was_news: false });
        }
        let mut lookup = turn.context.lookup();
        lookup.namespace(metadata.namespace);
        turn.wait_for(&lookup)?;

        let version = metadata.resource_version;
        let drafts = turn.publisher.drafts;
        if let (Some(replaced), None) = (known, same) {
            publish_deleted(replaced, turn);
        }
        let keeps_version = |old: &&stored::Ingress| change == Some(Change::Deleted) || !differs(old, &new);
        let unchanged = same.filter(keeps_version);
        new.version = unchanged.map_or(version, |old| &old.version).into();
        match (change, same) {
            (Some(Change::Deleted), _) => publish_deleted(&new, turn),
            (_, None) if turn.seen.initial => publish(&new, News::Snapshot, b"", None, turn),
            (_, None) => publish(&new, News::Created, b"", metadata.creation_timestamp, turn),
            (_, Some(old)) if unchanged.is_none() => {
                // A write that only removes fields leaves every time as it was.
                let time = new.written.filter(|_| new.written > old.written).map(Time::from_micros);
                publish(&new, News::ChangedFrom(old), b"", time, turn);
            }
            (_, Some(old)) => {
                if new.managers == old.managers && new.written == old.written {
                    new.manager.clone_from(&old.manager);
                }
                turn.out.tally.leave_out(LeftOut::Unchanged);
            }
        }
        match change {
            Some(Change::Deleted) => _ = self.0.remove(&key),
            _ => self.0.put(&key, new),
        }
        Ok(Applied { position, was_news: turn.publisher.drafts != drafts })
    }

    fn start_list(&mut self) {
        self.0.start_list();
    }

    fn settle_next(&mut self, step: &mut Step<'_, '_>) -> Option<bool> {
        publish_deleted(&self.0.take_unlisted()?, step.turn);
        Some(true)
    }

    fn publish_snapshots(&self, round: &SnapshotRound, turn: &mut Turn<'_>) {
        for ingress in self.0.values() {
            if let Some(occasion) = round.cause_for(&ingress.key) {
                publish(ingress, News::Snapshot, &occasion, None, turn);
            }
        }
    }

    fn routes_to<'a>(&'a self, namespace: Text<'_>, service: Text<'_>, lost: &mut Vec<LostRoute<'a>>) {
        // When a whole namespace goes down, this runs for each of its Services.
        let may_lead_there = |known: &&stored::Ingress| Packed(&known.routes).any(|text| text == service);
        // A cloud's controller holds a deleted Ingress until its load balancer is gone, well after the Services.
        for known in self.0.with_prefix(pack([namespace])).filter(|known| !known.is_terminating).filter(may_lead_there)
        {
            let [_, ingress] = Packed(&known.key).fields();
            let routes = Sets::of(known).routes.into_iter();
            let routes =
                routes.filter(|route| matches!(route.backend, Backend::Service { name, .. } if name == service));
            lost.extend(routes.map(|route| LostRoute {
                ingress,
                host: route.host,
                path: route.path,
                default: route.default,
            }));
        }
    }

    fn refilter(&mut self, filter: &KeyFilter) -> bool {
        let narrow = |known: &stored::Ingress| {
            let labels = filter.retain_labels(Packed(&known.labels));
            let annotations = filter.retain_annotations(Packed(&known.annotations));
            (labels != known.labels || annotations != known.annotations).then(|| stored::Ingress {
                labels,
                annotations,
                ..known.clone()
            })
        };
        let narrowed: Vec<_> = self.0.values().filter_map(narrow).collect();
        let has_any = !narrowed.is_empty();
        narrowed.into_iter().for_each(|ingress| self.0.put(&ingress.key.clone(), ingress));
        has_any
    }

    fn measure(&self, gauges: &mut Gauges) {
        gauges.ingresses += self.0.values().len();
    }

    fn object_bytes(&self) -> usize {
        self.0.bytes()
    }

    fn take_unsaved(&mut self) -> stored::Objects {
        let (ingresses, removed) = self.0.take_unsaved();
        stored::Objects { ingresses, removed, ..Default::default() }
    }

    fn store_all(&self, piece: &mut dyn FnMut(stored::Objects)) {
        self.0.pieces().for_each(|ingresses| piece(stored::Objects { ingresses, ..Default::default() }));
    }

    fn load(&mut self, objects: stored::Objects) -> Result<(), StateError> {
        self.0.load(objects.ingresses, &objects.removed, |ingress| &ingress.key);
        Ok(())
    }
}

fn differs(old: &stored::Ingress, new: &stored::Ingress) -> bool {
    (&old.class, &old.routes, &old.tls, &old.addresses) != (&new.class, &new.routes, &new.tls, &new.addresses)
        || !reading::annotations_changed(old, new).is_empty()
}

/// A list does not show the version of a deletion, so its id goes by the version before, however it was found.
fn publish_deleted(ingress: &stored::Ingress, turn: &mut Turn<'_>) {
    publish(ingress, News::Deleted, b"", None, turn);
}

/// `occasion` tells the snapshots of one version from each other.
fn publish(ingress: &stored::Ingress, news: News<'_>, occasion: Text<'_>, time: Option<Time>, turn: &mut Turn<'_>) {
    let whole = Sets::of(ingress);
    let (mut added, mut removed, mut annotations_changed) = (Sets::default(), Sets::default(), Vec::new());
    let record_type = match news {
        News::Snapshot => RecordType::IngressSnapshot,
        News::Created => {
            added = Sets::of(ingress);
            RecordType::IngressCreated
        }
        News::ChangedFrom(old) => {
            (added, removed) = (Sets::only_in(ingress, old), Sets::only_in(old, ingress));
            annotations_changed = reading::annotations_changed(old, ingress);
            RecordType::IngressChanged
        }
        News::Deleted => {
            removed = Sets::of(ingress);
            RecordType::IngressDeleted
        }
    };
    let [namespace, name] = Packed(&ingress.key).fields();
    for route in if turn.seen.initial { &whole.routes } else { &added.routes } {
        let was_routed = || removed.routes.iter().any(|old| old.backend == route.backend);
        if let Backend::Service { name, .. } = route.backend
            && !was_routed()
        {
            turn.news.add(namespace, Subject::RouteTo(name.into()));
        }
    }
    let body = kubeweir_record::Ingress {
        class: &ingress.class,
        manager: &ingress.manager,
        whole: whole.as_routing(),
        added: added.as_routing(),
        removed: removed.as_routing(),
        annotations_changed: &annotations_changed,
    };
    let (api_version, kind) = (Resource::Ingresses.api_version().as_bytes(), Resource::Ingresses.kind().as_bytes());
    let mut lookup = turn.context.lookup();
    let mut context = lookup.namespace(namespace);
    (context.labels, context.annotations) = (Packed(&ingress.labels), Packed(&ingress.annotations));
    turn.publish(&Draft {
        record_type,
        cause: &[&ingress.uid, &ingress.version, occasion],
        time,
        severity: Severity::Info,
        object: Some(ObjectRef { api_version, kind, namespace, name, uid: &ingress.uid, field_path: b"" }),
        context,
        late: lookup.late(),
        body: Body::Ingress(body),
    });
}
