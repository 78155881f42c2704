//! Splits at whitespace and punctuation: BERT's and SentencePiece's.

use super::classes::{BERT, Class, Classifier};
use crate::base::bit_set::BitSet;
use crate::base::simd::Vector;
use crate::pipeline::pretokenize::masks::{Carry, TextBlock};

/// The characters that each make a piece of their own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Isolate {
    pub punctuation: bool,
    pub ideographs: bool,
}

/// Marks where pieces start and end. White space is dropped.
///
/// ```text
/// text    Hi, you
/// word    11..111
/// alone   ..1....
/// start   1.1.1..
/// end     ..11...1
/// ```
#[inline(always)]
pub fn words<B: Vector>(isolate: Isolate, padded: &[u8], starts: &mut BitSet, ends: &mut BitSet) {
    let mut classifier = Classifier::new(&BERT);
    let [mut word_carry, mut kept_carry] = [Carry::default(); 2];
    let when = |wanted: bool, mask: u64| if wanted { mask } else { 0 };
    for (index, (start, end)) in starts.words_mut().iter_mut().zip(ends.words_mut()).enumerate() {
        let at = TextBlock::<B>::new(padded, index);
        let alphanumeric = at.ascii_letter() | at.block.within(b'0', b'9');
        let mut alone = when(isolate.punctuation, at.block.within(b'!', b'~') & !alphanumeric);
        let mut space = at.ascii_space();
        let mut continuation = 0;
        if at.non_ascii() != 0 {
            let wide = classifier.classify(&at);
            space |= wide[Class::Space];
            alone |= when(isolate.punctuation, wide[Class::Symbol]);
            alone |= when(isolate.ideographs, wide[Class::CjkLetter]);
            continuation = at.continuation();
        }
        let kept = at.valid & !space;
        let word = kept & !alone;
        *start = alone & !continuation | word & !word_carry.after(word);
        *end = kept_carry.after(kept) & (*start | !kept);
    }
}

/// The `▁` characters that start in a block.
#[inline(always)]
fn markers<B: Vector>(at: &TextBlock<B>) -> u64 {
    at.block.equal(0xE2) & at.ahead(1).equal(0x96) & at.ahead(2).equal(0x81)
}

/// Starts a piece at each space or `▁`.
#[inline(always)]
pub fn at_markers<B: Vector>(padded: &[u8], starts: &mut BitSet) {
    for (index, start) in starts.words_mut().iter_mut().enumerate() {
        let at = TextBlock::<B>::new(padded, index);
        *start = at.block.equal(b' ') | markers(&at);
    }
}

/// Marks each word together with one space before it, which stands for its `▁`; other spaces are
/// dropped. False if the text has other whitespace, or a `▁` of its own.
#[inline(always)]
pub fn spaced_words<B: Vector>(padded: &[u8], starts: &mut BitSet, ends: &mut BitSet) -> bool {
    let mut word_carry = Carry::default();
    let mut irregular = 0;
    for (index, (start, end)) in starts.words_mut().iter_mut().zip(ends.words_mut()).enumerate() {
        let at = TextBlock::<B>::new(padded, index);
        let block = at.block;
        let second = at.ahead(1);
        let third = at.ahead(2);
        irregular |= block.within(b'\t', b'\r');
        if at.non_ascii() != 0 {
            // Every other White_Space character, and a few harmless neighbours.
            irregular |= markers(&at)
                | block.equal(0xC2) & (second.equal(0x85) | second.equal(0xA0))
                | block.equal(0xE1) & second.equal(0x9A)
                | block.equal(0xE2)
                    & second.equal(0x80)
                    & (third.within(0x80, 0x8A) | third.within(0xA8, 0xAF))
                | block.equal(0xE2) & second.equal(0x81) & third.equal(0x9F)
                | block.equal(0xE3) & second.equal(0x80) & third.equal(0x80);
        }
        let word = at.valid & !block.equal(b' ');
        *start = block.equal(b' ') & !second.equal(b' ') & at.next_is_valid();
        *end = word_carry.after(word) & !word;
    }
    irregular == 0
}
