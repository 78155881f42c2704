//! Where the loop puts tokens: the [`Sink`] trait, and the sink that is a plain list of ids.

use std::ops::Range;

use super::lookup::SpanLookup;
use super::packed::BLOCK;
use crate::Result;
use crate::base::memory::{self, append, reserve};
use crate::pipeline::model::Token;
use crate::pipeline::pretokenize::fast::Spans;
use crate::spec::AddedToken;
use crate::text::origins::TrackedStr;

/// What takes the tokens of a text. The loop is compiled once for each kind.
pub trait Sink {
    /// Whether the sink needs to know where each token came from.
    const OFFSETS: bool;

    /// The sink as a list that ids can be appended to in bulk, unless it needs offsets.
    fn id_list(&mut self) -> Option<&mut Vec<u32>>;

    /// Makes room for this many more tokens. The methods that cannot fail count on it.
    fn reserve(&mut self, tokens: usize) -> Result<()>;

    /// An added token and the text that it matched. It follows what is staged in `lookup`.
    fn added(
        &mut self,
        token: &AddedToken,
        matched: TrackedStr,
        lookup: &mut SpanLookup,
    ) -> Result<()>;

    /// A dictionary's token, for the bytes `range` of `view`. If `joins`, it only lengthens the
    /// UNK before it.
    fn word(&mut self, id: u32, joins: bool, view: TrackedStr, range: Range<usize>);

    /// What the model made of the span `index`.
    fn tokens(&mut self, spans: &Spans, index: usize, tokens: &[Token]) -> Result<()>;

    /// Takes `list[ids]` as the tokens of the span `index`. False if ids alone do not tell the sink
    /// where the tokens lie, in which case it has taken nothing.
    fn place(&mut self, spans: &Spans, index: usize, list: &[u32], ids: Range<usize>) -> bool;
}

impl Sink for Vec<u32> {
    const OFFSETS: bool = false;

    #[inline(always)]
    fn id_list(&mut self) -> Option<&mut Vec<u32>> {
        Some(self)
    }

    #[inline(always)]
    fn added(&mut self, token: &AddedToken, _: TrackedStr, lookup: &mut SpanLookup) -> Result<()> {
        lookup.push(&[token.id], self)
    }

    #[inline(always)]
    fn reserve(&mut self, tokens: usize) -> Result<()> {
        // Ids are copied a block at a time.
        reserve(self, tokens + BLOCK)
    }

    #[inline(always)]
    fn word(&mut self, id: u32, joins: bool, _: TrackedStr, _: Range<usize>) {
        if !joins {
            self.push(id);
        }
    }

    #[inline(always)]
    fn tokens(&mut self, _: &Spans, _: usize, tokens: &[Token]) -> Result<()> {
        memory::extend(self, tokens.iter().map(|token| token.id))
    }

    #[inline(always)]
    fn place(&mut self, _: &Spans, _: usize, list: &[u32], ids: Range<usize>) -> bool {
        append::<_, BLOCK>(self, list, ids);
        true
    }
}
