//! A list of words sorted by id, for decoding and for listing a dictionary.

use std::ops::Range;

#[derive(Clone, Debug, Default)]
pub struct WordList {
    /// All the words, end to end.
    text: String,
    entries: Vec<ListedWord>,
    /// How many entries are in order.
    sorted: usize,
}

#[derive(Clone, Debug)]
struct ListedWord {
    id: i32,
    /// Where it is in `text`.
    range: Range<u32>,
}

impl WordList {
    pub fn push(&mut self, word: &str, id: u32) {
        let start = self.text.len() as u32;
        self.text.push_str(word);
        self.entries.push(ListedWord { id: id as i32, range: start..self.text.len() as u32 });
    }

    fn spell<'a>(text: &'a str, entry: &ListedWord) -> &'a str {
        &text[entry.range.start as usize..entry.range.end as usize]
    }

    /// Orders the words by id, then by spelling.
    pub fn sort(&mut self) {
        let spell = |entry: &_| Self::spell(&self.text, entry);
        // A new word usually has the highest id, and then there is nothing to do.
        if !self.entries[self.sorted.saturating_sub(1)..].is_sorted_by(|a, b| a.id < b.id) {
            self.entries.sort_by(|a, b| a.id.cmp(&b.id).then_with(|| spell(a).cmp(spell(b))));
        }
        self.sorted = self.entries.len();
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, u32)> + Clone {
        let entries = self.entries.iter();
        entries.map(|entry| (Self::spell(&self.text, entry), entry.id as u32))
    }

    /// The words with this id, in order. The list must be sorted.
    pub fn with_id(&self, id: u32) -> impl Iterator<Item = &str> {
        let id = id as i32;
        let entries = &self.entries;
        // Ids are usually consecutive, which saves the search.
        let guess = entries.first().map_or(0, |first| id.abs_diff(first.id)) as usize;
        let first = match entries.get(guess.wrapping_sub(1)..guess + 1) {
            Some([before, entry]) if before.id < id && entry.id == id => guess,
            _ => entries.partition_point(|entry| entry.id < id),
        };
        let same = entries[first..].iter().take_while(move |entry| entry.id == id);
        same.map(|entry| Self::spell(&self.text, entry))
    }
}
