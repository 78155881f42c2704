//! Splits at whitespace and punctuation: BERT's and SentencePiece's.

use super::Bitmap;
use super::classes::{BERT, Carry, Class, Classifier, Cursor};
use crate::base::simd::Vector;

/// What stands alone, besides whitespace being dropped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Isolate {
    pub punctuation: bool,
    pub ideographs: bool,
}

/// Marks where words start and end.
#[inline(always)]
pub fn words<B: Vector>(isolate: Isolate, padded: &[u8], starts: &mut Bitmap, ends: &mut Bitmap) {
    let mut classifier = Classifier::new(&BERT);
    let [mut word_carry, mut kept_carry] = [Carry::default(); 2];
    let when = |wanted: bool, mask: u64| if wanted { mask } else { 0 };
    for (index, (start, end)) in starts.0.iter_mut().zip(&mut ends.0).enumerate() {
        let at = Cursor::<B>::new(padded, index);
        let alphanumeric = at.ascii_letter() | at.block.within(b'0', b'9');
        let mut alone = when(isolate.punctuation, at.block.within(b'!', b'~') & !alphanumeric);
        let (mut space, mut continuation) = (at.ascii_space(), 0);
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
fn markers<B: Vector>(at: &Cursor<B>) -> u64 {
    at.block.equal(0xE2) & at.ahead(1).equal(0x96) & at.ahead(2).equal(0x81)
}

/// Starts a piece at each space or `▁`.
#[inline(always)]
pub fn at_markers<B: Vector>(padded: &[u8], starts: &mut Bitmap) {
    for (index, start) in starts.0.iter_mut().enumerate() {
        let at = Cursor::<B>::new(padded, index);
        *start = at.block.equal(b' ') | markers(&at);
    }
}

/// Marks each word together with one space before it, which stands for its `▁`; other spaces are
/// dropped. False if the text has other whitespace, or a `▁` of its own.
#[inline(always)]
pub fn spaced_words<B: Vector>(padded: &[u8], starts: &mut Bitmap, ends: &mut Bitmap) -> bool {
    let (mut word_carry, mut irregular) = (Carry::default(), 0);
    for (index, (start, end)) in starts.0.iter_mut().zip(&mut ends.0).enumerate() {
        let at = Cursor::<B>::new(padded, index);
        let (block, second, third) = (at.block, at.ahead(1), at.ahead(2));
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
