//! Which cores a thread may run on, and which it is on. Only Linux is asked.
#![allow(unsafe_code)]

pub use system::{allowed_cores, current_core, leave_core};

#[cfg(target_os = "linux")]
mod system {
    use libc::cpu_set_t;

    /// The cores that this thread may run on, or none if that is unknown.
    fn allowed() -> cpu_set_t {
        // SAFETY: zeros are an empty set, and the call writes no more than the size it is given.
        unsafe {
            let mut cores = std::mem::zeroed();
            libc::sched_getaffinity(0, size_of::<cpu_set_t>(), &mut cores);
            cores
        }
    }

    /// The number of cores that this thread may run on, or 0 if that is unknown.
    pub fn allowed_cores() -> usize {
        // SAFETY: it only reads the set.
        unsafe { libc::CPU_COUNT(&allowed()) as usize }
    }

    pub fn current_core() -> Option<usize> {
        // SAFETY: the call has no arguments.
        usize::try_from(unsafe { libc::sched_getcpu() }).ok()
    }

    /// Moves this thread to another of its cores, if it is on `core`. It may come back later.
    pub fn leave_core(core: usize) {
        if current_core() != Some(core) || allowed_cores() < 2 {
            return;
        }
        let all = allowed();
        let mut others = all;
        // SAFETY: a set that the system filled has room for each core's number, and the calls read
        // no more than the size they are given.
        unsafe {
            libc::CPU_CLR(core, &mut others);
            libc::sched_setaffinity(0, size_of::<cpu_set_t>(), &others);
            libc::sched_setaffinity(0, size_of::<cpu_set_t>(), &all);
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    pub fn allowed_cores() -> usize {
        0
    }

    pub fn current_core() -> Option<usize> {
        None
    }

    pub fn leave_core(_: usize) {}
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_thread_that_leaves_a_core_keeps_the_right_to_it() {
        let before = allowed_cores();
        for _ in 0..10 {
            leave_core(current_core().unwrap_or(0));
            assert_eq!(allowed_cores(), before);
        }
    }
}
