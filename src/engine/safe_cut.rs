//! Safe cuts: places where encoding the halves apart equals encoding the whole, whatever stands
//! before and after. Windows, threads on one long text, streams and early stops all use them.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::Tokenizer;
use crate::base::lazy::Once;
use crate::pipeline::pretokenize::CutVerdict;
use crate::spec::ModelSpec;
use crate::text::Text;
use crate::text::edges::{Edges, Start};

/// A stretch of a text between safe cuts.
#[derive(Clone, Copy, Debug)]
pub struct Part<'a> {
    pub text: Text<'a>,
    pub edges: Edges,
}

impl<'a> Part<'a> {
    pub fn whole(text: Text<'a>) -> Self {
        Self { text, edges: Edges::default() }
    }

    pub fn split_at(self, cut: Cut) -> (Self, Self) {
        let (head, tail) = (self.text.slice(0..cut.at), self.text.slice(cut.at..self.text.len()));
        (
            Self { text: head, edges: Edges { open_end: true, ..self.edges } },
            Self { text: tail, edges: Edges { start: cut.start, ..self.edges } },
        )
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Cut {
    pub at: usize,
    /// How the text after the cut starts.
    pub start: Start,
}

/// What the half after a cut may need from the half before.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// Nothing, so that different threads can take them.
    Any,
    /// One encoder takes them in turn, carrying over a running score or an open UNK.
    InTurn,
    /// As `InTurn`, with a random generator too. A cut inside a word changes what that draws, so
    /// the cuts depend on the characters alone, and not on how they are stored.
    Sampling,
}

/// Pairs of characters that are never cut between, so that a text with no cut is quick to cross.
#[derive(Default)]
pub(super) struct Hopeless(Once<Box<[AtomicU64]>>);

impl Tokenizer {
    /// `part` in parts of at least `size` units, and not much more where the text has cuts.
    #[inline(always)]
    pub fn parts<'a>(
        &'a self,
        part: Part<'a>,
        size: usize,
        order: Order,
    ) -> impl Iterator<Item = Part<'a>> + Send {
        let mut rest = Some(part);
        std::iter::from_fn(
            #[inline(always)]
            move || {
                let part = rest.take()?;
                let cut = (part.text.len() > size).then(|| self.cut_from(part.text, size, order));
                let Some((head, tail)) = cut.flatten().map(|cut| part.split_at(cut)) else {
                    return Some(part);
                };
                rest = Some(tail);
                Some(head)
            },
        )
    }

    #[inline(never)]
    fn cut_from(&self, text: Text, size: usize, order: Order) -> Option<Cut> {
        const SAMPLE: usize = 256;
        if order == Order::Sampling {
            return self.cut_by_characters(text, size);
        }
        // A last part far smaller than the others would not repay its cut.
        let last = text.len().saturating_sub(size / 4);
        // Any cut will do, so in a text that seems to have none the search thins out.
        let samples = (0..)
            .map(|round: usize| size + round * SAMPLE * round.min(16))
            .take_while(|&from| from < last);
        let mut places = samples.flat_map(|from| from..last.min(from + SAMPLE));
        places.find_map(|at| self.cut_after(text, at, order))
    }

    /// The first safe cut after `size` characters. It leaves out `Hopeless`, which remembers
    /// other texts.
    fn cut_by_characters(&self, text: Text, size: usize) -> Option<Cut> {
        let characters = (0..text.len()).filter_map(|at| text.char_at(at));
        characters.skip(size).find_map(|(a, at)| {
            let (b, next) = text.char_at(at)?;
            let start = self.judge(a, b, text.char_at(next)?.0, Order::InTurn)?;
            Some(Cut { at, start })
        })
    }

    /// The last safe cut in `text` after the unit `floor`, whatever follows the text.
    pub fn last_cut(&self, text: Text, floor: usize, order: Order) -> Option<Cut> {
        (floor..text.len()).rev().find_map(|at| self.cut_after(text, at, order))
    }

    /// The cut after the character at `at`, if the two characters after it show it to be safe.
    #[inline]
    fn cut_after(&self, text: Text, at: usize, order: Order) -> Option<Cut> {
        const SLOT_BITS: u32 = 12;
        let (a, at) = text.char_at(at)?;
        let (b, next) = text.char_at(at)?;
        let key = 1 << 63 | (order as u64) << 48 | (a as u64) << 24 | b as u64;
        let slots = self.hopeless.0.get_or_init(|| bytemuck::zeroed_slice_box(1 << SLOT_BITS));
        let slot = &slots[(key.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> (64 - SLOT_BITS)) as usize];
        if slot.load(Relaxed) == key {
            return None;
        }
        let start = self.judge(a, b, text.char_at(next)?.0, order);
        // If even a plain letter after the pair does not help, nothing is likely to.
        if start.is_none() && self.judge(a, b, 'q', order).is_none() {
            slot.store(key, Relaxed);
        }
        Some(Cut { at, start: start? })
    }

    fn judge(&self, a: char, b: char, c: char, order: Order) -> Option<Start> {
        if let ModelSpec::Dictionary(dictionary) = &self.spec.model {
            let safe = if order == Order::Any {
                dictionary.is_safe_cut(a, b)
            } else {
                !dictionary.may_join(a, b)
            };
            return safe.then_some(Start::InsidePiece);
        }
        if self.added.raw.disturbed_by_cut(a, b, Some(c)) {
            return None;
        }
        let c_normalized = self.spec.normalizers.is_empty().then_some(c);
        let mut verdicts =
            self.normalizers.judge_cut(a, b, c)?.into_iter().map(|[a, b]| {
                match self.pre_tokenizers.judge_cut(a, b) {
                    _ if self.added.normalized.disturbed_by_cut(a, b, c_normalized) => None,
                    CutVerdict::Unsafe => None,
                    CutVerdict::Between(start) => Some(start),
                    CutVerdict::Inside([a, b])
                        if self
                            .scanner
                            .is_some_and(|scanner| scanner.isolates(a) || scanner.isolates(b)) =>
                    {
                        Some(Start::NEW_PIECE)
                    }
                    CutVerdict::Inside([a, b]) => {
                        self.can_cut_piece(a, b, order).then_some(Start::InsidePiece)
                    }
                }
            });
        let first = verdicts.next()?;
        verdicts.all(|verdict| verdict == first).then_some(first?)
    }

    fn can_cut_piece(&self, a: char, b: char, order: Order) -> bool {
        let halves_stand_alone = match &self.spec.model {
            // A half that happens to be a token would be looked up whole.
            ModelSpec::Bpe(bpe) => !bpe.ignore_merges,
            // Rounding in Unigram's running score can decide a tie.
            _ => order == Order::InTurn,
        };
        halves_stand_alone
            && self.model.adjacency.as_ref().is_some_and(|adjacency| !adjacency.may_join(a, b))
    }
}
