//! The trie.

use crate::Result;

pub struct Trie(std::collections::HashMap<String, u32>, usize);

impl Trie {
    /// Of equal keys, the last counts. An empty key never matches.
    pub fn new<'a>(entries: impl Iterator<Item = (&'a str, u32)>) -> Result<Self> {
        let map: std::collections::HashMap<_, _> =
            entries.map(|(k, v)| (k.to_owned(), v)).collect();
        let longest = map.keys().map(String::len).max().unwrap_or(0);
        Ok(Self(map, longest))
    }

    /// The length in bytes and the value of each key that starts `text`, shortest first.
    pub fn prefixes<'a>(&'a self, text: &'a str) -> impl Iterator<Item = (usize, u32)> + 'a {
        (1..=self.1).filter_map(|len| Some((len, *self.0.get(text.get(..len)?)?)))
    }
}
