//! Text: how callers hold it, where its bytes came from, and the patterns that match it.

pub mod byte_spelling;
pub mod edges;
mod input;
pub mod origins;
pub mod regex;
mod transcode;

pub use input::Text;
