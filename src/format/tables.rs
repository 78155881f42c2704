//! The large parts of a JSON file, `vocab` and `merges`, read without an allocation for each token.

use std::collections::HashMap;
use std::fmt;

use serde::de::{self, Deserialize, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};

use crate::text::byte_spelling;
use crate::vocab::{TokenKind, Vocab};
use crate::{Error, Result};

/// Strings, end to end.
#[derive(Default)]
struct Strings {
    text: String,
    ends: Vec<u32>,
}

impl Strings {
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

/// Implements `DeserializeSeed` for a visitor.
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
seed!(&mut Strings, deserialize_str);
seed!(Scored<'_>, deserialize_seq);
seed!(Pair<'_>, deserialize_any);

impl Visitor<'_> for &mut Strings {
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
fn half<'de, A: SeqAccess<'de>, S: DeserializeSeed<'de>>(
    entry: &mut A,
    seed: S,
) -> Result<S::Value, A::Error> {
    let item = entry.next_element_seed(seed)?;
    item.ok_or_else(|| de::Error::custom("two items are expected"))
}

/// `{token: id, ...}`, or Unigram's `[[token, score], ...]`.
#[derive(Default)]
pub struct Entries {
    tokens: Strings,
    ids: Vec<u32>,
    pub scores: Option<Vec<f64>>,
}

impl<'de> Deserialize<'de> for Entries {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_any(Self::default())
    }
}

impl<'de> Visitor<'de> for Entries {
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
        let (tokens, scores) = (&mut self.tokens, self.scores.insert(Vec::new()));
        while list.next_element_seed(Scored(tokens, scores))?.is_some() {}
        self.ids.extend(0..scores.len() as u32);
        Ok(self)
    }
}

struct Scored<'a>(&'a mut Strings, &'a mut Vec<f64>);

impl<'de> Visitor<'de> for Scored<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a vocab entry of a token and its score")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut entry: A) -> Result<(), A::Error> {
        half(&mut entry, self.0)?;
        self.1.push(half(&mut entry, std::marker::PhantomData)?);
        Ok(())
    }
}

/// Whether `json` starts as `{"token": id`.
pub fn starts_with_id(json: &[u8]) -> bool {
    let rest = json.strip_prefix(b"{").unwrap_or_default();
    let mut keys = serde_json::Deserializer::from_slice(rest).into_iter::<String>();
    let rest = keys.next().and_then(|key| key.ok()).map(|_| &rest[keys.byte_offset()..]);
    let value = rest.and_then(|rest| rest.trim_ascii_start().strip_prefix(b":"));
    value.and_then(|value| value.trim_ascii_start().first()).is_some_and(u8::is_ascii_digit)
}

impl Entries {
    pub fn vocab(&self, byte_level: bool) -> Result<Vocab> {
        let mut vocab = Vocab::new(byte_level);
        vocab.reserve(self.ids.len(), self.tokens.text.len());
        for (token, &id) in self.tokens.iter().zip(&self.ids) {
            vocab.insert_spelled(id, token)?;
        }
        Ok(vocab)
    }
}

/// Merges as `"left right"` or `[left, right]`.
#[derive(Default)]
pub struct Pairs(Strings);

impl<'de> Deserialize<'de> for Pairs {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_seq(Self::default())
    }
}

impl<'de> Visitor<'de> for Pairs {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a list of merges")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut list: A) -> Result<Self, A::Error> {
        while list.next_element_seed(Pair(&mut self))?.is_some() {}
        Ok(self)
    }
}

struct Pair<'a>(&'a mut Pairs);

impl<'de> Visitor<'de> for Pair<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a merge of two tokens")
    }

    fn visit_str<E: de::Error>(self, line: &str) -> Result<(), E> {
        self.0.push_line(line).map_err(E::custom)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut pair: A) -> Result<(), A::Error> {
        half(&mut pair, &mut self.0.0)?;
        half(&mut pair, &mut self.0.0)
    }
}

impl Pairs {
    pub fn push_line(&mut self, line: &str) -> Result<(), String> {
        let space = |byte| byte == b' ';
        match line.bytes().position(space) {
            _ if line.starts_with("#version") => {}
            Some(at) if !line.bytes().skip(at + 1).any(space) => {
                self.0.push(&line[..at]);
                self.0.push(&line[at + 1..]);
            }
            _ => return Err(format!("the merge {line:?} is not two tokens and a space")),
        }
        Ok(())
    }

    /// `[left, right, merged]` ids. A merge drops `prefix` from its right token.
    pub fn resolve(&self, vocab: &Vocab, prefix: &str) -> Result<Vec<[u32; 3]>> {
        let mut names = Names::new(vocab);
        let mut merges = Vec::with_capacity(self.0.ends.len() / 2);
        let (mut tokens, mut merged) = (self.0.iter(), String::new());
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
                let id = names.id(token, likely);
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

/// `Vocab::id_of_spelled` for many tokens: it neither allocates nor searches for each.
pub struct Names<'a> {
    vocab: &'a Vocab,
    literals: Option<HashMap<&'a [u8], u32>>,
    bytes: Vec<u8>,
}

impl<'a> Names<'a> {
    pub fn new(vocab: &'a Vocab) -> Self {
        Self { vocab, literals: None, bytes: Vec::new() }
    }

    /// `likely` is an id to try first. The vocabulary must then hold no token twice.
    pub fn id(&mut self, token: &str, likely: Option<u32>) -> Option<u32> {
        let vocab = self.vocab;
        let find = |bytes: &[u8]| {
            let fits = |&id: &u32| {
                vocab.get(id) == Some(bytes) && vocab.kind(id) == Some(TokenKind::Normal)
            };
            likely.filter(fits).or_else(|| vocab.id(bytes))
        };
        self.bytes.clear();
        if !vocab.is_byte_level() {
            find(token.as_bytes())
        } else if byte_spelling::unspell(token, &mut self.bytes) {
            find(&self.bytes)
        } else {
            let literals = self.literals.get_or_insert_with(|| {
                let literals = self.vocab.iter().filter(|entry| entry.2 == TokenKind::Literal);
                literals.map(|(id, token, _)| (token, id)).collect()
            });
            literals.get(token.as_bytes()).copied()
        }
    }
}

/// Refuses a vocabulary that gives a token two ids.
pub fn check_distinct(vocab: &Vocab) -> Result<()> {
    vocab.repeated().map_or(Ok(()), |[first, second]| {
        let token = vocab.spelled(first).unwrap_or_default();
        Err(Error::format("vocabulary", format!("{token:?} has two ids, {first} and {second}")))
    })
}

/// The bytes that have no token of their own. `None` if the model has no tokens for bytes.
pub fn missing_bytes(vocab: &Vocab, byte_fallback: bool) -> Option<Vec<u8>> {
    let missing = |&byte: &u8| match byte_fallback {
        true => vocab.id(format!("<0x{byte:02X}>").as_bytes()).is_none(),
        false => vocab.id(&[byte]).is_none(),
    };
    (byte_fallback || vocab.is_byte_level()).then(|| (0..=255).filter(missing).collect())
}
