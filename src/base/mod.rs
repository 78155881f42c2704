//! Building blocks that know nothing of tokenizers.

mod affinity;
pub mod bit_set;
pub mod error;
pub mod files;
pub mod hash;
pub mod lazy;
pub mod memory;
pub mod parallel;
pub mod shared_buffer;
pub mod simd;
pub mod threads;
pub mod unicode;
