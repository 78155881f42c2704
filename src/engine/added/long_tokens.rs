//! Finding very long added tokens in linear time.
//!
//! A trie reads up to a token's length at every place where the token nearly matches. An
//! Aho-Corasick automaton of the reversed tokens instead reads the text once, backwards, and its
//! state at each place lists the tokens that start there.

use aho_corasick::Anchored;
use aho_corasick::automaton::{Automaton, StateID};
use aho_corasick::nfa::contiguous::NFA;

/// The most bytes in a token that is left to the trie.
pub const SHORT: usize = 128;

/// The most bytes in all longer tokens together. The automaton needs about 50 bytes of memory for
/// each.
const MAX_TOTAL: usize = 16 << 20;

/// A search for the tokens of more than [`SHORT`] bytes.
pub struct LongTokens {
    automaton: NFA,
    /// By pattern, the caller's number for the token.
    numbers: Vec<u32>,
}

impl LongTokens {
    /// Takes each token's spelling and number. `None` if they are more than an automaton holds.
    /// Of equal tokens, the last is found first.
    pub fn new(tokens: &[(&str, u32)]) -> Option<Self> {
        if tokens.iter().map(|(token, _)| token.len()).sum::<usize>() > MAX_TOTAL {
            return None;
        }
        let reversed = tokens.iter().rev().map(|(token, _)| Vec::from_iter(token.bytes().rev()));
        let automaton = NFA::builder().prefilter(false).build(reversed).ok()?;
        Some(Self { automaton, numbers: tokens.iter().rev().map(|&(_, number)| number).collect() })
    }

    /// The state at each byte of `text`.
    pub fn scan(&self, text: &str) -> Vec<StateID> {
        let mut state =
            self.automaton.start_state(Anchored::No).expect("an NFA supports unanchored searches");
        let mut states = vec![state; text.len()];
        for (slot, byte) in states.iter_mut().zip(text.bytes()).rev() {
            state = self.automaton.next_state(Anchored::No, state, byte);
            *slot = state;
        }
        states
    }

    /// The length and number of each token that starts at a place with this state, longest first.
    pub fn starting(&self, state: StateID) -> impl Iterator<Item = (usize, u32)> {
        let automaton = &self.automaton;
        let count = if automaton.is_match(state) { automaton.match_len(state) } else { 0 };
        let patterns = (0..count).map(move |nth| automaton.match_pattern(state, nth));
        patterns.map(|pattern| (automaton.pattern_len(pattern), self.numbers[pattern.as_usize()]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_place_lists_the_tokens_that_start_there_longest_first() {
        let tokens = LongTokens::new(&[("ab", 7), ("abab", 8), ("ba", 9)]).unwrap();
        let states = tokens.scan("ababx");
        let found: Vec<Vec<_>> =
            states.iter().map(|&state| tokens.starting(state).collect()).collect();
        assert_eq!(found, [vec![(4, 8), (2, 7)], vec![(2, 9)], vec![(2, 7)], vec![], vec![]]);
    }
}
