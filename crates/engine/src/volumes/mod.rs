//! VolumeAttachments, told as transitions: attaching, attached, detaching, detached, and what goes wrong on the way.

mod record;
mod retry;

use kubeweir_record::{RecordType, pack};
use kubeweir_wire::volume::{VolumeAttachment, VolumeError};
use kubeweir_wire::{Change, Object, Time, View};

use self::record::Transition;
use self::retry::is_same_error;
use crate::schedule::Timers;
use crate::stored::{self, Attachment, Phase};
use crate::stream::{Step, Tracker};
use crate::table::Table;
use crate::turn::{Applied, NotApplied, Turn};
use crate::{Gauges, LeftOut, Limits, Operation, Settings, StateError};

#[derive(Debug, Default)]
pub(crate) struct Attachments {
    table: Table<Attachment>,
    under_way: Timers<Vec<u8>>,
}

/// A version of an attachment, and the turn in which it is applied.
struct Write<'a, 't> {
    object: &'a VolumeAttachment<'a>,
    /// The time of the latest write, in the server's whole seconds.
    written: Option<Time>,
    turn: &'a mut Turn<'t>,
}

impl Write<'_, '_> {
    /// When something happened: its arrival if that was seen live, else what the server wrote in whole seconds.
    fn when(&self, written: Option<Time>) -> Option<Time> {
        if self.turn.is_live { Some(self.turn.seen.at) } else { written }
    }

    fn publish(&mut self, attachment: &Attachment, record_type: RecordType, time: Option<Time>, end: Option<Time>) {
        let (version, taken) = (self.object.metadata.resource_version, attachment.taken(end));
        attachment.publish(Transition { record_type, version, time, taken }, self.turn);
    }

    fn begin(&mut self, attachment: &mut Attachment, phase: Phase, record_type: RecordType, written: Option<Time>) {
        attachment.set_phase(phase);
        attachment.began = self.when(written).unwrap_or(self.turn.seen.at).as_micros();
        attachment.began_version = self.object.metadata.resource_version.into();
        (attachment.error, attachment.stuck) = (None, false);
        self.publish(attachment, record_type, written, None);
    }

    /// Publishes every transition from the `known` phase to what this write says.
    fn advance(&mut self, attachment: &mut Attachment, known: Option<Phase>) {
        let VolumeAttachment { metadata, status, .. } = self.object;
        let deletion = metadata.deletion_requested();
        // Only a cluster that is restored from a backup takes a deletion back.
        let known = known.filter(|&phase| phase != Phase::Detaching || deletion.is_some());
        match (known, status.attached, deletion) {
            (Some(Phase::Attaching), true, _) | (None, true, None) => {
                let end = self.when(self.written).filter(|_| known.is_some());
                self.publish(attachment, RecordType::VolumeAttached, self.when(self.written), end);
                attachment.set_phase(Phase::Attached);
                (attachment.error, attachment.stuck) = (None, false);
            }
            (None, false, None) => {
                self.begin(attachment, Phase::Attaching, RecordType::VolumeAttaching, metadata.creation_timestamp);
            }
            // The attacher failed to attach it again, and has now succeeded.
            (Some(Phase::Attached), true, None) if attachment.error.is_some() && status.attach_error.is_none() => {
                self.publish(attachment, RecordType::VolumeAttached, self.when(self.written), None);
            }
            // The attacher found the volume missing from the node, and will attach it again.
            (Some(Phase::Attached), false, None) => {
                self.begin(attachment, Phase::Attaching, RecordType::VolumeAttaching, None);
            }
            _ => {}
        }
        if deletion.is_some() && known != Some(Phase::Detaching) {
            self.begin(attachment, Phase::Detaching, RecordType::VolumeDetaching, deletion);
        }
        match attachment.phase() {
            // An attacher that finds the volume missing from its node tries again, and may leave `attached` as it is.
            Phase::Attaching | Phase::Attached => {
                self.fail(attachment, RecordType::VolumeAttachFailed, status.attach_error);
            }
            Phase::Detaching => self.fail(attachment, RecordType::VolumeDetachFailed, status.detach_error),
        }
    }

    /// Every retry writes the error again. That is no news if the words are the same, and news once a window if they
    /// differ only as tries do. The window goes by the tries' own times, so that a backlog folds as live writes do.
    fn fail(&mut self, attachment: &mut Attachment, record_type: RecordType, error: Option<VolumeError<'_>>) {
        let Some(error) = error else { return attachment.error = None };
        let time = error.time.unwrap_or(self.turn.seen.at);
        if let Some(told) = attachment.error.as_ref().filter(|told| told.code == error.error_code) {
            let told_at = Time::from_micros(told.time.unwrap_or(attachment.began));
            let is_in_window = time.since(told_at).max(told_at.since(time)) < self.turn.settings.window;
            if told.message == error.message || (is_in_window && is_same_error(&told.message, error.message)) {
                return;
            }
        }
        let (message, code) = (error.message.into(), error.error_code);
        attachment.error = Some(stored::VolumeError { message, code, time: Some(time.as_micros()) });
        let end = self.when(error.time).filter(|_| attachment.operation().is_some());
        self.publish(attachment, record_type, error.time, end);
    }
}

