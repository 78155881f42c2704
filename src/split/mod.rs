//! The vector scanner.

pub mod known;
