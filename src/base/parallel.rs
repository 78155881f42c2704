//! Spreads tasks over threads and hands their results on in order.
//!
//! Threads last for one call, so there is no pool for `fork` to break.

use std::collections::BTreeMap;
use std::sync::{Condvar, Mutex, PoisonError, mpsc};
use std::time::Duration;

use crate::base::memory::check_room;
use crate::base::threads;
pub use crate::base::threads::cores;
use crate::{Error, Result};

/// How a long job may run.
#[derive(Clone, Copy)]
pub struct Control<'a> {
    /// The most threads to use, counting the caller's.
    pub threads: usize,
    /// Asked often, by any thread, whether to give up. It must be cheap.
    pub interrupted: &'a (dyn Fn() -> bool + Sync),
}

impl Default for Control<'_> {
    fn default() -> Self {
        Self { threads: default_threads(), interrupted: &|| false }
    }
}

impl Control<'_> {
    /// Fails with [`Error::Interrupted`] if the job should stop.
    pub fn check(&self) -> Result<()> {
        if (self.interrupted)() {
            return Err(Error::Interrupted);
        }
        Ok(())
    }

    /// The same, with no more than `threads` threads but at least one.
    pub fn at_most(self, threads: usize) -> Self {
        let threads = self.threads.min(threads).max(1);
        Self { threads, ..self }
    }
}

/// A bad `HUOZI_THREADS` counts as 1 here, and is reported by [`threads::allowed`].
fn default_threads() -> usize {
    threads::allowed(None).unwrap_or(1)
}

/// Results that may wait for an earlier task, for each thread. This bounds memory.
const BACKLOG: usize = 8;
/// About what a thread takes to start: its stack, a cache and scratch space.
const THREAD_BYTES: usize = 4 << 20;
/// How often a waiting thread asks whether the job was interrupted.
const POLL: Duration = Duration::from_millis(20);

/// Results on their way to `consume`, which takes them in the order of their tasks.
struct Outbox<R, C> {
    /// `None` while a thread has it.
    consume: Option<C>,
    /// The index of the task whose result is consumed next.
    next: usize,
    /// Results that wait their turn, by the index of their task.
    waiting: BTreeMap<usize, Result<R>>,
    /// Consumed results, which any thread may finish.
    unfinished: Vec<R>,
    /// Finished results, whose buffers are used again.
    spare: Vec<R>,
    /// How many threads wait for the backlog to shrink. Waking none would still be a system call.
    sleepers: usize,
    /// The first error, which stops every thread.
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
    ordered_then(control, tasks, state, work, consume, |_| ())
}

/// As [`ordered`], and then runs `finish` on each consumed result, on any thread and in any order.
/// `consume` runs on one thread at a time, so it should leave to `finish` all that it can.
pub fn ordered_then<T, S, R: Default + Send>(
    control: Control,
    mut tasks: impl Iterator<Item = Result<T>> + Send,
    state: impl Fn() -> S + Sync,
    work: impl Fn(&mut S, T, &mut R) -> Result<()> + Sync,
    mut consume: impl FnMut(&mut R) -> Result<()> + Send,
    finish: impl Fn(&mut R) + Sync,
) -> Result<()> {
    if control.threads <= 1 {
        let mut state = state();
        let mut result = R::default();
        return tasks.try_for_each(|task| {
            work(&mut state, control.check().and(task)?, &mut result)?;
            consume(&mut result).map(|()| finish(&mut result))
        });
    }
    let tasks = Mutex::new(tasks.fuse().enumerate());
    let outbox = Mutex::new(Outbox {
        consume: Some(consume),
        next: 0,
        waiting: BTreeMap::new(),
        unfinished: Vec::new(),
        spare: Vec::new(),
        sleepers: 0,
        outcome: Ok(()),
    });
    let drained = Condvar::new();
    // Ends when the tasks run out, one fails, or another thread panics. The scope passes a panic on.
    let run = || -> Option<()> {
        let _guard = StopOnPanic(&outbox);
        let mut state = state();
        let mut result = R::default();
        loop {
            let (index, task) = tasks.lock().ok()?.next()?;
            let done =
                control.check().and(task).and_then(|task| work(&mut state, task, &mut result));
            let mut out = outbox.lock().ok()?;
            out.waiting.insert(index, done.map(|()| result));
            // Whoever finds `consume` free runs it, unlocked, until the next result is not ready.
            if let Some(mut consume) = out.consume.take() {
                while let Some(ready) = out.take_next() {
                    drop(out);
                    let consumed = ready.and_then(|mut ready| consume(&mut ready).map(|()| ready));
                    out = outbox.lock().ok()?;
                    match consumed {
                        Ok(used) => out.unfinished.push(used),
                        Err(error) => out.outcome = Err(error),
                    }
                    if out.sleepers > 0 {
                        drained.notify_all();
                    }
                }
                out.consume = Some(consume);
            }
            // The thread that consumed a result comes here too, so none is left unfinished.
            while let Some(mut consumed) = out.unfinished.pop() {
                drop(out);
                finish(&mut consumed);
                out = outbox.lock().ok()?;
                out.spare.push(consumed);
            }
            while out.outcome.is_ok() && out.waiting.len() >= BACKLOG * control.threads {
                out.sleepers += 1;
                drop(drained.wait_timeout(out, POLL).ok()?);
                // Asking is how the calling thread notices a signal. The next task acts on it.
                (control.interrupted)();
                out = outbox.lock().ok()?;
                out.sleepers -= 1;
            }
            out.outcome.as_ref().ok()?;
            result = out.spare.pop().unwrap_or_default();
        }
    };
    std::thread::scope(|scope| {
        // Nothing is sent: the channel closes when the last thread drops its sender.
        let (alive, all_ended) = mpsc::channel::<()>();
        // Threads must not take the memory that the work needs. Those already started may not have
        // allocated theirs yet, so the room is checked for all of them.
        for _ in (1..control.threads).take_while(|nth| check_room(nth * THREAD_BYTES).is_ok()) {
            let alive = alive.clone();
            // If the system refuses a thread, the others do its share.
            threads::start(scope, move || {
                run();
                drop(alive);
            });
        }
        drop(alive);
        run();
        // Only the calling thread can learn of a signal, so it keeps asking while it waits.
        while all_ended.recv_timeout(POLL) == Err(mpsc::RecvTimeoutError::Timeout) {
            (control.interrupted)();
        }
    });
    let outbox = outbox.into_inner().unwrap_or_else(PoisonError::into_inner);
    outbox.outcome
}

