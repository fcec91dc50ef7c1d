//! What is done once, beside any publisher: a check and a reset. Each blocks a thread of its own.

use std::thread;
use std::time::{Duration, Instant};

use tokio::sync::oneshot;

use super::{spawn, thread_ended};
use crate::client::{self, KafkaBroker, Permit};
use crate::protocol::{self, Broker, Depth, Provenance, Target};
use crate::{Error, Finding, Settings, StateError};

/// Enough to get past a slow answer, and few enough that a wrong address is soon named.
const RESET_ATTEMPTS: usize = 3;
/// A live writer moves the head about once a minute, even with nothing to publish.
const STILLNESS: Duration = Duration::from_secs(90);
const LOOK_EVERY: Duration = Duration::from_secs(2);

/// Tries the connection, the topics, the ACLs, the stored state and transactions. Writes nothing and fences nobody.
pub async fn check(settings: Settings, depth: Depth) -> Result<Vec<Finding>, Error> {
    settings.validate()?;
    on_own_thread(move |permit| client::check(settings, depth, permit)).await
}

/// Forgets an instance's stored state. The caller holds the Lease, which keeps this cluster's writers away.
///
/// Another cluster's state is refused unless that cluster `is_replaced`. Any state that is not known to be this
/// cluster's is first watched for a while, and refused if it changes.
pub async fn reset(settings: Settings, is_replaced: bool) -> Result<(), Error> {
    settings.validate()?;
    on_own_thread(move |permit| {
        let mut broker = KafkaBroker::new(settings.clone(), permit);
        let target = with_retries(&mut broker, |broker| protocol::target(&settings, broker))?;
        match &target.provenance {
            Provenance::ThisCluster => {}
            Provenance::OtherCluster(refusal) if !is_replaced => return Err(refusal.clone().into()),
            Provenance::OtherCluster(_) | Provenance::Unknown => await_stillness(&target, &settings, &mut broker)?,
        }
        with_retries(&mut broker, |broker| protocol::reset(&settings, fastrand::u64(..), broker))
    })
    .await?
}

fn await_stillness(target: &Target, settings: &Settings, broker: &mut KafkaBroker) -> Result<(), Error> {
    let (topic, seconds) = (settings.state_topic.clone(), STILLNESS.as_secs());
    tracing::info!(topic, seconds, "the state may be another cluster's; waiting to see that nothing writes it");
    let began = Instant::now();
    while began.elapsed() < STILLNESS {
        thread::sleep(LOOK_EVERY);
        if with_retries(broker, |broker| protocol::target(settings, broker))? != *target {
            return Err(StateError::InUse { topic }.into());
        }
    }
    Ok(())
}

fn with_retries<T>(
    broker: &mut KafkaBroker,
    attempt: impl Fn(&mut KafkaBroker) -> Result<T, Error>,
) -> Result<T, Error> {
    (1..RESET_ATTEMPTS).fold(attempt(broker), |outcome, _| match outcome {
        Err(error) if error.is_transient() => {
            broker.stop_reading();
            attempt(broker)
        }
        outcome => outcome,
    })
}

async fn on_own_thread<T: Send + 'static>(work: impl FnOnce(Permit) -> T + Send + 'static) -> Result<T, Error> {
    struct CancelOnDrop(Permit);

    impl Drop for CancelOnDrop {
        fn drop(&mut self) {
            self.0.cancel();
        }
    }

    let guard = CancelOnDrop(Permit::default());
    let (permit, (sender, outcome)) = (guard.0.clone(), oneshot::channel());
    spawn(move || drop(sender.send(work(permit))))?;
    outcome.await.map_err(|_| thread_ended())
}
