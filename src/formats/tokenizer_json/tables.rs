//! The large parts of a JSON file, `vocab` and `merges`, read without an allocation for each token.

use std::fmt;

use serde::de::{self, Deserialize, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};

use crate::spec::TokenFinder;
use crate::vocab::Vocab;
use crate::{Error, Result};

/// Many strings in one buffer. As a serde visitor, it appends the string that is read.
#[derive(Default)]
struct PackedStrings {
    text: String,
    ends: Vec<u32>,
}

impl PackedStrings {
    fn push(&mut self, string: &str) {
        self.text.push_str(string);
        self.ends.push(self.text.len() as u32);
    }

    fn iter(&self) -> impl Iterator<Item = &str> {
        let cut = |start: &mut u32, &end| {
            Some(&self.text[std::mem::replace(start, end) as usize..end as usize])
        };
        self.ends.iter().scan(0, cut)
    }
}

/// Implements `DeserializeSeed` for a visitor, so that it can append to a table that exists.
macro_rules! seed {
    ($visitor:ty, $method:ident) => {
        impl<'de> DeserializeSeed<'de> for $visitor {
            type Value = ();

            fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<(), D::Error> {
                from.$method(self)
            }
        }
    };
}
seed!(&mut PackedStrings, deserialize_str);
seed!(ScoredVisitor<'_>, deserialize_seq);
seed!(MergeVisitor<'_>, deserialize_any);

impl Visitor<'_> for &mut PackedStrings {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a token, as a string")
    }

    fn visit_str<E>(self, token: &str) -> Result<(), E> {
        self.push(token);
        Ok(())
    }
}

/// Reads the next of an entry's two items.
fn next_of_two<'de, A: SeqAccess<'de>, S: DeserializeSeed<'de>>(
    entry: &mut A,
    seed: S,
) -> Result<S::Value, A::Error> {
    let item = entry.next_element_seed(seed)?;
    item.ok_or_else(|| de::Error::custom("two items are expected"))
}

/// A vocabulary as the file has it: `{token: id, ...}`, or Unigram's `[[token, score], ...]`.
#[derive(Default)]
pub struct VocabEntries {
    tokens: PackedStrings,
    ids: Vec<u32>,
    /// Present for Unigram's form.
    pub scores: Option<Vec<f64>>,
}

impl<'de> Deserialize<'de> for VocabEntries {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_any(Self::default())
    }
}

impl<'de> Visitor<'de> for VocabEntries {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("vocab to map tokens to ids, or to list tokens with scores")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while map.next_key_seed(&mut self.tokens)?.is_some() {
            self.ids.push(map.next_value()?);
        }
        Ok(self)
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut list: A) -> Result<Self, A::Error> {
        let tokens = &mut self.tokens;
        let scores = self.scores.insert(Vec::new());
        while list.next_element_seed(ScoredVisitor { tokens, scores })?.is_some() {}
        self.ids.extend(0..scores.len() as u32);
        Ok(self)
    }
}

/// Appends one `[token, score]`.
struct ScoredVisitor<'a> {
    tokens: &'a mut PackedStrings,
    scores: &'a mut Vec<f64>,
}

impl<'de> Visitor<'de> for ScoredVisitor<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a vocab entry of a token and its score")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut entry: A) -> Result<(), A::Error> {
        next_of_two(&mut entry, self.tokens)?;
        self.scores.push(next_of_two(&mut entry, std::marker::PhantomData)?);
        Ok(())
    }
}

impl VocabEntries {
    /// With `byte_level`, tokens are read as spelled in GPT-2's byte alphabet.
    pub fn vocab(&self, byte_level: bool) -> Result<Vocab> {
        let mut vocab = Vocab::new(byte_level);
        vocab.reserve(self.ids.len(), self.tokens.text.len());
        for (token, &id) in self.tokens.iter().zip(&self.ids) {
            vocab.insert_spelled(id, token)?;
        }
        Ok(vocab)
    }
}

/// Merges as the file has them: each is `"left right"` or `[left, right]`.
#[derive(Default)]
pub struct MergeList {
    /// The left and the right token of each merge, in turn.
    tokens: PackedStrings,
}

impl<'de> Deserialize<'de> for MergeList {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_seq(Self::default())
    }
}

impl<'de> Visitor<'de> for MergeList {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a list of merges")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut list: A) -> Result<Self, A::Error> {
        while list.next_element_seed(MergeVisitor(&mut self))?.is_some() {}
        Ok(self)
    }
}

/// Appends one merge, in either form.
struct MergeVisitor<'a>(&'a mut MergeList);

impl<'de> Visitor<'de> for MergeVisitor<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a merge of two tokens")
    }

    fn visit_str<E: de::Error>(self, line: &str) -> Result<(), E> {
        self.0.push_line(line).map_err(E::custom)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut pair: A) -> Result<(), A::Error> {
        next_of_two(&mut pair, &mut self.0.tokens)?;
        next_of_two(&mut pair, &mut self.0.tokens)
    }
}

impl MergeList {
    /// Appends the merge `"left right"`. A `#version` line is skipped.
    pub fn push_line(&mut self, line: &str) -> Result<(), String> {
        let space = |byte| byte == b' ';
        match line.bytes().position(space) {
            _ if line.starts_with("#version") => {}
            Some(at) if !line.bytes().skip(at + 1).any(space) => {
                self.tokens.push(&line[..at]);
                self.tokens.push(&line[at + 1..]);
            }
            _ => return Err(format!("the merge {line:?} is not two tokens and a space")),
        }
        Ok(())
    }

    /// The merges as `[left, right, merged]` ids. Merging drops `prefix` from the right token.
    pub fn resolve(&self, vocab: &Vocab, prefix: &str) -> Result<Vec<[u32; 3]>> {
        let mut finder = TokenFinder::new(vocab);
        let mut merges = Vec::with_capacity(self.tokens.ends.len() / 2);
        let mut tokens = self.tokens.iter();
        let mut merged = String::new();
        while let (Some(left), Some(right)) = (tokens.next(), tokens.next()) {
            let fail = |problem: String| {
                let place = format!("merges[{}] ({left:?}, {right:?})", merges.len());
                Error::format(place, problem)
            };
            let tail = right.get(prefix.len()..);
            let tail = tail.ok_or_else(|| fail(format!("the prefix {prefix:?} is missing")))?;
            merged.clear();
            merged.extend([left, tail]);
            let mut id = |token: &str, likely| {
                let id = finder.id(token, likely);
                id.ok_or_else(|| fail(format!("{token:?} is not in the vocabulary")))
            };
            // Tokens are nearly always numbered in the order of their merges, so the id after the last
            // one is tried first. That saves the lookup most likely to miss the processor's cache.
            let likely = merges.last().map_or(0, |last: &[u32; 3]| last[2] + 1);
            let merge = [id(left, None)?, id(right, None)?, id(&merged, Some(likely))?];
            merges.push(merge);
        }
        Ok(merges)
    }
}