impl Tracker for Attachments {
    fn apply(&mut self, change: Option<Change>, object: &Object, step: Step<'_, '_>) -> Result<Applied, NotApplied> {
        let turn = step.turn;
        let object = VolumeAttachment::decode(&object.body)?;
        let (metadata, spec) = (&object.metadata, &object.spec);
        self.table.mark_listed(metadata.name);
        let written = metadata.last_managed()?;
        let mut lookup = turn.context.lookup();
        let workload = lookup.volume(spec.source.persistent_volume_name).context.workload;
        lookup.node(spec.node_name);
        let known = self.table.get(metadata.name).filter(|known| known.uid == metadata.uid).cloned();
        if known.is_none() {
            let adds_one = || change != Some(Change::Deleted) && self.table.get(metadata.name).is_none();
            if turn.turns_away(self.object_bytes(), true, adds_one) {
                return Ok(Applied { position: metadata.position().ok(), was_news: false });
            }
            turn.wait_for(&lookup)?;
        }

        let drafts = turn.publisher.drafts;
        // Names recur, since they are a hash of volume and node.
        if known.is_none()
            && let Some(replaced) = self.table.remove(metadata.name)
        {
            publish_detached(&replaced, None, turn);
        }
        let known_phase = known.as_ref().map(Attachment::phase);
        let mut attachment = known.unwrap_or_else(|| Attachment {
            name: metadata.name.into(),
            uid: metadata.uid.into(),
            attacher: spec.attacher.into(),
            node: spec.node_name.into(),
            volume: spec.source.persistent_volume_name.into(),
            inline_handle: spec.source.inline_volume_spec.source.csi.volume_handle.into(),
            first_version: metadata.resource_version.into(),
            ..Attachment::default()
        });
        if attachment.workload.is_empty() && !workload.name.is_empty() {
            attachment.workload = pack([workload.kind, workload.name]);
        }
        let mut write = Write { object: &object, written, turn };
        if change == Some(Change::Deleted) {
            // The last version still says `attached: true`, as a rule. Deletion is what means detached.
            let end = write.when(None).filter(|_| known_phase == Some(Phase::Detaching));
            publish_detached(&attachment, end, write.turn);
            self.table.remove(metadata.name);
        } else {
            let was_under_way = attachment.under_way_since().filter(|_| known_phase.is_some());
            write.advance(&mut attachment, known_phase);
            if let Some(began) = attachment.under_way_since().filter(|&began| Some(began) != was_under_way) {
                self.under_way.start(began, attachment.name.clone());
            }
            self.table.put(metadata.name, attachment);
        }
        let was_news = turn.publisher.drafts != drafts;
        if !was_news {
            turn.out.tally.leave_out(LeftOut::Unchanged);
        }
        Ok(Applied { position: metadata.position().ok(), was_news })
    }

    fn start_list(&mut self) {
        self.table.start_list();
    }

    fn settle_next(&mut self, step: &mut Step<'_, '_>) -> Option<bool> {
        publish_detached(&self.table.take_unlisted()?, None, step.turn);
        Some(true)
    }

    fn next_timer(&self, settings: &Settings) -> Option<Time> {
        self.under_way.next_due(settings.stuck_after?)
    }

    fn fire_timer(&mut self, step: Step<'_, '_>) {
        let Some((began, name)) = self.under_way.pop() else { return };
        if let Some(known) = self.table.get(&name).filter(|known| known.is_timed_from(began)) {
            let taken = known.taken(Some(step.turn.seen.at));
            known.publish(
                Transition { record_type: RecordType::VolumeStuck, version: &known.began_version, time: None, taken },
                step.turn,
            );
            self.table.put(&name, Attachment { stuck: true, ..known.clone() });
        }
    }

    fn sweep(&mut self, _: Time, _: &Limits) {
        self.under_way.retain(|began, name| self.table.get(name).is_some_and(|known| known.is_timed_from(began)));
    }

    fn measure(&self, gauges: &mut Gauges) {
        gauges.attachments += self.table.values().len();
        for attachment in self.table.values() {
            // Only an attach can fail while the volume is attached.
            let operation = attachment.operation().unwrap_or(Operation::Attach) as usize;
            gauges.volumes_stuck[operation] += usize::from(attachment.stuck);
            gauges.volumes_failed[operation] += usize::from(attachment.error.is_some());
        }
    }

    fn object_bytes(&self) -> usize {
        self.table.bytes()
    }

    fn take_unsaved(&mut self) -> stored::Objects {
        let (attachments, removed) = self.table.take_unsaved();
        stored::Objects { attachments, removed, ..Default::default() }
    }

    fn store_all(&self, piece: &mut dyn FnMut(stored::Objects)) {
        self.table.pieces().for_each(|attachments| piece(stored::Objects { attachments, ..Default::default() }));
    }

    fn load(&mut self, objects: stored::Objects) -> Result<(), StateError> {
        self.table.load(objects.attachments, &objects.removed, |attachment| &attachment.name);
        Ok(())
    }

    fn finish_loading(&mut self) {
        for attachment in self.table.values() {
            if let Some(began) = attachment.under_way_since() {
                self.under_way.start(began, attachment.name.clone());
            }
        }
    }
}

/// A list shows neither when an attachment was deleted nor at which version. So the id goes by its first version.
fn publish_detached(attachment: &Attachment, end: Option<Time>, turn: &mut Turn<'_>) {
    let (version, taken) = (&attachment.first_version, attachment.taken(end));
    attachment.publish(Transition { record_type: RecordType::VolumeDetached, version, time: None, taken }, turn);
}
