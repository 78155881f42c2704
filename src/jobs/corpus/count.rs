//! Counts the tokens of corpus files, on all cores and in bounded memory.

use std::sync::Arc;

use super::{Corpus, RecordBlock};
use crate::Result;
use crate::base::parallel::{self, Control};
use crate::engine::{CarryOver, Encoder, Options, Order, Tokenizer};

#[derive(Default)]
struct BlockCount {
    range_index: usize,
    tokens: u64,
}

impl Corpus {
    /// For each file range, the number of ids in all its documents.
    pub fn count(
        self: &Arc<Self>,
        tokenizer: &Tokenizer,
        options: &Options,
        control: Control,
    ) -> Result<Vec<u64>> {
        let cut = |text: &str| tokenizer.last_cut(text.into(), 0, Order::Any);
        let state = || (tokenizer.encoder().under(control), Vec::new());
        let count =
            |(encoder, scratch): &mut (Encoder, _), block: RecordBlock, out: &mut BlockCount| {
                *out = BlockCount { range_index: block.start.range_index, tokens: 0 };
                block.documents(scratch, |text| {
                    let progress = &mut CarryOver::default();
                    out.tokens += encoder.count_part(block.part(text), progress, options)? as u64;
                    Ok(())
                })
            };
        let mut totals = vec![0; self.spans.len()];
        let add = |counted: &mut BlockCount| {
            totals[counted.range_index] += counted.tokens;
            Ok(())
        };
        parallel::ordered(control, self.blocks(Some(&cut)), state, count, add)?;
        Ok(totals)
    }
}
