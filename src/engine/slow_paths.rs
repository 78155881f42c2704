//! Says which steps of a tokenizer cannot take their fast path, and why.

use super::{Order, Tokenizer};

/// Ordinary text, in which any pipeline with safe cuts should have one.
const SAMPLE: &str =
    "Type is set by hand, in 12 lines.\nThe next page: 活字印刷，毕昇发明。 The end.";

impl Tokenizer {
    /// A sentence for each step that must run a regex engine, since no table can stand in for it.
    pub fn steps_without_tables(&self) -> Vec<String> {
        let Some(pipeline) = self.pipeline() else {
            return Vec::new();
        };
        let splits = pipeline.scanner.is_none().then(|| pipeline.pre_tokenizers.obstacle());
        let splits = splits.flatten().map(|why| {
            format!("the pre-tokenizers run one by one, not as a table, because of {why}")
        });
        let replaces = pipeline.normalizers.obstacles().map(|why| {
            format!("a Replace normalizer runs a regex engine, not a table, because of {why}")
        });
        replaces.chain(splits).collect()
    }

    /// A sentence for each reason why encoding is much slower than it is for most tokenizers.
    pub fn slow_paths(&self) -> Vec<String> {
        let mut reasons = self.steps_without_tables();
        if self.last_cut(SAMPLE.into(), 0, Order::Any).is_none() {
            let reason = "no safe cut is known in ordinary text, so each text takes one thread";
            reasons.push(reason.to_owned());
        }
        reasons
    }
}
