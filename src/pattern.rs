//! Patterns, each matched as its own format's library would.

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Pattern {
    Literal(String),
    /// A regex in `tokenizer.json`.
    Oniguruma(String),
    /// A regex that goes with a rank file.
    Tiktoken(String),
}
