//! The trainers that merge: byte-level BPE, classic BPE and WordPiece.

use std::sync::atomic::Ordering::Relaxed;

use foldhash::HashSet;

use super::cells::{BOUNDARY, Cells};
use super::likelihood::Measure;
use super::merger::{Merger, Order};
use super::{TrainControl, Trainer, WordCounts, chars};
use crate::base::unicode::is_continuation;
use crate::spec::{BpeSpec, DecoderSpec, Merges, ModelSpec, Template, WordPieceSpec};
use crate::text::byte_spelling;
use crate::vocab::{TokenKind, Vocab};
use crate::{Result, Spec};

const END_OF_WORD: &str = "</w>";
const CONTINUATION: &str = "##";
/// BERT's limit on the characters in a word, which is raised if the corpus has longer ones.
const MAX_CHARS: usize = 100;

impl Trainer {
    pub(super) fn byte_level(&self, words: WordCounts, job: TrainControl) -> Result<Spec> {
        // In the order of their spellings, since ties are broken by id as tokenizers breaks them.
        let mut bytes: Vec<u8> = (0..=u8::MAX).collect();
        bytes.sort_by_key(|&byte| byte_spelling::CHARS[byte as usize]);
        let (mut vocab, mut ids) = (Vocab::new(true), [0; 256]);
        for byte in bytes {
            ids[byte as usize] = self.push_symbol(&mut vocab, &[byte], TokenKind::Normal)?;
        }
        let room = self.room(vocab.len() + self.options.specials.len())?;
        let cells = Cells::new(words, job.control, |word, out| {
            out.extend(word.iter().map(|&byte| ids[byte as usize]));
            Ok(())
        })?;
        let mut learner = self.learner(vocab, cells, Order::Count, room, job)?;
        learner.learn(room, |(_, left), (_, right)| {
            let token = [left, right].concat();
            self.allows(&token, token.len()).then_some(token)
        })?;
        let Learner { vocab, merges, .. } = learner;
        let first_special = vocab.id_bound();
        let model = BpeSpec { merges: Merges::Listed(merges), ..BpeSpec::default() };
        Ok(self.spec(vocab, ModelSpec::Bpe(model), vec![DecoderSpec::ByteLevel], first_special))
    }

    pub(super) fn classic(&self, words: WordCounts, job: TrainControl) -> Result<Spec> {
        let mut vocab = self.specials_vocab(|_| TokenKind::Normal)?;
        let ids =
            self.push_chars(&mut vocab, "", words.iter().flat_map(|(word, _)| chars(word)))?;
        let end_of_word =
            self.push_symbol(&mut vocab, END_OF_WORD.as_bytes(), TokenKind::Normal)?;
        let room = self.room(vocab.len())?;
        let cells = Cells::new(words, job.control, |word, out| {
            out.extend(chars(word).map(|c| ids[c as usize]).chain([end_of_word]));
            Ok(())
        })?;
        let mut ends_word: Vec<bool> = (0..=end_of_word).map(|id| id == end_of_word).collect();
        let mut learner = self.learner(vocab, cells, Order::CountThenPlace, room, job)?;
        learner.learn(room, |(_, left), (right_id, right)| {
            let (token, ends) = ([left, right].concat(), ends_word[right_id as usize]);
            let length = char_count(&token) - if ends { END_OF_WORD.len() } else { 0 };
            let allowed = self.allows(&token, length);
            ends_word.extend(allowed.then_some(ends));
            allowed.then_some(token)
        })?;
        let Learner { vocab, merges, .. } = learner;
        let model = BpeSpec {
            merges: Merges::Listed(merges),
            unk: self.role("unk"),
            end_of_word: Some(end_of_word),
            ..BpeSpec::default()
        };
        Ok(self.spec(vocab, ModelSpec::Bpe(model), vec![DecoderSpec::EndOfWord(ends_word)], 0))
    }

    pub(super) fn wordpiece(
        &self,
        words: WordCounts,
        measure: Measure,
        job: TrainControl,
    ) -> Result<Spec> {
        let mut vocab = self.specials_vocab(|_| TokenKind::Normal)?;
        let texts = || words.iter().map(|(word, _)| chars(word));
        let initial = self.push_chars(&mut vocab, "", texts().flatten())?;
        let later =
            self.push_chars(&mut vocab, CONTINUATION, texts().flat_map(|word| word.skip(1)))?;
        let max_chars = words.iter().map(|(word, _)| char_count(word)).fold(MAX_CHARS, usize::max);
        let room = self.room(vocab.len())?;
        let cells = Cells::new(words, job.control, |word, out| {
            let mut word = chars(word);
            out.extend(word.next().map(|c| initial[c as usize]));
            out.extend(word.map(|c| later[c as usize]));
            Ok(())
        })?;
        let prefix = CONTINUATION.as_bytes();
        let join = |(_, left): Half, (_, right): Half| {
            let token = [left, &right[prefix.len()..]].concat();
            let body = token.strip_prefix(prefix).unwrap_or(&token);
            // A word's own "##" must not pass for the prefix.
            let honest = token.starts_with(prefix) == left.starts_with(prefix);
            (honest && self.allows(&token, char_count(body))).then_some(token)
        };
        let mut learner = self.learner(vocab, cells, Order::Likelihood(measure), room, job)?;
        learner.learn(room, join)?;
        if measure == Measure::Gain {
            learner.exchange_absorbed(join)?;
        }
        let prefix = CONTINUATION.to_owned();
        let model = WordPieceSpec { unk: self.role("unk"), prefix: prefix.clone(), max_chars };
        let decoders = vec![DecoderSpec::WordPiece { prefix, cleanup: false }];
        let mut spec = self.spec(learner.vocab, ModelSpec::WordPiece(model), decoders, 0);
        if let (Some(cls), Some(sep)) = (self.role("cls"), self.role("sep")) {
            spec.template = Template::bert(cls, sep);
        }
        Ok(spec)
    }

