//! A flat array that is either owned or part of a mapped file.

use std::ops::{Deref, Range};
use std::sync::Arc;

use bytemuck::Pod;

/// Bytes that never change, such as a memory map.
pub type SharedBytes = Arc<dyn AsRef<[u8]> + Send + Sync>;

/// Derefs to a slice, wherever the items are.
#[derive(Clone)]
pub enum Array<T> {
    Owned(Vec<T>),
    /// A range of the bytes, which is aligned for `T`.
    Shared(SharedBytes, Range<usize>),
}

impl<T: Pod> Array<T> {
    /// The items in `range` of `bytes`, if it holds whole ones. They are copied only if misaligned.
    pub fn within(bytes: &SharedBytes, range: Range<usize>) -> Option<Self> {
        let part = (**bytes).as_ref().get(range.clone())?;
        if bytemuck::try_cast_slice::<u8, T>(part).is_ok() {
            return Some(Self::Shared(bytes.clone(), range));
        }
        (part.len() % size_of::<T>() == 0).then(|| Self::Owned(bytemuck::pod_collect_to_vec(part)))
    }
}

impl<T: Pod> Deref for Array<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        match self {
            Self::Owned(items) => items,
            Self::Shared(bytes, range) => bytemuck::cast_slice(&(**bytes).as_ref()[range.clone()]),
        }
    }
}

impl<T: Pod> std::fmt::Debug for Array<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "[{} items]", self.len())
    }
}

impl<T> Default for Array<T> {
    fn default() -> Self {
        Self::Owned(Vec::new())
    }
}
