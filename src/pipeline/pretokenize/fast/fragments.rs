//! Cuts pieces into fragments, at places that no token of the vocabulary crosses.
//!
//! A Chinese sentence is one piece, and so is a whole text for a model with no split. Such pieces
//! seldom come twice, but their fragments do, so the cache can hold those.

use crate::base::bit_set::BitSet;
use crate::base::simd::{Vector, ones};
use crate::pipeline::pretokenize::masks::{Carry, TextBlock};
use crate::vocab::adjacency::{Adjacency, DENSE_LEADS};

/// Marks in `cuts` the places inside pieces that no token crosses. It tries those between dense
/// (CJK) characters and, if `at_words`, wherever a word starts or ends. With `has_gaps`, a space
/// can only start a piece or be dropped.
#[inline(always)]
pub(super) fn mark_cuts<B: Vector>(
    adjacency: &Adjacency,
    padded: &[u8],
    starts: &BitSet,
    at_words: bool,
    has_gaps: bool,
    cuts: &mut BitSet,
) {
    let mut dense_carry = Carry::default();
    let mut letter_carry = Carry::default();
    let mut cut_carry = Carry::default();
    let mut space_carry = Carry::default();
    let mut marker_carry = Carry::default();
    for (index, (starts, cuts)) in starts.words().iter().zip(cuts.words_mut()).enumerate() {
        let at = TextBlock::<B>::new(padded, index);
        let (low, high) = DENSE_LEADS.into_inner();
        // Dense characters have three bytes. `pairs` marks the first of two in a row, and `apart`
        // those pairs that no token joins. A shift by 3 moves a mark to the place between them.
        let pairs = at.block.within(low, high) & at.ahead(3).within(low, high);
        let mut apart = 0;
        for i in ones(pairs) {
            let window = at.bytes[i % 64..].first_chunk().expect("8 of 72");
            apart |= (!adjacency.may_join_dense(u64::from_le_bytes(*window)) as u64) << i;
        }
        let both_dense = dense_carry.shifted(pairs, 3);
        let mut found = cut_carry.shifted(apart, 3) & !starts;
        if at_words {
            // Bytes from 0x80 to 0xE1 are mostly those of letters. No cut is sought inside a word.
            let letter = at.ascii_letter() | at.block.within(0x80, 0xE1);
            let within_word = letter & letter_carry.after(letter);
            // A space nearly always joins what follows it, so that is not worth a lookup.
            let space = at.block.equal(b' ');
            // The places that need no lookup.
            let mut settled =
                within_word | at.continuation() | both_dense | starts | space_carry.after(space);
            if has_gaps {
                settled |= space;
            } else if adjacency.spaces_lead {
                // No token has a space after other text, so such a space is a cut. After a `▁` it
                // may not be. The byte 0x81 ends `▁` and other characters, so a space after it is
                // looked up.
                let leading = space & !settled & !marker_carry.after(at.block.equal(0x81));
                found |= leading;
                settled |= leading;
            }
            for i in ones(at.valid & !settled) {
                let position = index * 64 + i;
                found |=
                    (!adjacency.may_join_bytes(padded[position - 1], padded[position]) as u64) << i;
            }
        }
        *cuts = found;
    }
}
