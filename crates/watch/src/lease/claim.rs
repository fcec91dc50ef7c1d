//! When a Lease may be taken, and what is written to it. No I/O and no clock.
//!
//! Times in a Lease come from other machines' clocks and are never compared with ours. A Lease has expired when this
//! process has seen it unchanged for its whole duration.

use std::time::{Duration, Instant};

use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::Timestamp;

use super::timing::USUAL_DURATION;

/// Says where the holder publishes.
const DESTINATION: &str = "kubeweir/destination";
/// Names a holder that cannot publish, and would give way to a standby that can. It is a name and not a flag, since an
/// older release that takes the Lease leaves the annotation as it is.
const OFFERED_BY: &str = "kubeweir/offered-by";

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Verdict {
    Take,
    Wait(Incumbent),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Incumbent {
    pub(super) holder: String,
    pub(super) until: Instant,
    /// It has written the Lease since this candidate first looked.
    pub(super) was_renewed: bool,
    pub(super) destination: Option<String>,
}

/// One candidate's view of a Lease.
#[derive(Debug)]
pub(super) struct Candidate<'a> {
    identity: &'a str,
    seen: Option<(Lease, Instant)>,
    was_renewed: bool,
}

impl<'a> Candidate<'a> {
    pub(super) fn new(identity: &'a str) -> Self {
        Self { identity, seen: None, was_renewed: false }
    }

    pub(super) fn judge(&mut self, lease: Option<&Lease>, now: Instant) -> Verdict {
        let Some((lease, holder)) = lease.and_then(|lease| Some((lease, holder(lease)?))) else { return Verdict::Take };
        if holder == self.identity {
            return Verdict::Take;
        }
        let since = match &self.seen {
            // Only the spec counts: a tool that keeps rewriting labels must not keep a dead holder alive.
            Some((seen, since)) if seen.spec == lease.spec => *since,
            earlier => {
                self.was_renewed = earlier.is_some();
                self.seen = Some((lease.clone(), now));
                now
            }
        };
        let seconds = lease.spec.as_ref().and_then(|spec| u64::try_from(spec.lease_duration_seconds?).ok());
        let until = since + seconds.map_or(USUAL_DURATION, Duration::from_secs);
        if now >= until {
            return Verdict::Take;
        }
        let destination = destination(lease).map(str::to_owned);
        Verdict::Wait(Incumbent { holder: holder.to_owned(), until, was_renewed: self.was_renewed, destination })
    }
}

pub(super) fn holder(lease: &Lease) -> Option<&str> {
    lease.spec.as_ref()?.holder_identity.as_deref().filter(|holder| !holder.is_empty())
}

pub(super) fn destination(lease: &Lease) -> Option<&str> {
    annotation(lease, DESTINATION)
}

pub(super) fn set_destination(lease: &mut Lease, destination: &str) {
    annotate(lease, DESTINATION, Some(destination.to_owned()));
}

pub(super) fn is_offered(lease: &Lease) -> bool {
    annotation(lease, OFFERED_BY).is_some_and(|offerer| holder(lease) == Some(offerer))
}

pub(super) fn set_offered(lease: &mut Lease, is_offered: bool) {
    let offerer = holder(lease).filter(|_| is_offered).map(str::to_owned);
    annotate(lease, OFFERED_BY, offerer);
}

pub(super) fn annotation<'a>(lease: &'a Lease, key: &str) -> Option<&'a str> {
    lease.metadata.annotations.as_ref()?.get(key).map(String::as_str)
}

pub(super) fn annotate(lease: &mut Lease, key: &str, value: Option<String>) {
    let annotations = lease.metadata.annotations.get_or_insert_default();
    match value {
        Some(value) => annotations.insert(key.to_owned(), value),
        None => annotations.remove(key),
    };
}

/// `lease` taken or renewed. It keeps its resourceVersion, so the write fails if anyone else's came first.
pub(super) fn held(mut lease: Lease, identity: &str, now: Timestamp, duration: Duration) -> Lease {
    let changes_hands = holder(&lease) != Some(identity);
    let spec = lease.spec.get_or_insert_default();
    if changes_hands {
        spec.holder_identity = Some(identity.to_owned());
        spec.acquire_time = Some(MicroTime(now));
        spec.lease_transitions = Some(spec.lease_transitions.map_or(0, |count| count.saturating_add(1)));
    }
    spec.lease_duration_seconds = duration.as_secs().try_into().ok();
    spec.renew_time = Some(MicroTime(now));
    lease
}

pub(super) fn released(mut lease: Lease) -> Lease {
    lease.spec.get_or_insert_default().holder_identity = None;
    set_offered(&mut lease, false);
    lease
}

#[cfg(test)]
mod tests {
    use super::*;

    fn secs(seconds: u64) -> Duration {
        Duration::from_secs(seconds)
    }

    fn renewed_at(second: i64) -> Lease {
        held(Lease::default(), "other", Timestamp::from_second(second).unwrap(), USUAL_DURATION)
    }

    fn wait(until: Instant, was_renewed: bool) -> Verdict {
        Verdict::Wait(Incumbent { holder: "other".to_owned(), until, was_renewed, destination: None })
    }

    #[test]
    fn a_missing_released_or_own_lease_is_taken_at_once() {
        let now = Instant::now();
        assert_eq!(Candidate::new("me").judge(None, now), Verdict::Take);
        assert_eq!(Candidate::new("me").judge(Some(&released(renewed_at(0))), now), Verdict::Take);
        assert_eq!(Candidate::new("other").judge(Some(&renewed_at(0)), now), Verdict::Take);
    }

    #[test]
    fn a_lease_expires_by_the_local_clock_whatever_its_holders_says() {
        for holders_clock in [0, 4_000_000_000] {
            let (start, lease, mut candidate) = (Instant::now(), renewed_at(holders_clock), Candidate::new("me"));
            assert_eq!(candidate.judge(Some(&lease), start), wait(start + secs(12), false));
            assert_eq!(candidate.judge(Some(&lease), start + secs(11)), wait(start + secs(12), false));
            assert_eq!(candidate.judge(Some(&lease), start + secs(12)), Verdict::Take);
        }
    }

    #[test]
    fn a_renewal_starts_the_wait_again_and_a_new_label_does_not() {
        let (start, mut candidate) = (Instant::now(), Candidate::new("me"));
        candidate.judge(Some(&renewed_at(0)), start);
        let mut lease = renewed_at(2);
        assert_eq!(candidate.judge(Some(&lease), start + secs(2)), wait(start + secs(14), true));
        lease.metadata.labels = Some([("team".to_owned(), "platform".to_owned())].into());
        assert_eq!(candidate.judge(Some(&lease), start + secs(14)), Verdict::Take);
    }

    #[test]
    fn an_offer_does_not_pass_to_a_holder_that_knows_nothing_of_offers() {
        let mut lease = renewed_at(0);
        set_offered(&mut lease, true);
        assert!(is_offered(&lease));
        assert!(!is_offered(&held(lease, "older-release", Timestamp::UNIX_EPOCH, USUAL_DURATION)));
    }

    #[test]
    fn only_a_change_of_holder_is_a_transition() {
        let transitions = |lease: Lease| lease.spec.unwrap().lease_transitions;
        assert_eq!(transitions(held(renewed_at(0), "other", Timestamp::UNIX_EPOCH, USUAL_DURATION)), Some(0));
        assert_eq!(transitions(held(renewed_at(0), "me", Timestamp::UNIX_EPOCH, USUAL_DURATION)), Some(1));
    }
}
