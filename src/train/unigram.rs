//! The Unigram trainer.
//!
//! Its tokenizer has no normalizer and no splitter, and its pieces hold real spaces. So it is
//! lossless, and `tokenizer.json` and a SentencePiece model can both say exactly what it does.

use std::sync::atomic::Ordering::Relaxed;

use foldhash::HashSet;

use super::cells::{BOUNDARY, Cells};
use super::em::Lattice;
use super::seeds::{Piece, Search};
use super::{TrainControl, Trainer, WordCounts, chars};
use crate::spec::{DecoderSpec, ModelSpec, UnigramSpec};
use crate::vocab::TokenKind;
use crate::{Result, Spec};

pub const DEFAULT_LENGTH: usize = 16;
/// A longer word is trained on in parts, which bounds the memory of its lattice.
const MAX_WORD: usize = 1 << 12;
const SEEDS_PER_TOKEN: usize = 10;
const MIN_SEEDS: usize = 100_000;
const EM_ROUNDS: usize = 2;
/// Likelihood prunes until the pieces exceed the target by one part in this many. The last cut goes
/// by the tokens that a piece saves, since likelihood overrates rare pieces.
const SHORTLIST: usize = 8;
/// A piece expected less often than this is pruned without waiting its turn.
const UNUSED: f64 = 0.5;

/// sentencepiece would decode `▁` as a space, and refuses a piece with a null in it.
const NEVER_IN_PIECES: [char; 2] = ['▁', '\0'];
/// tokenizers lets text match a byte's token, such as `<0x41>`. With these characters as pieces and
/// a score this low, spelling it out always wins.
const SPELL_BYTES: &str = "0123456789<>ABCDEFx";
const NEVER_CHOSEN: f64 = -1000.0;

impl Trainer {
    pub(super) fn unigram(
        &self,
        words: WordCounts,
        byte_fallback: bool,
        job: TrainControl,
    ) -> Result<Spec> {
        let max_len = self.options.max_token_length.unwrap_or(DEFAULT_LENGTH);
        let unk = self.role("unk");
        let mut vocab = self.specials_vocab(|id| {
            if Some(id) == unk { TokenKind::Unknown } else { TokenKind::Control }
        })?;
        for byte in (0..=u8::MAX).filter(|_| byte_fallback) {
            self.push_symbol(&mut vocab, format!("<0x{byte:02X}>").as_bytes(), TokenKind::Byte)?;
        }
        let cells = Cells::new(words, job.control, |word, out| {
            for (number, c) in chars(word).enumerate() {
                if number % MAX_WORD == MAX_WORD - 1 {
                    out.push(BOUNDARY);
                }
                out.push(if NEVER_IN_PIECES.contains(&c) { BOUNDARY } else { c as u32 });
            }
            Ok(())
        })?;
        let text = |piece: Piece| piece.chars(&cells).collect::<String>();
        let search = Search {
            cells: &cells,
            min_count: self.options.min_count.unwrap_or(self.options.unit.saturating_mul(2)),
            max_len: max_len as u32,
        };
        let limit = MIN_SEEDS.max(SEEDS_PER_TOKEN * self.options.vocab_size);
        let allowed = |piece: Piece| piece.len == 1 || vocab.id(text(piece).as_bytes()).is_none();
        let seeds = search.seeds(limit, allowed, job.control)?;
        let mut lattice = Lattice::new(&cells, seeds, self.options.unit);

        let seen = lattice
            .pieces
            .iter()
            .filter(|piece| piece.len == 1)
            .flat_map(|piece| piece.chars(&cells));
        let mut alphabet = Alphabet { kept: seen.collect(), byte_fallback };
        let mut required = alphabet.kept.len();
        if byte_fallback {
            alphabet.kept.extend(SPELL_BYTES.chars());
            required = SPELL_BYTES.len();
        }
        let target = self.room(vocab.len() + required)? + required;
        // The pieces shrink by a share each round, so progress is the logarithm of their number.
        let progress = |size: usize| ((size.max(1) as f64).ln() * 1000.0) as u64;
        let start = progress(alphabet.size(&lattice));
        job.total.store(start.saturating_sub(progress(target)), Relaxed);
        loop {
            (0..EM_ROUNDS).try_for_each(|_| lattice.improve(job.control))?;
            if alphabet.size(&lattice) <= target {
                break;
            }
            alphabet.prune(&mut lattice, target);
            job.done.store(start - progress(alphabet.size(&lattice)), Relaxed);
        }

        let kept =
            |piece: &&Piece| piece.len > 1 || piece.chars(&cells).all(|c| alphabet.kept.remove(&c));
        let mut pieces: Vec<_> =
            lattice.pieces.iter().filter(kept).map(|&piece| (text(piece), piece.score)).collect();
        let lowest = pieces.iter().map(|piece| piece.1).fold(0.0, f32::min);
        pieces.extend(alphabet.kept.iter().map(|c| (c.to_string(), lowest)));
        pieces.sort_by(|one, other| other.1.total_cmp(&one.1).then_with(|| one.0.cmp(&other.0)));
        let mut scores = vec![NEVER_CHOSEN; vocab.len()];
        for (text, score) in pieces {
            self.push_symbol(&mut vocab, text.as_bytes(), TokenKind::Normal)?;
            scores.push(score.into());
        }
        let model = UnigramSpec { scores, unk, byte_fallback, sentencepiece: true };
        let decoders = byte_fallback
            .then_some(DecoderSpec::ByteFallback)
            .into_iter()
            .chain([DecoderSpec::Fuse]);
        let mut spec = self.spec(vocab, ModelSpec::Unigram(model), decoders.collect(), 0);
        spec.pre_tokenizers.clear();
        Ok(spec)
    }
}

