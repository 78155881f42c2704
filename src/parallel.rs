//! Spreads tasks over threads and hands their results on in order.
//!
//! Threads last for one call, so there is no pool for `fork` to break.

use std::collections::BTreeMap;
use std::sync::{Condvar, Mutex, OnceLock, PoisonError};
use std::time::Duration;

use crate::{Error, Result};

/// How a long job may run.
#[derive(Clone, Copy)]
pub struct Control<'a> {
    pub threads: usize,
    /// Asked between tasks, on the calling thread only, whether to give up. It must be cheap.
    pub interrupted: &'a (dyn Fn() -> bool + Sync),
}

impl Default for Control<'_> {
    fn default() -> Self {
        Self {
            threads: cores(),
            interrupted: &|| false,
        }
    }
}

impl Control<'_> {
    pub fn check(&self) -> Result<()> {
        if (self.interrupted)() {
            return Err(Error::Interrupted);
        }
        Ok(())
    }

    pub fn at_most(self, threads: usize) -> Self {
        let threads = self.threads.min(threads).max(1);
        Self { threads, ..self }
    }
}

pub fn cores() -> usize {
    static CORES: OnceLock<usize> = OnceLock::new();
    *CORES.get_or_init(|| std::thread::available_parallelism().map_or(1, usize::from))
}

/// Results that may wait for an earlier task, for each thread. This bounds memory.
const BACKLOG: usize = 8;

struct Outbox<R, C> {
    consume: C,
    next: usize,
    waiting: BTreeMap<usize, Result<R>>,
    spare: Vec<R>,
    outcome: Result<()>,
}

/// Runs `work` on each task and `consume` on each result, in the tasks' order.
///
/// Each thread has its own `state`. Results are reused, so `work` must clear the one it is given.
/// The error returned is that of the earliest task to fail, whatever the number of threads.
pub fn ordered<T, S, R: Default + Send>(
    control: Control,
    tasks: impl Iterator<Item = Result<T>> + Send,
    state: impl Fn() -> S + Sync,
    work: impl Fn(&mut S, T, &mut R) -> Result<()> + Sync,
    consume: impl FnMut(&mut R) -> Result<()> + Send,
) -> Result<()> {
    let tasks = Mutex::new(tasks.fuse().enumerate());
    let outbox = Mutex::new(Outbox {
        consume,
        next: 0,
        waiting: BTreeMap::new(),
        spare: Vec::new(),
        outcome: Ok(()),
    });
    let drained = Condvar::new();
    // `None` means that another thread panicked; the scope passes that panic on.
    let run = |control: Control| -> Option<()> {
        let _guard = StopOnPanic(&outbox);
        let (mut state, mut result) = (state(), R::default());
        loop {
            let (index, task) = tasks.lock().ok()?.next()?;
            let done = task.and_then(|task| work(&mut state, task, &mut result));
            let mut interruption = control.check();
            let mut out = outbox.lock().ok()?;
            out.waiting.insert(index, done.map(|()| result));
            out.drain();
            drained.notify_all();
            while interruption.is_ok()
                && out.outcome.is_ok()
                && out.waiting.len() >= BACKLOG * control.threads
            {
                drop(drained.wait_timeout(out, Duration::from_millis(20)).ok()?);
                interruption = control.check();
                out = outbox.lock().ok()?;
            }
            if interruption.is_err() {
                out.outcome = interruption;
            }
            out.outcome.as_ref().ok()?;
            result = out.spare.pop().unwrap_or_default();
        }
    };
    std::thread::scope(|scope| {
        let interrupted = &|| false;
        for _ in 1..control.threads {
            // If the system refuses a thread, the others do its share.
            let helper = move || {
                run(Control {
                    interrupted,
                    ..control
                })
            };
            let _ = std::thread::Builder::new().spawn_scoped(scope, helper);
        }
        run(control)
    });
    let outbox = outbox.into_inner().unwrap_or_else(PoisonError::into_inner);
    outbox.outcome
}

impl<R, C: FnMut(&mut R) -> Result<()>> Outbox<R, C> {
    fn drain(&mut self) {
        while self.outcome.is_ok()
            && let Some(result) = self.waiting.remove(&self.next)
        {
            self.next += 1;
            self.outcome = result.and_then(|mut result| {
                (self.consume)(&mut result)?;
                self.spare.push(result);
                Ok(())
            });
        }
    }
}

/// Stops the other threads from waiting for the result of one that panicked.
struct StopOnPanic<'a, R, C>(&'a Mutex<Outbox<R, C>>);

impl<R, C> Drop for StopOnPanic<'_, R, C> {
    fn drop(&mut self) {
        if std::thread::panicking()
            && let Ok(mut out) = self.0.lock()
        {
            out.outcome = Err(Error::Interrupted);
        }
    }
}
