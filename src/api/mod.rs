//! The public API: thin wrappers that keep the engine's types free to change.
//!
//! `lib.rs` lists what is exported. A wrapper has the name of the inner type that it wraps.

pub mod decoder;
pub mod encoder;
#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub mod internals;
pub mod loading;
pub mod options;
pub mod results;
pub mod streams;
pub mod text;
pub mod tokenizer;
#[cfg(feature = "train")]
pub mod trainer;
