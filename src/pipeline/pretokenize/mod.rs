//! Pre-tokenizers: normalized text in, pieces out.
//!
//! There are two implementations, which give the same pieces. [`general`] runs any chain of
//! pre-tokenizers, one after another. [`fast`] recognizes the chains that well-known models use,
//! and splits 64 bytes at a time; the engine falls back on `general` where it declines.

pub(crate) mod fast;
mod general;

pub use general::{CutVerdict, Pieces, PreTokenizers, TableUse};
mod masks;
