//! Sequences, such as proteins and DNA: text in which each character is one token.
//!
//! A *letter* is an ASCII character that gives the same single token whichever letters stand beside
//! it. The ids of a run of letters come from a table, with no spans and no cache. Letters are either
//! added tokens (see `added::matcher`), or the model's own, which this file finds.

use super::Tokenizer;
use super::pipeline::Pipeline;
use crate::Result;
use crate::base::lazy::Once;
use crate::pipeline::model::{ModelCall, ModelOutput, ModelScratch, Policy, SpanInput};
use crate::pipeline::pretokenize::{CutVerdict, Pieces};
use crate::spec::{ModelSpec, PreTokenizerSpec, Spec};
use crate::text::edges::Edges;
use crate::text::origins::TrackedStr;

/// A larger vocabulary is one of words, and is not searched for letters.
const MOST_TOKENS: usize = 4096;
/// A shorter text, in bytes, does not start that search.
const WORTH_A_SEARCH: usize = 64;
/// In place of the id of a byte that is no letter.
const NO_LETTER: u32 = u32::MAX;

/// The id of each letter, by its byte.
pub struct LetterTable(Box<[u32; 256]>);

impl LetterTable {
    /// `None` if there are no letters.
    pub fn new(letters: impl IntoIterator<Item = (u8, u32)>) -> Option<Self> {
        let mut table = None;
        for (byte, id) in letters {
            table.get_or_insert_with(|| Box::new([NO_LETTER; 256]))[byte as usize] = id;
        }
        table.map(Self)
    }

    pub fn contains(&self, c: char) -> bool {
        self.0.get(c as usize).is_some_and(|&id| id != NO_LETTER)
    }

    pub fn ids(&self) -> impl Iterator<Item = u32> {
        self.0.iter().copied().filter(|&id| id != NO_LETTER)
    }

    /// The letters that `text` starts with.
    pub fn run<'a>(&self, text: &'a [u8]) -> &'a [u8] {
        const BLOCK: usize = 16;
        // A block at a time takes fewer branches. `NO_LETTER` has every bit, so it survives the OR.
        // Real ids could too, which only leaves the rest to the second loop.
        let are_letters = |block: &&[u8; BLOCK]| {
            block.iter().fold(0, |bits, &byte| bits | self.0[byte as usize]) != NO_LETTER
        };
        let sure = BLOCK * text.as_chunks().0.iter().take_while(are_letters).count();
        let rest = text[sure..].iter().take_while(|&&byte| self.contains(byte as char));
        &text[..sure + rest.count()]
    }

    /// Hands `take` the ids of `letters`, some hundreds at a time.
    pub fn encode(&self, letters: &[u8], mut take: impl FnMut(&[u32]) -> Result<()>) -> Result<()> {
        let mut ids = [0; 256];
        for letters in letters.chunks(ids.len()) {
            for (id, &letter) in ids.iter_mut().zip(letters) {
                *id = self.0[letter as usize];
            }
            take(&ids[..letters.len()])?;
        }
        Ok(())
    }
}

/// The letters of a pipeline's pre-tokenizers and model, which are found on first use.
pub struct ModelLetters(Once<Option<LetterTable>>);

impl ModelLetters {
    /// `None` if a character's token can depend on its place: a step puts a space before a text, or
    /// Unigram carries its score along.
    pub fn new(spec: &Spec) -> Option<Self> {
        let may_prepend = |step: &_| {
            matches!(
                step,
                PreTokenizerSpec::Metaspace { .. }
                    | PreTokenizerSpec::ByteLevel { add_prefix_space: true, .. }
            )
        };
        let may_have_letters = spec.vocab.len() <= MOST_TOKENS
            && !matches!(spec.model, ModelSpec::Unigram(_))
            && !spec.pre_tokenizers.iter().any(may_prepend);
        may_have_letters.then(|| Self(Once::new()))
    }

    /// The table, if `text`, which is normalized and holds no added token, is all letters.
    #[inline(never)]
    pub fn covering(
        &self,
        tokenizer: &Tokenizer,
        pipeline: &Pipeline,
        text: &str,
    ) -> Option<&LetterTable> {
        let table = match text.len() < WORTH_A_SEARCH {
            true => self.0.get()?,
            false => self.0.get_or_init(|| find_letters(tokenizer, pipeline)),
        };
        table.as_ref().filter(|table| table.run(text.as_bytes()).len() == text.len())
    }
}

/// Characters that each make one token, and that have a safe cut between any two of them. A run of
/// those can be cut everywhere, so its tokens are those of its characters.
#[cold]
fn find_letters(tokenizer: &Tokenizer, pipeline: &Pipeline) -> Option<LetterTable> {
    let can_cut = |a: u8, b: u8| match pipeline.pre_tokenizers.judge_cut(a as char, b as char) {
        CutVerdict::Unsafe => false,
        CutVerdict::Between(_) => true,
        CutVerdict::Inside([a, b]) => tokenizer.can_cut_piece(pipeline, a, b, super::Order::Any),
    };
    let mut letters = Vec::new();
    // Of two characters that a token joins, the first to come is kept. Sequences are in capitals.
    for byte in (b'A'..=0x7F).chain(0..b'A') {
        let fits = |&(other, _): &(u8, u32)| can_cut(byte, other) && can_cut(other, byte);
        if can_cut(byte, byte) && letters.iter().all(fits) {
            letters.extend(only_token(tokenizer, pipeline, byte as char).map(|id| (byte, id)));
        }
    }
    LetterTable::new(letters)
}

/// The id of `c` as a text of its own, if it is one token and no call can ban that.
fn only_token(tokenizer: &Tokenizer, pipeline: &Pipeline, c: char) -> Option<u32> {
    let text = c.to_string();
    let mut pieces = Pieces::default();
    let view = TrackedStr::untracked(&text);
    pipeline.pre_tokenizers.split(view, Edges::default(), &mut pieces).ok()?;
    let (&[start], &[end]) = (&pieces.starts[..], &pieces.ends[..]) else {
        return None;
    };
    let call = ModelCall {
        vocab: &tokenizer.spec.vocab,
        text: pieces.text.text.as_bytes(),
        score: &mut 0.0,
        policy: Policy::default(),
    };
    let input = SpanInput { start, end, is_whole_piece: true };
    let mut output = ModelOutput::default();
    pipeline.model.encode(call, &[input], &mut ModelScratch::default(), &mut output).ok()?;
    let [token] = output.tokens[..] else {
        return None;
    };
    let may_be_banned =
        tokenizer.added_token(token.id).is_some() && Some(token.id) != tokenizer.unk();
    (!may_be_banned).then_some(token.id)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_ends_at_the_first_byte_that_is_no_letter() {
        // These two ids together have every bit, as the mark of no letter has.
        let table = LetterTable::new([(b'A', 1), (b'C', !1), (b'G', 0)]).unwrap();
        for letters in ["AG", "AC"] {
            for len in 0..70 {
                let run = &letters.repeat(len)[..len];
                for rest in ["", "T", "éAAAAAAAAAAAAAAAAAAAA"] {
                    assert_eq!(table.run(format!("{run}{rest}").as_bytes()), run.as_bytes());
                }
            }
        }
    }
}
