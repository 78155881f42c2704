//! Words by id.

use std::ops::Range;

#[derive(Clone, Debug, Default)]
pub struct Words {
    text: String,
    entries: Vec<(i32, Range<u32>)>,
    /// How many entries are in order.
    sorted: usize,
}

impl Words {
    pub fn push(&mut self, word: &str, id: u32) {
        let start = self.text.len() as u32;
        self.text.push_str(word);
        self.entries.push((id as i32, start..self.text.len() as u32));
    }

    fn spell<'a>(text: &'a str, entry: &(i32, Range<u32>)) -> &'a str {
        &text[entry.1.start as usize..entry.1.end as usize]
    }

    /// Orders the words by id, then by spelling.
    pub fn sort(&mut self) {
        let spell = |entry: &_| Self::spell(&self.text, entry);
        // A new word usually has the highest id, and then there is nothing to do.
        if !self.entries[self.sorted.saturating_sub(1)..].is_sorted_by(|a, b| a.0 < b.0) {
            (self.entries).sort_by(|a, b| a.0.cmp(&b.0).then_with(|| spell(a).cmp(spell(b))));
        }
        self.sorted = self.entries.len();
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, u32)> + Clone {
        let entries = self.entries.iter();
        entries.map(|entry| (Self::spell(&self.text, entry), entry.0 as u32))
    }

    /// Needs `sort`.
    pub fn with_id(&self, id: u32) -> impl Iterator<Item = &str> {
        let (id, entries) = (id as i32, &self.entries);
        // Ids are usually consecutive, which saves the search.
        let guess = entries.first().map_or(0, |first| id.abs_diff(first.0)) as usize;
        let first = match entries.get(guess.wrapping_sub(1)..guess + 1) {
            Some([before, entry]) if before.0 < id && entry.0 == id => guess,
            _ => entries.partition_point(|entry| entry.0 < id),
        };
        let same = entries[first..].iter().take_while(move |e| e.0 == id);
        same.map(|entry| Self::spell(&self.text, entry))
    }
}
