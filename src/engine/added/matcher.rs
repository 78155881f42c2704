//! Finding added tokens in a text: leftmost first, and of those the longest that the call allows.

use std::ops::Range;

use aho_corasick::automaton::StateID;
use foldhash::HashSet;
use regex_automata::MatchKind;
use regex_automata::util::prefilter::Prefilter;

use super::long_tokens::{LongTokens, SHORT};
use crate::base::bit_set::FixedBitSet;
use crate::base::lazy::{Lazy, Once};
use crate::base::unicode::CharSet;
use crate::engine::Special;
use crate::engine::letters::LetterTable;
use crate::spec::AddedToken;
use crate::text::edges::{Edges, Start};
use crate::text::origins::TrackedStr;
use crate::vocab::trie::Trie;
use crate::{Error, Result};

/// How many bytes of each token the prefilter looks for.
const HEAD: usize = 4;
/// On more bytes than this, the prefilter is as quick as a search for the tokens' first bytes.
const SHORT_TEXT: usize = 512;

/// An added token, with the spelling that it is matched by.
pub struct SpelledToken {
    pub spelling: String,
    pub token: AddedToken,
}

/// Finds one list of added tokens: those matched in the raw text, or those in the normalized.
pub struct AddedMatcher {
    tokens: Vec<SpelledToken>,
    /// Some token is not special, so there is a search to make even if the call allows no special
    /// one.
    any_ordinary: bool,
    /// How the text after an inline token starts.
    after_inline: Start,
    /// Built on first use. `None` if the tokens are too many.
    finder: Once<Option<SearchTables>>,
    hazards: Once<CutHazards>,
    /// The tokens of one character that are matched wherever they stand, as ESM's amino acids are.
    letters: Option<LetterTable>,
}

/// The tables of the search.
struct SearchTables {
    /// Finds the first few bytes of any token. Those are few, so it can use vector instructions.
    heads: Prefilter,
    /// The bytes that tokens start with, if at most three. A short text with none is passed at
    /// once.
    firsts: Option<[u8; 3]>,
    /// The tokens of at most [`SHORT`] bytes.
    trie: Trie,
    /// The longer tokens.
    long: Option<LongTokens>,
}

/// What is needed to tell whether a cut could disturb a match.
struct CutHazards {
    /// Every character of every token, by its code modulo the size of the set.
    used: FixedBitSet<64>,
    /// The pairs of adjacent characters in tokens.
    inside: HashSet<[char; 2]>,
    /// The characters that tokens of several characters end with.
    long_lasts: HashSet<char>,
    /// The characters that tokens end with.
    lasts: HashSet<char>,
    /// Each token's first character, and its second if it has one.
    heads: HashSet<(char, Option<char>)>,
    /// The characters that tokens start with.
    firsts: HashSet<char>,
    /// Some token takes the spaces before it.
    strips_left: bool,
    /// Some token takes the spaces after it.
    strips_right: bool,
}

/// What a text is split into.
pub enum Found<'a> {
    /// Text between tokens, not empty.
    Text(TrackedStr<'a>, Edges),
    /// A token, and the text that it matched, with any spaces that it took.
    Token(&'a AddedToken, TrackedStr<'a>),
    /// A run of tokens of one character each.
    Letters(&'a LetterTable, &'a [u8]),
}

impl AddedMatcher {
    pub fn new(mut tokens: Vec<SpelledToken>, after_inline: Start) -> Self {
        tokens.retain(|entry| !entry.spelling.is_empty());
        Self {
            any_ordinary: tokens.iter().any(|entry| !entry.token.special),
            letters: letters(&tokens),
            tokens,
            after_inline,
            finder: Once::new(),
            hazards: Once::new(),
        }
    }

    #[cold]
    fn build_finder(&self) -> Option<SearchTables> {
        let spellings = self.tokens.iter().map(|entry| entry.spelling.as_str());
        let mut heads: Vec<_> =
            spellings.clone().map(|s| &s.as_bytes()[..s.len().min(HEAD)]).collect();
        heads.sort_unstable();
        heads.dedup_by(|later, earlier| later.starts_with(earlier));
        let mut firsts: Vec<_> = heads.iter().map(|head| head[0]).collect();
        firsts.dedup();
        let (short, long): (Vec<_>, Vec<_>) =
            spellings.zip(0..).partition(|(spelling, _)| spelling.len() <= SHORT);
        Some(SearchTables {
            firsts: (firsts.len() <= 3).then(|| [0, 1, 2].map(|nth| firsts[nth % firsts.len()])),
            heads: Prefilter::new(MatchKind::LeftmostFirst, &heads)?,
            trie: Trie::new(short.into_iter()).ok()?,
            long: if long.is_empty() { None } else { Some(LongTokens::new(&long)?) },
        })
    }

