//! Hash keys for byte strings, and tables whose lookups can overlap.

pub mod key;
pub mod table;
