//! How many cores a thread may run on, and which it is on. Only Linux is asked.
#![allow(unsafe_code)]

/// The number of cores that this thread may run on, or 0 if that is unknown.
#[cfg(target_os = "linux")]
pub fn allowed_cores() -> usize {
    // SAFETY: zeros are an empty set, and the call writes no more than the size it is given.
    unsafe {
        let mut set: libc::cpu_set_t = std::mem::zeroed();
        libc::sched_getaffinity(0, size_of_val(&set), &mut set);
        libc::CPU_COUNT(&set) as usize
    }
}

/// The number of the core that this thread is on, if that is known.
#[cfg(target_os = "linux")]
pub fn current_core() -> Option<usize> {
    // SAFETY: the call has no arguments.
    usize::try_from(unsafe { libc::sched_getcpu() }).ok()
}

#[cfg(not(target_os = "linux"))]
pub fn allowed_cores() -> usize {
    0
}

#[cfg(not(target_os = "linux"))]
pub fn current_core() -> Option<usize> {
    None
}
