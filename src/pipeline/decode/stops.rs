//! Finding stop strings in text that arrives in parts, in time linear in both.

use std::collections::VecDeque;
use std::sync::Arc;

use aho_corasick::Anchored;
use aho_corasick::automaton::{Automaton, StateID};
use aho_corasick::nfa::noncontiguous::NFA;

use crate::{Error, Result};

/// A search for the first stop string to be completed. Positions count the bytes of the text.
#[derive(Clone)]
pub struct Stops {
    strings: Arc<Strings>,
    /// Reads the text alone.
    plain: Cursor,
    /// Reads the text with the spellings of tokens that it does not show, once one has come.
    spelled: Option<Cursor>,
    len: usize,
}

struct Strings {
    all: Vec<String>,
    automaton: NFA,
    /// By state: the length of the start of a stop string that it stands for.
    depths: Vec<u32>,
}

#[derive(Clone)]
struct Cursor {
    state: StateID,
    /// The position of each byte that may be part of a stop string.
    positions: VecDeque<usize>,
}

impl Stops {
    pub fn new(mut all: Vec<String>) -> Result<Self> {
        if all.iter().any(String::is_empty) {
            return Err(Error::Invalid("a stop string is empty".into()));
        }
        all.sort_unstable();
        all.dedup();
        let automaton = NFA::builder().prefilter(false).dense_depth(1).build(&all);
        let automaton = automaton.map_err(|error| Error::Invalid(format!("stop: {error}")))?;
        let start = automaton.start_state(Anchored::No).expect("an NFA has both start states");
        let mut depths = vec![0; start.as_usize() + 1];
        for string in &all {
            let mut state = start;
            for (byte, depth) in string.bytes().zip(1..) {
                state = automaton.next_state(Anchored::No, state, byte);
                depths.resize(depths.len().max(state.as_usize() + 1), 0);
                depths[state.as_usize()] = depth;
            }
        }
        Ok(Self {
            strings: Arc::new(Strings { all, automaton, depths }),
            plain: Cursor { state: start, positions: VecDeque::new() },
            spelled: None,
            len: 0,
        })
    }

    /// Whether `spelling` is a stop string or part of one.
    pub fn mention(&self, spelling: &str) -> bool {
        self.strings.all.iter().any(|string| string.contains(spelling))
    }

    /// Reads more text. If it completes a stop string, returns how many of the text's last bytes
    /// to drop, from the start of that string on.
    pub fn read(&mut self, text: &str) -> Option<usize> {
        let first = self.len;
        self.len += text.len();
        for (byte, position) in text.bytes().zip(first..) {
            let cursors = [Some(&mut self.plain), self.spelled.as_mut()].into_iter().flatten();
            let starts = cursors.filter_map(|cursor| {
                cursor.step(&self.strings, byte, position);
                cursor.completed(&self.strings, 1)
            });
            if let Some(start) = starts.min() {
                return Some(self.len - start);
            }
        }
        None
    }

    /// As `read`, for a token that the text does not show. Only a string that holds all of its
    /// spelling can match it.
    pub fn read_token(&mut self, spelling: &str) -> Option<usize> {
        let cursor = self.spelled.get_or_insert_with(|| self.plain.clone());
        for byte in spelling.bytes() {
            cursor.step(&self.strings, byte, self.len);
        }
        Some(self.len - cursor.completed(&self.strings, spelling.len())?)
    }

    /// How many of the text's last bytes may be the start of a stop string.
    pub fn begun(&self) -> usize {
        let cursors = [Some(&self.plain), self.spelled.as_ref()].into_iter().flatten();
        let start = cursors.filter_map(|cursor| cursor.positions.front()).min();
        start.map_or(0, |start| self.len - start)
    }

    /// Starts on a new text.
    pub fn reset(&mut self) {
        let start = self.strings.automaton.start_state(Anchored::No);
        self.plain.state = start.expect("an NFA has both start states");
        self.plain.positions.clear();
        self.spelled = None;
    }
}

impl Cursor {
    fn step(&mut self, strings: &Strings, byte: u8, position: usize) {
        self.state = strings.automaton.next_state(Anchored::No, self.state, byte);
        let depth = strings.depths[self.state.as_usize()] as usize;
        self.positions.push_back(position);
        self.positions.drain(..self.positions.len() - depth);
    }

    /// The start of the longest stop string that ends here, if it has at least `shortest` bytes.
    fn completed(&self, strings: &Strings, shortest: usize) -> Option<usize> {
        let automaton = &strings.automaton;
        if !automaton.is_match(self.state) {
            return None;
        }
        let lengths = (0..automaton.match_len(self.state))
            .map(|index| automaton.pattern_len(automaton.match_pattern(self.state, index)));
        let longest = lengths.max().filter(|&len| len >= shortest)?;
        Some(self.positions[self.positions.len() - longest])
    }
}
