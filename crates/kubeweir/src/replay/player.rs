//! Merges the streams, keeps the clock and prints what the engine makes of them.

use std::collections::VecDeque;
use std::{io, mem};

use indicatif::ProgressBar;
use kubeweir_engine::{Batch, Engine, Settings, StreamId};
use kubeweir_wire::{Change, Frame, Time};

use super::input::InputError;
use super::merge::Merge;
use super::stream::{Stream, Write};
use super::summary::Summary;
use crate::output::Output;
use crate::telemetry::log_notices;

const SECRET: [u8; 16] = *b"kubeweir replay.";
/// Printing at this size keeps a batch in the processor's cache.
const PRINT_BYTES: usize = 48 << 10;
/// How far into a file to look, before anything is played, for the kinds of context that it holds.
const LOOK_AHEAD_BYTES: u64 = 256 << 10;

pub(super) struct Player<'a> {
    engine: Engine,
    /// By stream, the context that the input has not shown so far. Waiting for it would only put records out of order.
    is_unseen: Vec<bool>,
    /// The latest time that the server wrote, so far.
    clock: Time,
    batch: Batch,
    output: Output,
    progress: &'a ProgressBar,
    errors: Vec<InputError>,
    summary: Summary,
}

impl<'a> Player<'a> {
    pub(super) fn new(settings: Settings, progress: &'a ProgressBar) -> Self {
        let is_unseen: Vec<_> = settings.scopes.iter().map(|scope| scope.resource.is_context()).collect();
        let (output, clock) = (Output::new(settings.format), Time::default());
        let summary = Summary::new(&settings.routes);
        let mut engine = Engine::new(settings, SECRET);
        for (stream, &is_unseen) in is_unseen.iter().enumerate() {
            engine.accept(StreamId(stream), if is_unseen { Frame::Denied } else { Frame::Current }, clock);
        }
        Self { engine, is_unseen, clock, batch: Batch::default(), output, progress, errors: Vec::new(), summary }
    }

    /// Plays every stream as far as it can be read, and returns what stopped those that broke.
    pub(super) fn play(mut self, mut streams: Vec<Stream<'_>>) -> io::Result<(Vec<InputError>, Summary)> {
        let mut ahead = streams.iter_mut().map(|stream| self.read_opening(stream)).collect::<io::Result<Vec<_>>>()?;
        let mut merge = Merge::default();
        for (index, writes) in ahead.iter().enumerate() {
            writes.front().into_iter().for_each(|write| merge.push(index, write));
        }

        while let Some(index) = merge.pop() {
            let writes = &mut ahead[index];
            if let Some(write) = writes.pop_front() {
                self.clock = self.clock.max(write.time.unwrap_or_default());
                self.apply(write.frame)?;
            }
            if writes.is_empty() {
                writes.extend(self.read(&mut streams[index])?);
            }
            writes.front().into_iter().for_each(|write| merge.push(index, write));
        }
        self.engine.finish(self.clock, &mut self.batch);
        self.print().map(|()| (self.errors, self.summary))
    }

    /// Reads a stream's first writes.
    ///
    /// A stream opens with the objects that already exist, each under the version of its latest write. Merged by that,
    /// a Pod would come after the Events about it. So opening context is applied at once, and only its times wait.
    fn read_opening(&mut self, stream: &mut Stream<'_>) -> io::Result<VecDeque<Write>> {
        let mut writes = VecDeque::new();
        while let Some(mut write) = self.read(stream)? {
            let opening = write.frame.take_if(|(stream, frame)| {
                self.engine.settings().scopes[stream.0].resource.is_context()
                    && matches!(frame, Frame::Changed(Change::Added, _))
            });
            writes.push_back(write);
            if opening.is_none() {
                break;
            }
            self.apply(opening)?;
        }
        // A pipe may have no more to give yet.
        while stream.input.size.is_some()
            && stream.input.offset() < LOOK_AHEAD_BYTES
            && let Some(write) = self.read(stream)?
        {
            writes.push_back(write);
        }
        Ok(writes)
    }

    /// The stream's next write. A stream that breaks ends there, and the others go on.
    #[inline]
    fn read(&mut self, stream: &mut Stream<'_>) -> io::Result<Option<Write>> {
        while !stream.is_closed() {
            let filled = match stream.next_write() {
                Ok(Some(write)) => {
                    self.note_context(&write);
                    return Ok(Some(write));
                }
                // A pipe may be a live watch, with nothing more to say for minutes.
                Ok(None) if stream.input.size.is_none() => self.print().map(|()| stream.input.fill())?,
                Ok(None) => stream.input.fill(),
                Err(error) => Err(error),
            };
            match filled {
                Ok(bytes @ 1..) => {
                    self.progress.inc(bytes as u64);
                    self.engine.discard_journal();
                }
                ended => {
                    self.errors.extend(ended.err());
                    stream.close();
                }
            }
        }
        Ok(None)
    }

    #[inline]
    fn apply(&mut self, frame: Option<(StreamId, Frame)>) -> io::Result<()> {
        if let Some((stream, frame)) = frame {
            self.engine.accept(stream, frame, self.clock);
        }
        loop {
            self.engine.advance(self.clock, &mut self.batch);
            if self.batch.size() < PRINT_BYTES {
                return Ok(());
            }
            self.print()?;
        }
    }

    #[inline]
    fn note_context(&mut self, write: &Write) {
        if let Some((stream, _)) = write.frame
            && mem::take(&mut self.is_unseen[stream.0])
        {
            self.engine.accept(stream, Frame::Current, self.clock);
        }
    }

    fn print(&mut self) -> io::Result<()> {
        if !self.batch.tally.notices.is_empty() {
            self.progress.suspend(|| log_notices(&self.batch.tally));
        }
        self.summary.add(&self.batch.tally);
        self.output.print_batch(&self.batch)?;
        self.batch.clear();
        Ok(())
    }
}
