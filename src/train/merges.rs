//! The trainers that merge: byte-level BPE, classic BPE and WordPiece.

use std::sync::atomic::Ordering::Relaxed;

use super::cells::Cells;
use super::likelihood::Measure;
use super::merger::{Merger, Order};
use super::{Job, Trainer, Words, chars};
use crate::spec::{Bpe, Decoder, Merges, Model, Slot, WordPiece};
use crate::unicode::is_continuation;
use crate::vocab::{Kind, Vocab};
use crate::{Result, Spec, alphabet};

const END_OF_WORD: &str = "</w>";
const CONTINUATION: &str = "##";
/// BERT's limit on the characters in a word, which is raised if the corpus has longer ones.
const MAX_CHARS: usize = 100;

impl Trainer {
    pub(super) fn byte_level(&self, words: Words, job: Job) -> Result<Spec> {
        // In the order of their spellings, since ties are broken by id as tokenizers breaks them.
        let mut bytes: Vec<u8> = (0..=u8::MAX).collect();
        bytes.sort_by_key(|&byte| alphabet::CHARS[byte as usize]);
        let (mut vocab, mut ids) = (Vocab::new(true), [0; 256]);
        for byte in bytes {
            ids[byte as usize] = self.push_symbol(&mut vocab, &[byte], Kind::Normal)?;
        }
        let room = self.room(vocab.len() + self.options.specials.len())?;
        let cells = Cells::new(words, job.control, |word, out| {
            out.extend(word.iter().map(|&byte| ids[byte as usize]));
            Ok(())
        })?;
        let merges = self.learn(
            &mut vocab,
            cells,
            Order::Count,
            room,
            job,
            |_, left, right| {
                let token = [left.1, right.1].concat();
                self.allows(&token, token.len()).then_some(token)
            },
        )?;
        let first_special = vocab.id_bound();
        let model = Bpe {
            merges: Merges::Listed(merges),
            ..Bpe::default()
        };
        Ok(self.spec(
            vocab,
            Model::Bpe(model),
            vec![Decoder::ByteLevel],
            first_special,
        ))
    }

    pub(super) fn classic(&self, words: Words, job: Job) -> Result<Spec> {
        let mut vocab = self.specials_vocab(|_| Kind::Normal)?;
        let ids = self.push_chars(
            &mut vocab,
            "",
            words.iter().flat_map(|(word, _)| chars(word)),
        )?;
        let end_of_word = self.push_symbol(&mut vocab, END_OF_WORD.as_bytes(), Kind::Normal)?;
        let room = self.room(vocab.len())?;
        let cells = Cells::new(words, job.control, |word, out| {
            out.extend(chars(word).map(|c| ids[c as usize]).chain([end_of_word]));
            Ok(())
        })?;
        let mut ends_word: Vec<bool> = (0..=end_of_word).map(|id| id == end_of_word).collect();
        let merges = self.learn(
            &mut vocab,
            cells,
            Order::CountThenPlace,
            room,
            job,
            |_, left, right| {
                let (token, ends) = ([left.1, right.1].concat(), ends_word[right.0 as usize]);
                let length = char_count(&token) - if ends { END_OF_WORD.len() } else { 0 };
                self.allows(&token, length).then(|| {
                    ends_word.push(ends);
                    token
                })
            },
        )?;
        let model = Bpe {
            merges: Merges::Listed(merges),
            unk: self.role("unk"),
            end_of_word: Some(end_of_word),
            ..Bpe::default()
        };
        Ok(self.spec(
            vocab,
            Model::Bpe(model),
            vec![Decoder::EndOfWord(ends_word)],
            0,
        ))
    }

    pub(super) fn wordpiece(&self, words: Words, measure: Measure, job: Job) -> Result<Spec> {
        let mut vocab = self.specials_vocab(|_| Kind::Normal)?;
        let texts = || words.iter().map(|(word, _)| chars(word));
        let initial = self.push_chars(&mut vocab, "", texts().flatten())?;
        let later = self.push_chars(
            &mut vocab,
            CONTINUATION,
            texts().flat_map(|word| word.skip(1)),
        )?;
        let max_chars = words
            .iter()
            .map(|(word, _)| char_count(word))
            .fold(MAX_CHARS, usize::max);
        let room = self.room(vocab.len())?;
        let cells = Cells::new(words, job.control, |word, out| {
            let mut word = chars(word);
            out.extend(word.next().map(|c| initial[c as usize]));
            out.extend(word.map(|c| later[c as usize]));
            Ok(())
        })?;
        let prefix = CONTINUATION.as_bytes();
        self.learn(
            &mut vocab,
            cells,
            Order::Likelihood(measure),
            room,
            job,
            |_, left, right| {
                let token = [left.1, &right.1[prefix.len()..]].concat();
                let body = token.strip_prefix(prefix).unwrap_or(&token);
                // A word's own "##" must not pass for the prefix.
                let honest = token.starts_with(prefix) == left.1.starts_with(prefix);
                (honest && self.allows(&token, char_count(body))).then_some(token)
            },
        )?;
        let prefix = CONTINUATION.to_owned();
        let model = WordPiece {
            unk: self.role("unk"),
            prefix: prefix.clone(),
            max_chars,
        };
        let decoders = vec![Decoder::WordPiece {
            prefix,
            cleanup: false,
        }];
        let mut spec = self.spec(vocab, Model::WordPiece(model), decoders, 0);
        if let (Some(cls), Some(sep)) = (self.role("cls"), self.role("sep")) {
            let token = |id, type_id| Slot::Token { id, type_id };
            let text = |index| Slot::Text {
                index,
                type_id: index.into(),
            };
            spec.template.single = vec![token(cls, 0), text(0), token(sep, 0)];
            spec.template.pair = [&spec.template.single[..], &[text(1), token(sep, 1)]].concat();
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
        let mut distinct: Vec<char> = chars
            .filter(|&c| std::mem::replace(&mut ids[c as usize], 1) == 0)
            .collect();
        distinct.sort_unstable();
        for c in distinct {
            ids[c as usize] =
                self.push_symbol(vocab, format!("{prefix}{c}").as_bytes(), Kind::Normal)?;
        }
        Ok(ids)
    }

    /// Adds up to `room` tokens to `vocab`, whose ids are the symbols of `cells`. `join` is given a
    /// pair's count and each half's id and text, and spells the new token or refuses it.
    pub(super) fn learn(
        &self,
        vocab: &mut Vocab,
        cells: Cells,
        order: Order,
        room: usize,
        job: Job,
        mut join: impl FnMut(u64, (u32, &[u8]), (u32, &[u8])) -> Option<Vec<u8>>,
    ) -> Result<Vec<[u32; 3]>> {
        let (symbols, min_count) = (
            vocab.id_bound() as usize,
            self.options.min_count.unwrap_or(1),
        );
        let mut merger = Merger::new(cells, symbols, order, min_count, room, job.control)?;
        let mut merges = Vec::new();
        job.total.store(room as u64, Relaxed);
        while merges.len() < room
            && let Some((pair, count)) = merger.best()?
        {
            let [left, right] = pair
                .symbols()
                .map(|id| (id, vocab.get(id).unwrap_or_default()));
            if let Some(token) = join(count, left, right) {
                merges.push([left.0, right.0, vocab.id_bound()]);
                vocab.insert(vocab.id_bound(), &token, Kind::Normal)?;
                merger.merge(pair);
                job.done.store(merges.len() as u64, Relaxed);
            }
        }
        Ok(merges)
    }
}

pub(super) fn char_count(utf8: &[u8]) -> usize {
    utf8.iter().filter(|&&byte| !is_continuation(byte)).count()
}