    /// Adds each distinct character in order, after `prefix`. Returns the ids by code point.
    fn push_chars(
        &self,
        vocab: &mut Vocab,
        prefix: &str,
        chars: impl Iterator<Item = char>,
    ) -> Result<Vec<u32>> {
        let mut ids = vec![0; char::MAX as usize + 1];
        let mut distinct: Vec<char> =
            chars.filter(|&c| std::mem::replace(&mut ids[c as usize], 1) == 0).collect();
        distinct.sort_unstable();
        for c in distinct {
            ids[c as usize] =
                self.push_symbol(vocab, format!("{prefix}{c}").as_bytes(), TokenKind::Normal)?;
        }
        Ok(ids)
    }

    pub(super) fn learner<'a>(
        &self,
        vocab: Vocab,
        cells: Cells,
        order: Order,
        room: usize,
        job: TrainControl<'a>,
    ) -> Result<Learner<'a>> {
        let (symbols, min_count) = (vocab.id_bound() as usize, self.options.min_count.unwrap_or(1));
        let merger = Merger::new(cells, symbols, order, min_count, room, job.control)?;
        job.total.store(room as u64, Relaxed);
        Ok(Learner { merger, vocab, merges: Vec::new(), counts: Vec::new(), job })
    }
}

/// A vocabulary that grows by merges. Its ids are the merger's symbols.
pub struct Learner<'a> {
    merger: Merger<'a>,
    pub vocab: Vocab,
    pub merges: Vec<[u32; 3]>,
    /// How often each merge's pair stood when it was chosen.
    pub counts: Vec<u64>,
    job: TrainControl<'a>,
}

/// One half of a pair: its id and its text.
type Half<'a> = (u32, &'a [u8]);

impl Learner<'_> {
    /// Adds up to `more` tokens. `join` spells a pair's token, or refuses it.
    pub fn learn(
        &mut self,
        more: usize,
        mut join: impl FnMut(Half, Half) -> Option<Vec<u8>>,
    ) -> Result<()> {
        let end =
            self.merges.len() + more.min(BOUNDARY.saturating_sub(self.vocab.id_bound()) as usize);
        while self.merges.len() < end
            && let Some((pair, count)) = self.merger.best()?
        {
            let [left, right] =
                pair.symbols().map(|id| (id, self.vocab.get(id).unwrap_or_default()));
            if let Some(token) = join(left, right) {
                self.merges.push([left.0, right.0, self.vocab.id_bound()]);
                self.counts.push(count);
                self.vocab.insert(self.vocab.id_bound(), &token, TokenKind::Normal)?;
                self.merger.merge(pair);
                self.job.done.fetch_add(1, Relaxed);
            }
        }
        Ok(())
    }

    /// Longest match needs no stepping stones. So a token that later merges have mostly absorbed gives
    /// its place to the most frequent pair left, if that would be used more.
    fn exchange_absorbed(&mut self, join: impl FnMut(Half, Half) -> Option<Vec<u8>>) -> Result<()> {
        let (uses, size) = (self.merger.switch_to_counts(), self.vocab.id_bound());
        let learned = self.merges.iter().zip(&self.counts);
        let absorbed = learned.filter(|&(&[.., id], &count)| uses[id as usize] <= count / 2);
        let mut absorbed: Vec<_> = absorbed.map(|(&[.., id], _)| (uses[id as usize], id)).collect();
        absorbed.sort_unstable();
        self.counts.clear();
        self.learn(absorbed.len(), join)?;
        let exchanges =
            absorbed.iter().zip(&self.counts).take_while(|&(&(uses, _), &count)| count > uses);
        let dropped: HashSet<u32> = exchanges.map(|(&(_, id), _)| id).collect();
        let mut vocab = Vocab::new(false);
        for (id, (_, token, kind)) in
            (0..size).zip(self.vocab.iter().filter(|entry| !dropped.contains(&entry.0)))
        {
            vocab.insert(id, token, kind)?;
        }
        self.vocab = vocab;
        Ok(())
    }
}

pub(super) fn char_count(utf8: &[u8]) -> usize {
    utf8.iter().filter(|&&byte| !is_continuation(byte)).count()
}
