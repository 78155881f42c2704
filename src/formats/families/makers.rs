//! The families whose code is their maker's own, and is no part of transformers.

use super::Family;

pub const ROWS: &[Family] = &[];
