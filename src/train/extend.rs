//! More merges for an existing BPE tokenizer.
//!
//! The words start out as the old model cuts them, and the new merges rank after all the old ones.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};

use super::cells::Cells;
use super::merge::{Learner, MergeOrder};
use super::split::{BYTES_ONLY, split_step};
use super::trainer::char_count;
use super::{TrainControl, Trainer, WordCounts};
use crate::base::unicode::is_continuation;
use crate::engine::{Options, Tokenizer};
use crate::spec::{Behavior, BpeSpec, DecoderSpec, Merges, ModelSpec, PreTokenizerSpec, Spec};
use crate::text::Text;
use crate::vocab::{TokenKind, Vocab};
use crate::{Error, Result};

fn bpe(spec: &Spec) -> Result<&BpeSpec> {
    match &spec.model {
        ModelSpec::Bpe(bpe) => Ok(bpe),
        _ => Err(Error::Unsupported("only a BPE tokenizer can be extended".into())),
    }
}

/// The steps that cut texts into words for extending `base`. A SentencePiece model has no split,
/// yet none of its tokens covers two words. One is added, so that no new token does.
pub(super) fn pre_tokenizers(base: &Spec) -> Result<Vec<PreTokenizerSpec>> {
    let mut steps = base.pre_tokenizers.clone();
    if !base.vocab.is_byte_level() && bpe(base)?.suffix.is_empty() {
        steps.push(split_step("[▁ ]+", Behavior::MergedWithNext));
    }
    Ok(steps)
}

/// A BPE model that gains tokens.
struct GrowingBpe {
    vocab: Vocab,
    bpe: BpeSpec,
    /// For a model that merges by score: the lowest score so far.
    lowest_score: f32,
}

impl GrowingBpe {
    fn new(base: &Spec) -> Result<Self> {
        let vocab = base.vocab.clone();
        let bpe = bpe(base)?.clone();
        let lowest_score = match &bpe.merges {
            Merges::ByScore(scores) => scores.iter().copied().fold(0.0, f32::min),
            _ => 0.0,
        };
        Ok(Self { vocab, bpe, lowest_score })
    }

    /// Adds a token whose merge ranks after all others. `halves` is `None` for a character.
    fn push(&mut self, id: u32, token: &[u8], halves: Option<[u32; 2]>) -> Result<()> {
        match &mut self.bpe.merges {
            Merges::Listed(merges) => merges.extend(halves.map(|[left, right]| [left, right, id])),
            Merges::ById => {}
            Merges::ByScore(scores) => {
                self.lowest_score = self.lowest_score.next_down().min(self.lowest_score - 1.0);
                scores.resize(id as usize + 1, self.lowest_score);
            }
        }
        self.vocab.insert(id, token, TokenKind::Normal)
    }

    /// The model alone, which takes each text as one piece.
    fn compile(self) -> Result<Tokenizer> {
        let mut spec = Spec::new(self.vocab, ModelSpec::Bpe(self.bpe));
        spec.pre_tokenizers.extend(spec.vocab.is_byte_level().then_some(BYTES_ONLY));
        Tokenizer::new(spec)
    }
}

/// The symbols that BPE would start from but that have no token, each after the number of tokens
/// that adding it would save. The best comes first.
fn missing_symbols(
    vocab: &Vocab,
    bpe: &BpeSpec,
    words: &WordCounts,
) -> Vec<(Reverse<u64>, Vec<u8>)> {
    let mut missing = HashMap::<Vec<u8>, u64>::default();
    let mut symbol = Vec::new();
    for (word, count) in words.iter() {
        let mut at = 0;
        for unit in word.chunk_by(|_, &next| !vocab.is_byte_level() && is_continuation(next)) {
            symbol.clear();
            symbol.extend(bpe.prefix.bytes().filter(|_| at > 0));
            symbol.extend(unit);
            at += unit.len();
            symbol.extend(bpe.suffix.bytes().filter(|_| at == word.len()));
            if vocab.id(&symbol).is_none() {
                *missing.entry(symbol.clone()).or_default() +=
                    count * (unit.len() as u64 - 1).max(1);
            }
        }
    }
    let mut missing: Vec<_> =
        missing.into_iter().map(|(symbol, saved)| (Reverse(saved), symbol)).collect();
    missing.sort_unstable();
    missing
}

/// A token that could be added. The best sorts first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct NewToken {
    /// How many tokens of the corpus it saves.
    saved: Reverse<u64>,
    /// Its id while merges were being learned.
    symbol: u32,
    /// The symbols that it is merged from; `None` for a character.
    halves: Option<[u32; 2]>,
}

