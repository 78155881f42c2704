//! Living inside a Python process: the GIL, threads, `fork` and the interpreter's exit.

pub mod exclusive;
pub mod exiting;
pub mod forking;
pub mod gil;
