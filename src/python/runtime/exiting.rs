//! Keeps a daemon thread from aborting the process while Python exits.
//!
//! Before 3.14, a thread that wants the GIL during the exit is ended with `pthread_exit`. glibc
//! then unwinds its stack, and unwinding through a Rust frame aborts. Python code can run above our
//! frames from almost anywhere: an iterator, `__index__`, an import, or a finalizer that an
//! allocation sets off. So the thread is guarded, and not each call: where it would have been
//! ended it sleeps until the process is gone, as every such thread does from Python 3.14 on.
#![allow(unsafe_code)]

/// Call this before anything that may run Python code. It lasts for the life of the thread.
#[inline(always)]
pub fn guard_thread() {
    // This fails only on a thread that is already ending.
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    let _ = glibc::HANDLER.try_with(|_| ());
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod glibc {
    use std::ffi::{c_int, c_void};
    use std::ptr::null_mut;
    use std::time::Duration;

    /// Room for a `struct _pthread_cleanup_buffer`.
    type CleanupBuffer = [usize; 4];

    unsafe extern "C" {
        fn _pthread_cleanup_push(
            buffer: *mut CleanupBuffer,
            routine: extern "C" fn(*mut c_void),
            argument: *mut c_void,
        );
        fn _pthread_cleanup_pop(buffer: *mut CleanupBuffer, execute: c_int);
    }

    /// A cleanup handler. glibc runs one when the unwinding has passed its buffer, and takes a
    /// buffer that is not on the stack as passed from the start.
    pub struct CleanupHandler(*mut CleanupBuffer);

    thread_local! {
        pub static HANDLER: CleanupHandler = CleanupHandler::new();
    }

    impl CleanupHandler {
        fn new() -> Self {
            let buffer = Box::into_raw(Box::default());
            // SAFETY: the buffer is large enough, and lives until it is popped.
            unsafe { _pthread_cleanup_push(buffer, sleep_if_python_exits, null_mut()) };
            Self(buffer)
        }
    }

    impl Drop for CleanupHandler {
        fn drop(&mut self) {
            // SAFETY: this thread pushed the buffer, and glibc does not use it after the pop.
            unsafe {
                _pthread_cleanup_pop(self.0, 0);
                drop(Box::from_raw(self.0));
            }
        }
    }

    extern "C" fn sleep_if_python_exits(_: *mut c_void) {
        // SAFETY: this may be called at any time, without the GIL.
        if unsafe { pyo3::ffi::Py_IsInitialized() } == 0 {
            loop {
                std::thread::sleep(Duration::MAX);
            }
        }
    }
}
