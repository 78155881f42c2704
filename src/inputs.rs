//! Model inputs.
