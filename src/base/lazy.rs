//! Values that are built on first use, and that survive a `fork`.
//!
//! The standard library's `OnceLock` makes other threads wait for the one that is building the
//! value. In the child of a `fork` that thread does not exist, so the child would wait for ever.
//! These types record which process is building, and a child that finds its parent's mark builds
//! the value itself.
#![allow(unsafe_code)]

use std::cell::UnsafeCell;
use std::mem::MaybeUninit;
use std::ops::Deref;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::time::Duration;

/// The states of a [`Once`] that are not a process id. No process has either as its id.
const EMPTY: u32 = 0;
const READY: u32 = u32::MAX;

/// A cell that is filled at most once.
pub struct Once<T> {
    /// `EMPTY`, `READY`, or the id of the process in which a thread is building the value.
    state: AtomicU32,
    value: UnsafeCell<MaybeUninit<T>>,
}

// SAFETY: one thread writes the value, and others read it only after `state` says that it is ready.
unsafe impl<T: Send + Sync> Sync for Once<T> {}

impl<T> Once<T> {
    pub const fn new() -> Self {
        Self { state: AtomicU32::new(EMPTY), value: UnsafeCell::new(MaybeUninit::uninit()) }
    }

    #[inline(always)]
    pub fn get(&self) -> Option<&T> {
        // SAFETY: `READY` is stored after the value is written, and the value never changes again.
        (self.state.load(Acquire) == READY)
            .then(|| unsafe { (*self.value.get()).assume_init_ref() })
    }

    /// The value, which `build` makes if no thread of this process has made it or is making it.
    #[inline(always)]
    pub fn get_or_init(&self, build: impl FnOnce() -> T) -> &T {
        self.get().unwrap_or_else(|| self.build_or_wait(build))
    }

    #[cold]
    #[inline(never)]
    fn build_or_wait(&self, build: impl FnOnce() -> T) -> &T {
        let this_process = std::process::id();
        loop {
            let state = self.state.load(Acquire);
            if state == READY {
                return self.get().expect("a ready cell stays ready");
            } else if state == this_process {
                std::thread::sleep(Duration::from_micros(20));
            } else if self.state.compare_exchange(state, this_process, Acquire, Acquire).is_ok() {
                break;
            }
        }
        let on_panic = Abandon(&self.state);
        let value = build();
        // SAFETY: the mark in `state` keeps every other thread of this process from the value.
        let value = unsafe { (*self.value.get()).write(value) };
        std::mem::forget(on_panic);
        self.state.store(READY, Release);
        value
    }

    /// Empties the cell.
    #[inline]
    pub fn clear(&mut self) {
        if std::mem::replace(self.state.get_mut(), EMPTY) == READY {
            // SAFETY: the value was written, and `EMPTY` keeps it from being used again.
            unsafe { self.value.get_mut().assume_init_drop() }
        }
    }
}

/// Lets another thread try, when the one that was building panics.
struct Abandon<'a>(&'a AtomicU32);

impl Drop for Abandon<'_> {
    fn drop(&mut self) {
        self.0.store(EMPTY, Release);
    }
}

impl<T> Drop for Once<T> {
    fn drop(&mut self) {
        self.clear();
    }
}

impl<T> Default for Once<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T: Clone> Clone for Once<T> {
    fn clone(&self) -> Self {
        let copy = Self::new();
        if let Some(value) = self.get() {
            copy.get_or_init(|| value.clone());
        }
        copy
    }
}

impl<T: std::fmt::Debug> std::fmt::Debug for Once<T> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.debug_tuple("Once").field(&self.get()).finish()
    }
}

/// A [`Once`] that knows how to build its value, for a `static`.
pub struct Lazy<T> {
    cell: Once<T>,
    build: fn() -> T,
}

impl<T> Lazy<T> {
    pub const fn new(build: fn() -> T) -> Self {
        Self { cell: Once::new(), build }
    }
}

impl<T> Deref for Lazy<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        self.cell.get_or_init(self.build)
    }
}

/// Runs `work` while any `fork` waits. It is for work that takes a library's global lock, which a
/// child would inherit locked.
pub fn without_fork<T>(work: impl FnOnce() -> T) -> T {
    static BUSY: AtomicBool = AtomicBool::new(false);
    extern "C" fn enter() {
        while BUSY.swap(true, Acquire) {
            std::thread::sleep(Duration::from_micros(20));
        }
    }
    extern "C" fn leave() {
        BUSY.store(false, Release);
    }
    struct Leave;
    impl Drop for Leave {
        fn drop(&mut self) {
            leave();
        }
    }

    #[cfg(unix)]
    {
        type Handler = extern "C" fn();
        unsafe extern "C" {
            safe fn pthread_atfork(prepare: Handler, parent: Handler, child: Handler) -> i32;
        }
        // Not a `Once`: a child that registered the handlers again would wait for itself.
        static REGISTERED: AtomicBool = AtomicBool::new(false);
        if !REGISTERED.swap(true, Acquire) {
            pthread_atfork(enter, leave, leave);
        }
    }
    enter();
    let _leave = Leave;
    work()
}

#[cfg(test)]
mod tests {
    use std::panic::{AssertUnwindSafe, catch_unwind};
    use std::sync::Arc;
    use std::sync::atomic::Ordering::Relaxed;

    use super::*;

    #[test]
    fn one_of_many_threads_builds_the_value() {
        let cell = Once::new();
        let builds = AtomicU32::new(0);
        let build = || {
            std::thread::sleep(Duration::from_millis(5));
            builds.fetch_add(1, Relaxed) + 7
        };
        std::thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| assert_eq!(*cell.get_or_init(build), 7));
            }
        });
        assert_eq!(builds.into_inner(), 1);
    }

    #[test]
    fn a_value_that_another_process_was_building_is_built_again() {
        let cell = Once::new();
        cell.state.store(std::process::id() + 1, Relaxed);
        assert_eq!(cell.get(), None);
        assert_eq!(*cell.get_or_init(|| 7), 7);
    }

    #[test]
    fn a_panic_leaves_the_cell_empty() {
        let cell = Once::new();
        assert!(catch_unwind(AssertUnwindSafe(|| cell.get_or_init(|| panic!()))).is_err());
        assert_eq!(*cell.get_or_init(|| 7), 7);
    }

    #[test]
    fn clearing_and_dropping_release_the_value() {
        let value = Arc::new(());
        let mut cell = Once::new();
        cell.get_or_init(|| value.clone());
        let copy = cell.clone();
        assert_eq!(Arc::strong_count(&value), 3);
        cell.clear();
        drop(copy);
        assert_eq!(Arc::strong_count(&value), 1);
    }
}
