//! Models: a piece in, tokens out. They run only when the cache misses.

pub mod unigram;
pub mod wordpiece;

/// A token and the bytes of its piece that it covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Token {
    pub id: u32,
    pub start: u32,
    pub end: u32,
}

/// What a call asks of the model beyond its usual answer.
#[derive(Default)]
pub struct Policy<'a> {
    /// Tokens to treat as if the vocabulary lacked them.
    pub banned: Option<&'a dyn Fn(u32) -> bool>,
    pub sampler: Option<&'a mut Sampler>,
}

/// Random segmentation.
#[derive(Clone, Debug)]
pub struct Sampler {
    /// BPE: the chance of dropping a merge. Unigram: the power that probabilities are raised to.
    pub alpha: f64,
    pub rng: fastrand::Rng,
}