    /// Visits the tokens in `view`, leftmost and longest first, and the text between them. With
    /// `in_runs`, letters may come many at a time.
    #[inline(always)]
    pub fn split<'a>(
        &'a self,
        view: TrackedStr<'a>,
        edges: Edges,
        special: &Special,
        in_runs: bool,
        mut visit: impl FnMut(Found<'a>) -> Result<()>,
    ) -> Result<()> {
        let idle = self.tokens.is_empty()
            || !self.any_ordinary && matches!(special, Special::Text | Special::Guarded(_));
        let mut search = TokenSearch::new(view.text, special);
        let mut start = edges.start;
        loop {
            let done = search.done;
            let found =
                if idle || !self.skip(&mut search) { None } else { self.next(&mut search)? };
            let end = found.as_ref().map_or(view.text.len(), |(_, range)| range.start);
            if done < end {
                let open_end = found.as_ref().map_or(edges.open_end, |(token, _)| token.inline);
                visit(Found::Text(view.slice(done..end), Edges { start, open_end }))?;
            }
            let Some((token, range)) = found else {
                return Ok(());
            };
            start = if token.inline { self.after_inline } else { Start::Segment };
            visit(Found::Token(token, view.slice(range)))?;
            if let Some((table, run)) = self.letters_next(&mut search, in_runs) {
                start = Start::Segment;
                visit(Found::Letters(table, &view.text.as_bytes()[run]))?;
            }
        }
    }

    /// Takes the letters that follow the last token, if there are any and they are `wanted`.
    #[inline(always)]
    fn letters_next(
        &self,
        search: &mut TokenSearch,
        wanted: bool,
    ) -> Option<(&LetterTable, Range<usize>)> {
        // A token may yet start in spaces that the last one took.
        let table = self.letters.as_ref().filter(|_| wanted && search.from == search.done)?;
        let run =
            search.done..search.done + table.run(&search.text.as_bytes()[search.done..]).len();
        search.done = run.end;
        search.from = search.done;
        (!run.is_empty()).then_some((table, run))
    }

    /// Whether `a` and `b` are both letters, and each is matched as such when `b` follows `a`. A cut
    /// between them is safe in a call that guards no letter.
    pub fn parts_letters(&self, a: char, b: char) -> bool {
        self.letters.as_ref().is_some_and(|table| table.contains(a) && table.contains(b)) && {
            let hazards = self.hazards.get_or_init(|| CutHazards::new(&self.tokens));
            !hazards.inside.contains(&[a, b]) && !hazards.long_lasts.contains(&a)
        }
    }

    /// Whether a call keeps the text from yielding one of the letters.
    pub fn guards_a_letter(&self, special: &Special) -> bool {
        self.letters.as_ref().is_some_and(|table| table.ids().any(|id| special.guards(id)))
    }

    /// The first token in `text`.
    pub fn first(&self, text: &str, special: &Special) -> Result<Option<&AddedToken>> {
        if self.tokens.is_empty() {
            return Ok(None);
        }
        Ok(self.next(&mut TokenSearch::new(text, special))?.map(|(token, _)| token))
    }

    /// Moves on to where a token may start. False if none can.
    #[inline(always)]
    fn skip(&self, search: &mut TokenSearch) -> bool {
        let Some(Some(SearchTables { firsts: Some([a, b, c]), .. })) = self.finder.get() else {
            return true;
        };
        let rest = &search.text.as_bytes()[search.from..];
        let found =
            if rest.len() > SHORT_TEXT { Some(0) } else { memchr::memchr3(*a, *b, *c, rest) };
        found.map(|distance| search.from += distance).is_some()
    }

