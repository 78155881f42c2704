//! The strategies that weigh whole segmentations: the fewest tokens, and the likeliest.
//!
//! Scores are integers, so that no result depends on where a text was cut into parts.

use super::{Dictionary, Emit, Strategy, UnkFolder};
use crate::Result;
use crate::base::memory::reserve;
use crate::vocab::trie::lattice::{Judge, Lattice};
use crate::vocab::trie::{NONE, TrieState, Walk};

/// A text is searched in parts of about this many bytes, where it can be cut, to stay in cache.
const PART: usize = 4096;

/// One unknown character outweighs all the words of any text.
const UNKNOWN_PENALTY: i128 = 1 << 90;

/// A logarithm in units of 2^-32.
#[inline(always)]
fn log(x: f64) -> i64 {
    (x.ln() * (1u64 << 32) as f64) as i64
}

/// Adds up the scores of a path's words. The function gives the score of the word in a slot.
struct IntegerJudge<F>(F);

impl<F: Fn(u32) -> i64> Judge for IntegerJudge<F> {
    type Score = i128;
    const UNREACHED: i128 = i128::MIN;

    #[inline(always)]
    fn offer(&mut self, held: &mut i128, before: i128, key: TrieState, single: bool) -> bool {
        let score = match key.value {
            NONE if single => before - UNKNOWN_PENALTY,
            NONE => return false,
            _ => before + (self.0)(key.slot) as i128,
        };
        let leads = score > *held;
        *held = score.max(*held);
        leads
    }
}

impl Dictionary {
    /// Encodes `text` by its best segmentation.
    pub(super) fn encode_best(
        &self,
        text: &str,
        tokens: &mut UnkFolder<impl Emit>,
        interrupted: &dyn Fn() -> bool,
    ) -> Result<()> {
        let mut lattice = Lattice::default();
        let mut path = Vec::new();
        let mut start = 0;
        while start < text.len() {
            let end = self.next_cut(text, start + PART);
            if self.patch.is_empty() {
                self.search(self.base.trie.view(), &text[start..end], &mut lattice, interrupted)?;
            } else {
                self.search(self.trie(), &text[start..end], &mut lattice, interrupted)?;
            }
            reserve(&mut path, lattice.cells().len())?;
            path.extend(lattice.backwards().map(|(bytes, cell)| (cell.value, bytes.end)));
            for (value, end) in path.drain(..).rev() {
                tokens.push(value, start + end as usize);
            }
            start = end;
        }
        Ok(())
    }

    fn search(
        &self,
        trie: impl Walk,
        text: &str,
        lattice: &mut Lattice<i128>,
        interrupted: &dyn Fn() -> bool,
    ) -> Result<i128> {
        if self.options.strategy == Strategy::Fewest {
            lattice.search(trie, text, &mut IntegerJudge(|_| -1), 0, interrupted)
        } else {
            lattice.search(trie, text, &mut IntegerJudge(self.likelihood()), 0, interrupted)
        }
    }

    /// The score of the word in a slot, for `Strategy::Likeliest`.
    #[inline(always)]
    fn likelihood(&self) -> impl Fn(u32) -> i64 {
        let words = self.trie();
        let total = log(self.totals.frequency);
        move |slot| log(words.frequency(slot)).saturating_sub(total)
    }

    /// Scores as `search` does, for callers outside the hot loop: it tests the strategy at each
    /// word.
    pub(super) fn judge(&self) -> impl Judge<Score = i128> {
        let likelihood = (self.options.strategy == Strategy::Likeliest).then(|| self.likelihood());
        IntegerJudge(move |slot| likelihood.as_ref().map_or(-1, |weigh| weigh(slot)))
    }

    /// The first place after `from` that no word crosses, or the end of the text.
    fn next_cut(&self, text: &str, from: usize) -> usize {
        let from = (from..text.len()).find(|&at| text.is_char_boundary(at));
        let rest = &text[from.unwrap_or(text.len())..];
        let mut pairs = rest.chars().zip(rest.char_indices().skip(1));
        let cut = pairs.find(|&(a, (_, b))| !self.may_join(a, b));
        cut.map_or(text.len(), |(_, (at, _))| text.len() - rest.len() + at)
    }
}
