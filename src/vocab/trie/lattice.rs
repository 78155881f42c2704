//! The dynamic program that finds the best way to cut a text into keys (Viterbi).

use std::hint::select_unpredictable;
use std::ops::Range;

use super::{TrieState, Walk};
use crate::base::memory::reserve;
use crate::{Error, Result};

/// Steps between two questions whether the search was interrupted.
const POLL_EVERY: usize = 1 << 16;

/// How paths are scored, and which of two wins.
pub trait Judge {
    type Score: Copy;
    /// The score of a place that no path has reached. Any path beats it.
    const UNREACHED: Self::Score;

    /// Compares a new path, which scored `before` and goes on with `key`, with the best so far that
    /// ends at the same place, which scored `held`. Updates `held`, and says whether the new path
    /// wins.
    ///
    /// Paths come in the order of their last key's start. A `key` without a value is an unknown
    /// character if it is `single`, that is one character long. Otherwise it is only a prefix of
    /// keys, and must not win.
    fn offer(
        &mut self,
        held: &mut Self::Score,
        before: Self::Score,
        key: TrieState,
        single: bool,
    ) -> bool;

    /// Called before paths leave `cells[0]`, with all the cells that have been reached from there
    /// on. It may shift their scores, to keep floating-point ones precise.
    #[inline(always)]
    fn rebase(_cells: &mut [Cell<Self::Score>]) {}
}

/// The place before a character, and the best path that ends there.
#[derive(Clone, Copy)]
pub struct Cell<S> {
    pub score: S,
    /// The value of the path's last key, or `NONE` for an unknown character.
    pub value: u32,
    /// That key's length in characters.
    len: u32,
    /// The character after this place, and where it starts in the text.
    symbol: u32,
    offset: u32,
}

impl<S> Cell<S> {
    #[inline(always)]
    fn offer(&mut self, judge: &mut impl Judge<Score = S>, before: S, key: TrieState, len: usize) {
        let leads = judge.offer(&mut self.score, before, key, len == 1);
        self.value = select_unpredictable(leads, key.value, self.value);
        self.len = select_unpredictable(leads, len as u32, self.len);
    }
}

/// The cells of a search. Keep it between searches to reuse its memory.
pub struct Lattice<S> {
    cells: Vec<Cell<S>>,
}

impl<S> Default for Lattice<S> {
    fn default() -> Self {
        Self { cells: Vec::new() }
    }
}

impl<S: Copy> Lattice<S> {
    /// Searches `text`, which is shorter than 4 GiB, and returns the score at its end.
    #[inline(always)]
    pub fn search<J: Judge<Score = S>>(
        &mut self,
        trie: impl Walk,
        text: &str,
        judge: &mut J,
        initial: S,
        interrupted: &dyn Fn() -> bool,
    ) -> Result<S> {
        let check = |step: usize| match step % POLL_EVERY == POLL_EVERY - 1 && interrupted() {
            true => Err(Error::Interrupted),
            false => Ok(()),
        };
        let cell = |offset: usize, symbol| Cell {
            score: J::UNREACHED,
            value: super::NONE,
            len: 1,
            symbol,
            offset: offset as u32,
        };
        self.cells.clear();
        if self.cells.capacity() <= text.len() {
            reserve(&mut self.cells, text.chars().count() + 1)?;
        }
        let mut previous = TrieState::DEAD;
        for (offset, c) in text.char_indices() {
            check(self.cells.len())?;
            let symbol = trie.symbol(c);
            trie.prefetch(previous, symbol);
            previous = trie.first(symbol);
            self.cells.push(cell(offset, symbol));
        }
        // Symbol 0 stops every walk at the end of the text.
        self.cells.push(cell(text.len(), 0));
        let cells = &mut self.cells[..];
        cells[0].score = initial;
        // The furthest cell that any path has reached.
        let mut reach = 0;
        for start in 0..cells.len() - 1 {
            check(start)?;
            J::rebase(&mut cells[start..=reach]);
            let before = cells[start].score;
            let mut key = trie.first(cells[start].symbol);
            let mut end = start + 1;
            cells[end].offer(judge, before, key, 1);
            while let Some(longer) = trie.step(key, cells[end].symbol)
                && end + 1 < cells.len()
            {
                key = longer;
                end += 1;
                cells[end].offer(judge, before, key, end - start);
            }
            reach = reach.max(end);
        }
        Ok(cells[cells.len() - 1].score)
    }

    /// After a search, the cell at the end of each character.
    pub fn cells(&self) -> &[Cell<S>] {
        &self.cells[1..]
    }

    /// The best path from its last key to its first: the bytes of each, and the cell at its end.
    #[inline(always)]
    pub fn backwards(&self) -> impl Iterator<Item = (Range<u32>, &Cell<S>)> {
        let mut end = self.cells.len() - 1;
        std::iter::from_fn(move || {
            let cell = &self.cells[end];
            end = end.checked_sub(cell.len as usize)?;
            Some((self.cells[end].offset..cell.offset, cell))
        })
    }
}
