//! Hash keys for byte strings, tables whose lookups can overlap, and a Bloom filter.

pub mod bloom;
pub mod key;
pub mod table;