    /// The next token, and its range with any spaces that it takes.
    fn next(&self, search: &mut TokenSearch) -> Result<Option<(&AddedToken, Range<usize>)>> {
        static WORD: Lazy<CharSet> = Lazy::new(|| CharSet::new(r"\w"));
        let finder = self.finder.get_or_init(|| self.build_finder()).as_ref();
        let finder =
            finder.ok_or_else(|| Error::limit("the list of added tokens", "what a trie holds"))?;
        let text = search.text;
        while let Some(head) = finder.heads.find(text.as_bytes(), (search.from..text.len()).into())
        {
            let allowed = |(len, number): (usize, u32)| {
                let token = &self.tokens[number as usize].token;
                search.special.finds(token).then_some((token, head.start..head.start + len))
            };
            let long = finder.long.as_ref().and_then(|long| {
                let states = search.long_states.get_or_insert_with(|| long.scan(text));
                long.starting(states[head.start]).find_map(allowed)
            });
            let short = || finder.trie.prefixes(&text[head.start..]).filter_map(allowed).last();
            let Some((token, Range { mut start, mut end })) = long.or_else(short) else {
                search.from = head.start + 1;
                continue;
            };
            search.from = end;
            let is_word = |c| WORD.contains(c);
            if token.single_word
                && (text[..start].ends_with(is_word) || text[end..].starts_with(is_word))
            {
                continue;
            }
            if token.special && matches!(search.special, Special::Raise) {
                return Err(Error::SpecialToken(token.content.clone()));
            }
            if token.lstrip {
                start = search.done
                    + text.get(search.done..start).map_or(0, |before| before.trim_end().len());
            }
            if token.rstrip {
                let from = end.max(search.space_end);
                end = text.len() - text[from..].trim_start().len();
                search.space_end = end;
            }
            if start < end {
                search.done = end;
                return Ok(Some((token, start..end)));
            }
        }
        Ok(None)
    }

    /// Whether a cut between `a` and `b` could be inside a match or beside one, or in the spaces
    /// that one takes. `c` follows `b`, where that is known.
    pub fn disturbed_by_cut(&self, a: char, b: char, c: Option<char>) -> bool {
        let hazards = self.hazards.get_or_init(|| CutHazards::new(&self.tokens));
        let is_used = |c: char| hazards.used.contains(c as usize);
        if !(is_used(a) || is_used(b) || hazards.strips_left || hazards.strips_right) {
            return false;
        }
        let may_start = c.is_none() && hazards.firsts.contains(&b)
            || hazards.heads.contains(&(b, c))
            || hazards.heads.contains(&(b, None));
        // Where `c` is unknown, the spaces may go to a token, but the text before them stays whole.
        let may_be_taken = c.is_some_and(|c| c.is_whitespace() || hazards.firsts.contains(&c));
        hazards.inside.contains(&[a, b])
            || hazards.lasts.contains(&a)
            || may_start
            || a.is_whitespace() && (hazards.strips_left || hazards.strips_right)
            || b.is_whitespace() && hazards.strips_left && may_be_taken
    }
}

/// The tokens of one ASCII character that have no options, and that no other token starts with.
fn letters(tokens: &[SpelledToken]) -> Option<LetterTable> {
    let mut starting_with = [0_usize; 256];
    for entry in tokens {
        starting_with[entry.spelling.as_bytes()[0] as usize] += 1;
    }
    LetterTable::new(tokens.iter().filter_map(|SpelledToken { spelling, token }| {
        let &[byte] = spelling.as_bytes() else {
            return None;
        };
        let has_options =
            token.special || token.inline || token.single_word || token.lstrip || token.rstrip;
        // Another token may take white space.
        let is_letter =
            !has_options && byte.is_ascii_graphic() && starting_with[byte as usize] == 1;
        is_letter.then_some((byte, token.id))
    }))
}

impl CutHazards {
    fn new(tokens: &[SpelledToken]) -> Self {
        let mut hazards = Self {
            used: FixedBitSet::empty(),
            inside: HashSet::default(),
            long_lasts: HashSet::default(),
            lasts: HashSet::default(),
            heads: HashSet::default(),
            firsts: HashSet::default(),
            strips_left: false,
            strips_right: false,
        };
        for SpelledToken { spelling, token } in tokens {
            let chars: Vec<_> = spelling.chars().collect();
            hazards.inside.extend(chars.windows(2).map(|pair| [pair[0], pair[1]]));
            chars.iter().for_each(|&c| hazards.used.insert(c as usize));
            hazards.long_lasts.extend(chars[1..].last());
            hazards.lasts.extend(chars.last());
            hazards.firsts.insert(chars[0]);
            hazards.heads.insert((chars[0], chars.get(1).copied()));
            hazards.strips_left |= token.lstrip;
            hazards.strips_right |= token.rstrip;
        }
        hazards
    }
}

/// Where a search through one text stands.
struct TokenSearch<'a> {
    text: &'a str,
    special: &'a Special,
    /// Where the next token may start.
    from: usize,
    /// The end of the last token, with the spaces that it took.
    done: usize,
    /// The end of the last run of spaces that was skipped, so that none is read twice.
    space_end: usize,
    /// The state of [`LongTokens`] at each byte, computed when a token first may start somewhere.
    long_states: Option<Vec<StateID>>,
}

impl<'a> TokenSearch<'a> {
    #[inline(always)]
    fn new(text: &'a str, special: &'a Special) -> Self {
        Self { text, special, from: 0, done: 0, space_end: 0, long_states: None }
    }
}
