//! Cuts pieces that reach the model spelled in the byte-level alphabet.
//!
//! A chain that goes on splitting after `ByteLevel` needs a vocabulary of such characters. A dense
//! character is then three of them, each of two bytes, and must be read back to be looked up.

use crate::base::bit_set::BitSet;
use crate::base::simd::{Vector, ones};
use crate::pipeline::pretokenize::masks::TextBlock;
use crate::vocab::adjacency::{Adjacency, DENSE_LEADS, SpelledBytes};

/// The length of a dense character, spelled.
const DENSE: usize = 6;

/// Marks in `cuts` the places between dense characters that no token crosses, but for those in
/// `ruled_out`.
#[inline(always)]
pub(super) fn mark_spelled_cuts<B: Vector>(
    adjacency: &Adjacency,
    spelled: &SpelledBytes,
    padded: &[u8],
    ruled_out: &BitSet,
    cuts: &mut BitSet,
) {
    // These bytes are spelled as the code points of the same numbers.
    let (low, high) = DENSE_LEADS.into_inner();
    let lead = |first: B, second: B| first.equal(0xC3) & second.within(low & 0xBF, high & 0xBF);
    for index in 0..cuts.words().len() {
        let at = TextBlock::<B>::new(padded, index);
        let pairs = lead(at.block, at.ahead(1)) & lead(at.ahead(DENSE), at.ahead(DENSE + 1));
        for start in ones(pairs).map(|i| index * 64 + i) {
            let pair = padded[start..].first_chunk().expect("padded");
            let cut = start + DENSE;
            if spelled.read_pair(pair).is_some_and(|pair| !adjacency.may_join_dense(pair))
                && !ruled_out.contains(cut)
            {
                cuts.insert(cut);
            }
        }
    }
}
