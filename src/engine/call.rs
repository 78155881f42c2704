//! One encoding call, as the loop and the model see it.

use super::added::MarkGap;
use super::{Options, Tokenizer};
use crate::pipeline::model::Policy;

/// What stays the same throughout the encoding of one text.
#[derive(Clone, Copy)]
pub struct EncodeCall<'a> {
    pub tokenizer: &'a Tokenizer,
    pub options: &'a Options,
    /// Asked now and then whether to give up.
    pub interrupted: &'a (dyn Fn() -> bool + Sync),
    /// Present if tokens are only counted, and no further than this.
    pub counted_to: Option<usize>,
    /// Present if the text lies between marks.
    pub gap: Option<&'a MarkGap<'a>>,
}

impl<'a> EncodeCall<'a> {
    /// Whether the model must not produce this token from text.
    pub fn bans(self, id: u32) -> bool {
        let special = &self.options.special;
        self.tokenizer.added.is_control(id) && !special.allows(id) || special.guards(id)
    }

    /// Whether every piece must go to the model whole, and past the cache.
    #[inline(always)]
    pub fn is_uncached(self) -> bool {
        self.options.sampling.is_some() || self.gap.is_some_and(|gap| gap.uncached)
    }

    /// What the model is told about this call.
    pub fn policy(self, banned: Option<&'a dyn Fn(u32) -> bool>) -> Policy<'a> {
        Policy { banned, sampler: None, interrupted: Some(self.interrupted) }
    }
}
