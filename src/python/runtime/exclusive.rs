//! The state of a stream, which one thread uses at a time.

use std::sync::{Mutex, MutexGuard, TryLockError};

use crate::{Error, Result};

/// A value that refuses a second user. Waiting would hide the mistake: the order in which two
/// threads feed a stream is an accident.
pub struct Exclusive<T>(Mutex<T>);

impl<T> Exclusive<T> {
    pub fn new(value: T) -> Self {
        Self(Mutex::new(value))
    }

    /// The value, or an error if another call has it.
    #[inline]
    pub fn take(&self) -> Result<MutexGuard<'_, T>> {
        match self.0.try_lock() {
            Ok(value) => Ok(value),
            Err(TryLockError::Poisoned(value)) => Ok(value.into_inner()),
            Err(TryLockError::WouldBlock) => Err(Error::Invalid(
                "this stream is in use by another call; give each thread its own".into(),
            )),
        }
    }
}