impl<R, C> Outbox<R, C> {
    /// The next result in order, if it is ready and nothing has failed.
    fn take_next(&mut self) -> Option<Result<R>> {
        self.outcome.as_ref().ok()?;
        let ready = self.waiting.remove(&self.next)?;
        self.next += 1;
        Some(ready)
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

/// Runs two jobs, side by side if there is `enough` work to repay a thread.
pub fn both<A: Send, B>(
    enough: bool,
    first: impl Fn() -> A + Sync,
    second: impl FnOnce() -> B,
) -> (A, B) {
    if !enough || default_threads() == 1 {
        return (first(), second());
    }
    std::thread::scope(|scope| {
        let helper = threads::start(scope, &first);
        let second = second();
        let joined = helper
            .map(|helper| helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        (joined.unwrap_or_else(&first), second)
    })
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

    use super::*;

    /// What is consumed of 200 tasks of uneven length, of which those in `failing` fail.
    fn run(control: Control, failing: &[usize]) -> (Vec<usize>, Result<()>) {
        let work = |(): &mut (), task: usize, result: &mut usize| {
            let micros = fastrand::Rng::with_seed(task as u64).u64(..100);
            std::thread::sleep(Duration::from_micros(micros));
            *result = task;
            if failing.contains(&task) { Err(Error::UnknownId(task as i64)) } else { Ok(()) }
        };
        let mut consumed = Vec::new();
        let consume = |result: &mut usize| {
            consumed.push(*result);
            Ok(())
        };
        let outcome = ordered(control, (0..200).map(Ok), || (), work, consume);
        (consumed, outcome)
    }

    fn on(threads: usize) -> Control<'static> {
        Control { threads, interrupted: &|| false }
    }

    #[test]
    fn results_come_in_the_order_of_the_tasks() {
        for threads in [1, 2, 7] {
            let (consumed, outcome) = run(on(threads), &[]);
            assert!(outcome.is_ok());
            assert!(consumed.into_iter().eq(0..200));
        }
    }

    #[test]
    fn each_result_is_finished_once_after_it_is_consumed() {
        for threads in [1, 2, 7] {
            let sum = AtomicUsize::new(0);
            let work = |(): &mut (), task: usize, result: &mut usize| {
                *result = task;
                Ok(())
            };
            let double = |result: &mut usize| {
                *result *= 2;
                Ok(())
            };
            let add = |result: &mut usize| _ = sum.fetch_add(*result, Relaxed);
            ordered_then(on(threads), (0..5000).map(Ok), || (), work, double, add).unwrap();
            assert_eq!(sum.into_inner(), 4999 * 5000);
        }
    }

    #[test]
    fn the_earliest_failure_is_reported() {
        for threads in [1, 2, 7] {
            let (consumed, outcome) = run(on(threads), &[50, 51, 53, 120]);
            assert!(matches!(outcome, Err(Error::UnknownId(50))));
            assert!(consumed.into_iter().eq(0..50));
        }
    }

    #[test]
    fn an_interruption_stops_the_job() {
        for threads in [1, 4] {
            let asked = AtomicUsize::new(0);
            let interrupted = || asked.fetch_add(1, Relaxed) >= 20;
            let (consumed, outcome) = run(Control { threads, interrupted: &interrupted }, &[]);
            assert!(matches!(outcome, Err(Error::Interrupted)));
            assert!(consumed.len() <= 20);
        }
    }

    #[test]
    #[should_panic]
    fn a_panic_reaches_the_caller_and_hangs_no_thread() {
        let work = |(): &mut (), task: usize, (): &mut ()| {
            assert_ne!(task, 3);
            Ok(())
        };
        let _ = ordered(on(4), (0..1000).map(Ok), || (), work, |()| Ok(()));
    }
}
