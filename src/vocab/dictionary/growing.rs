//! Following a text that grows at its end, without reading it again from its start.

use std::collections::VecDeque;

use super::longest::LongestMatch;
use super::{Dictionary, Strategy};
use crate::vocab::trie::lattice::Judge;
use crate::vocab::trie::{NONE, TrieState, Walk};

/// Up to this many bytes, reading a text again costs less than remembering it.
pub const SHORT: usize = 256;

/// What [`Dictionary::settle`] remembers of the text that it left unsettled. Positions are in
/// bytes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Scan {
    /// Where reading goes on.
    at: usize,
    /// For the strategies that score segmentations: the furthest end of a word that starts before
    /// `at`.
    reach: usize,
    /// For longest match by failure links: the node that the text up to `at` leads to.
    node: Option<TrieState>,
}

/// The best segmentations of a text's prefixes, as far as counting tokens needs them.
#[derive(Clone, Debug, Default)]
pub struct Tally {
    /// Every word that starts before this byte has been weighed.
    at: usize,
    /// The best path to `at`, and so far to each character boundary after it.
    paths: VecDeque<BestPath>,
}

/// A segmentation of a prefix.
#[derive(Clone, Copy, Debug)]
struct BestPath {
    score: i128,
    tokens: usize,
    /// Whether it ends in an UNK into which a further unknown character would fold.
    in_unk: bool,
}

impl Dictionary {
    /// The length of the longest prefix of `text` that ends on a token and whose tokens no further
    /// text can change, apart from a final UNK growing. `scan` then describes the text after it.
    pub fn settle(&self, text: &str, scan: &mut Scan) -> usize {
        if let Some(node) = scan.node {
            return self.settle_by_links(text, node, scan);
        }
        let unread = &text[scan.at..];
        // Nothing before the last place that no word crosses needs a closer look.
        let mut pairs = unread.char_indices().rev().zip(unread.chars().rev().skip(1));
        if let Some(((cut, _), _)) = pairs.find(|&((_, b), a)| !self.may_join(a, b)) {
            scan.at += cut;
            scan.reach = scan.at;
        }
        if self.options.strategy != Strategy::Longest {
            return self.settle_best(text, scan);
        }
        let settled = self.settled_longest(text, scan.at);
        let is_long = text.len() - settled > SHORT;
        *scan = Scan { node: is_long.then_some(TrieState::ROOT), ..Scan::default() };
        settled
    }

    /// Longest match inside a very long word.
    fn settle_by_links(&self, text: &str, node: TrieState, scan: &mut Scan) -> usize {
        let mut settled = 0;
        let node = self.links().resume(self.trie(), node, &text[scan.at..], true, |_, len| {
            settled += len;
        });
        *scan = Scan { at: text.len() - settled, reach: 0, node: Some(node) };
        if scan.at <= SHORT {
            *scan = Scan::default();
        }
        settled
    }

    /// The last place that no word crosses, whatever follows.
    fn settle_best(&self, text: &str, scan: &mut Scan) -> usize {
        let mut cut = 0;
        for c in text[scan.at..].chars() {
            if scan.reach == scan.at {
                cut = scan.at;
            }
            let found = LongestMatch::at(self.trie(), text, scan.at);
            if found.open {
                scan.at -= cut;
                scan.reach -= cut;
                return cut;
            }
            scan.reach = scan.reach.max(found.end);
            scan.at += c.len_utf8();
        }
        *scan = Scan::default();
        text.len()
    }

    /// The number of tokens of `text`, under a strategy that weighs segmentations. `tally` is new,
    /// or was last used for a prefix of `text`. `in_unk` says that an UNK came just before `text`.
    pub fn count_best(&self, text: &str, in_unk: bool, tally: &mut Tally) -> usize {
        if tally.paths.is_empty() {
            tally.paths.push_back(BestPath { score: 0, tokens: 0, in_unk });
        }
        while tally.at < text.len() && !LongestMatch::at(self.trie(), text, tally.at).open {
            self.weigh_next(text, tally);
        }
        // More text may add words at the places that are left.
        let mut ended = tally.clone();
        while ended.at < text.len() {
            self.weigh_next(text, &mut ended);
        }
        ended.paths[0].tokens
    }

    /// Offers each word that starts at `tally.at`, and moves on by one character.
    fn weigh_next(&self, text: &str, tally: &mut Tally) {
        let trie = self.trie();
        let mut judge = self.judge();
        let before = tally.paths.pop_front().expect("every place is reached");
        let mut chars = text[tally.at..].chars();
        let first = chars.next().expect("the text goes on");
        tally.at += first.len_utf8();
        let keys = std::iter::successors(Some(trie.first(trie.symbol(first))), |&key| {
            trie.step(key, trie.symbol(chars.next()?))
        });
        for (index, key) in keys.enumerate() {
            if index == tally.paths.len() {
                tally.paths.push_back(BestPath { score: i128::MIN, ..before });
            }
            let path = &mut tally.paths[index];
            if judge.offer(&mut path.score, before.score, key, index == 0) {
                path.in_unk = self.options.fold_unk && key.value == NONE;
                path.tokens = before.tokens + usize::from(!(path.in_unk && before.in_unk));
            }
        }
    }
}
