//! Tests of the public Rust API, on tiny vocabularies that `fixtures` makes.

mod decoding;
mod encoding;
mod fixtures;
mod loading;
mod streams;
#[cfg(feature = "train")]
mod training;
