//! The steps of a tokenizer, each compiled from its description in the `Spec`.

pub mod decode;
pub mod model;
pub mod normalize;
pub mod pretokenize;
