//! Matching without backtracking, tuned for many short matches in a row.

use std::ops::Range;

use regex_automata::hybrid::dfa::{Cache, DFA};
use regex_automata::nfa::thompson::{self, WhichCaptures};
use regex_automata::util::{pool::Pool, start};
use regex_automata::{Anchored, Input, meta};

use crate::Result;
use crate::base::lazy::Once;

/// The most memory that a compiled regex may take.
const MAX_SIZE: usize = 10 << 20;

/// After a match, this many places are tried one by one before a real search is made. Trying every
/// place in turn could take quadratic time.
const NEARBY: usize = 24;

/// A lazy DFA for patterns that match no empty string. The second pattern, if any, is `\s+`. It
/// stands for `\s+(?!\S)|\s+`, whose look-ahead no DFA has.
pub struct Automaton {
    patterns: Vec<String>,
    dfa: DFA,
    caches: Pool<Option<Cache>>,
    /// An unanchored search, for a match that is far away.
    seeker: Once<meta::Regex>,
}

impl Automaton {
    /// `None` if the patterns do not compile within [`MAX_SIZE`].
    pub fn new(patterns: &[String]) -> Option<Self> {
        let nfa = thompson::Config::new().nfa_size_limit(Some(MAX_SIZE));
        let nfa = nfa.which_captures(WhichCaptures::None);
        Some(Self {
            patterns: patterns.to_vec(),
            dfa: DFA::builder().thompson(nfa).build_many(patterns).ok()?,
            caches: Pool::new(|| None),
            seeker: Once::new(),
        })
    }

    /// Reports each match, from left to right.
    #[inline]
    pub fn each(
        &self,
        text: &str,
        mut found: impl FnMut(Range<usize>) -> Result<()>,
    ) -> Result<()> {
        let mut cache = self.caches.get();
        let cache = cache.get_or_insert_with(|| self.dfa.create_cache());
        let mut start = 0;
        let mut misses = 0;
        while start < text.len() {
            if let Some(len) = self.match_len(cache, &text.as_bytes()[start..]) {
                let end = self.leave_last_space(cache, text, start..start + len);
                found(start..end)?;
                start = end;
                misses = 0;
            } else if misses < NEARBY {
                start += 1;
                misses += 1;
            } else {
                start = self.seek(text, start + 1).unwrap_or(text.len());
            }
        }
        Ok(())
    }

    /// The length of the match at the start of `bytes`.
    #[inline(always)]
    fn match_len(&self, cache: &mut Cache, bytes: &[u8]) -> Option<usize> {
        // These calls fail only in a DFA that is configured to give up.
        let anchored = start::Config::new().anchored(Anchored::Yes);
        let mut state = self.dfa.start_state(cache, &anchored).ok()?;
        let mut len = 0;
        'bytes: {
            for (at, &byte) in bytes.iter().enumerate() {
                state = self.dfa.next_state(cache, state, byte).ok()?;
                // The DFA reports a match one byte after its end.
                len = std::hint::select_unpredictable(state.is_match(), at, len);
                if state.is_dead() {
                    break 'bytes;
                }
            }
            if self.dfa.next_eoi_state(cache, state).ok()?.is_match() {
                len = bytes.len();
            }
        }
        (len > 0).then_some(len)
    }

    /// The end of a match once the look-ahead is applied: a run of whitespace that more text
    /// follows gives up its last character.
    #[inline(always)]
    fn leave_last_space(&self, cache: &mut Cache, text: &str, found: Range<usize>) -> usize {
        let matched = &text[found.clone()];
        if let Some(rest @ 1..) = matched.strip_suffix(char::is_whitespace).map(str::len)
            && self.patterns.len() == 2
            && found.end < text.len()
            && let input = Input::new(&text[found.start..]).anchored(Anchored::Yes)
            && let Ok(Some(again)) = self.dfa.try_search_fwd(cache, &input)
            && again.pattern().as_usize() == 1
        {
            return found.start + rest;
        }
        found.end
    }

    /// The start of the first match at or after `from`.
    fn seek(&self, text: &str, from: usize) -> Option<usize> {
        let seeker = self.seeker.get_or_init(|| {
            let config = meta::Config::new().nfa_size_limit(None);
            let built = meta::Builder::new().configure(config).build_many(&self.patterns);
            built.expect("the same patterns compiled within a limit")
        });
        Some(seeker.search(&Input::new(text).range(from..))?.start())
    }
}