/// The characters that are to be tokens. The lattice keeps the others too, standing for their bytes.
struct Alphabet {
    kept: HashSet<char>,
    byte_fallback: bool,
}

impl Alphabet {
    fn size(&self, lattice: &Lattice) -> usize {
        self.kept.len() + lattice.pieces.iter().filter(|piece| piece.len > 1).count()
    }

    /// Drops the quarter of the pieces that matter least, or all the unused if they are more.
    fn prune(&mut self, lattice: &mut Lattice, target: usize) {
        let cells = lattice.cells;
        // A character stays while a piece holds it. The score of an unknown character, on which the
        // formats differ, then never decides between two paths.
        let long = lattice.pieces.iter().filter(|piece| piece.len > 1);
        let needed: HashSet<char> =
            long.flat_map(|piece| piece.chars(cells)).chain(SPELL_BYTES.chars()).collect();
        let spare = |c: &char| self.byte_fallback && self.kept.contains(c) && !needed.contains(c);
        let (size, shortlist) = (self.size(lattice), target + target / SHORTLIST);
        let (total, mut scratch) = (lattice.counts.iter().sum(), Vec::new());
        let mut losses: Vec<(bool, f64, usize)> = Vec::new();
        for (id, (piece, &count)) in lattice.pieces.iter().zip(&lattice.counts).enumerate() {
            let (likelihood, parts) = if piece.len > 1 {
                lattice.loss(id, total, &mut scratch)
            } else if let Some(c) = piece.chars(cells).find(spare) {
                let bytes = c.len_utf8() as f64;
                (count * bytes * 256f64.ln(), bytes)
            } else {
                continue;
            };
            let loss = if size > shortlist { likelihood } else { count * (parts - 1.0) };
            losses.push((count >= UNUSED, loss, id));
        }
        losses.sort_unstable_by(|one, other| one.partial_cmp(other).unwrap_or(one.2.cmp(&other.2)));
        let unused = losses.partition_point(|loss| !loss.0);
        let excess = size - if size > shortlist { shortlist } else { target };
        let mut removed = vec![false; lattice.pieces.len()];
        for &(_, _, id) in losses.iter().take(unused.max(size.div_ceil(4)).min(excess)) {
            match lattice.pieces[id] {
                piece @ Piece { len: 1, .. } => {
                    piece.chars(cells).for_each(|c| _ = self.kept.remove(&c))
                }
                _ => removed[id] = true,
            }
        }
        lattice.remove(&removed);
    }
}