impl Trainer {
    pub(super) fn extend(
        &self,
        tokenizer: &Tokenizer,
        words: WordCounts,
        run: TrainControl,
    ) -> Result<Spec> {
        let base = tokenizer.spec();
        let room = self.options.vocab_size;
        let old = bpe(base)?;
        let old_bound = base.vocab.id_bound();

        // Merges are learned as if every character had a token. Afterwards the characters that lack
        // one compete with the merges for the room.
        let mut missing = missing_symbols(&base.vocab, old, &words);
        missing.retain(|(_, symbol)| !self.reserved.contains(symbol));
        let mut draft = GrowingBpe::new(base)?;
        for (id, (_, symbol)) in (old_bound..).zip(&missing) {
            draft.push(id, symbol, None)?;
        }
        let vocab = draft.vocab.clone();
        let model = draft.compile()?;
        let mut encoder = model.encoder().under(run.control);
        let cells = Cells::new(words, run.control, |word, out| {
            encoder.encode(Text::Bytes(word), &Options::default(), out)
        })?;
        let mut learned = HashSet::default();
        let may_merge = |id| {
            let is_added = id < old_bound && tokenizer.added_token(id).is_some();
            base.vocab.kind(id).is_none_or(|kind| kind == TokenKind::Normal) && !is_added
        };
        let mut learner = self.learner(vocab, cells, MergeOrder::Count, room, run)?;
        learner.learn(room, |left, right| {
            let token = [left.text, right.text.strip_prefix(old.prefix.as_bytes())?].concat();
            let length = if base.vocab.is_byte_level() { token.len() } else { char_count(&token) };
            let allowed = may_merge(left.id) && may_merge(right.id) && self.allows(&token, length);
            let is_new =
                allowed && model.spec().vocab.id(&token).is_none() && learned.insert(token.clone());
            is_new.then_some(token)
        })?;
        let Learner { vocab, merges, counts, .. } = learner;

        // A character saves no less than any merge that it is in, so it is chosen before them.
        let min_count = self.options.min_count.unwrap_or(1);
        let mut chosen = Vec::new();
        for (symbol, &(Reverse(saved), _)) in (old_bound..).zip(&missing) {
            if saved >= min_count {
                chosen.push(NewToken { saved: Reverse(saved), symbol, halves: None });
            }
        }
        for (&[left, right, symbol], count) in merges.iter().zip(counts) {
            chosen.push(NewToken { saved: Reverse(count), symbol, halves: Some([left, right]) });
        }
        chosen.sort_unstable();
        chosen.truncate(room);

        let mut spec = base.clone();
        let mut grown = GrowingBpe::new(base)?;
        if let Merges::Listed(_) = old.merges {
            // tokenizers would renumber an added token that the model does not hold.
            for token in base.added.iter().filter(|token| base.vocab.kind(token.id).is_none()) {
                grown.vocab.insert_spelled(token.id, &token.content)?;
            }
        }
        // The final id of each symbol.
        let mut ids: Vec<u32> = (0..vocab.id_bound()).collect();
        for (id, NewToken { symbol, halves, .. }) in (tokenizer.vocab_size() as u32..).zip(chosen) {
            ids[symbol as usize] = id;
            let halves = halves.map(|halves| halves.map(|half| ids[half as usize]));
            grown.push(id, vocab.get(symbol).unwrap_or_default(), halves)?;
            if let Some([DecoderSpec::EndOfWord(ends), ..]) = spec.decoders.as_deref_mut() {
                ends.resize(id as usize, false);
                ends.push(halves.is_some_and(|[_, right]| ends[right as usize]));
            }
        }
        spec.vocab = grown.vocab;
        spec.model = ModelSpec::Bpe(grown.bpe);
        Ok(spec)
    }
}

/// For each token that `extended` has and `base` lacks, the ids of `base` that it stands for.
pub fn old_ids(extended: &Tokenizer, base: &Tokenizer) -> Result<BTreeMap<u32, Vec<u32>>> {
    let spec = extended.spec();
    let bound = base.vocab_size() as u32;
    let mut bare = GrowingBpe::new(base.spec())?;
    if let Some(id) = (0..bound).find(|&id| base.token(id) != extended.token(id)) {
        return Err(Error::Invalid(format!(
            "the tokenizer does not extend that one: id {id} differs"
        )));
    }
    let halves: HashMap<_, _> = match &bpe(spec)?.merges {
        Merges::Listed(merges) => {
            merges.iter().map(|&[left, right, id]| (id, [left, right])).collect()
        }
        _ => HashMap::default(),
    };
    // A token's text is encoded as it stands, so the model must add no word marks to it.
    let prefix = std::mem::take(&mut bare.bpe.prefix);
    let suffix = std::mem::take(&mut bare.bpe.suffix);
    bare.bpe.end_of_word = None;
    let model = bare.compile()?;
    let mut found = BTreeMap::<u32, Vec<u32>>::new();
    let options = Options { add_special_tokens: false, ..Options::default() };
    for id in bound..extended.vocab_size() as u32 {
        let mut ids = Vec::new();
        if let Some(added) = extended.added_token(id) {
            base.encoder().encode(added.content.as_str().into(), &options, &mut ids)?;
        } else if let Some(halves) = halves.get(&id) {
            for half in halves {
                ids.extend(found.get(half).map_or(std::slice::from_ref(half), Vec::as_slice));
            }
        } else if let Some(token) = spec.vocab.get(id) {
            let token = token.strip_prefix(prefix.as_bytes()).unwrap_or(token);
            let token = token.strip_suffix(suffix.as_bytes()).unwrap_or(token);
            model.encoder().encode(Text::Bytes(token), &options, &mut ids)?;
        } else {
            continue;
        }
        found.insert(id, ids);
    }
    Ok(found)
}
