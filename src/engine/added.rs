//! Added tokens: found before anything else, some in the raw text and some in the normalized.

use std::ops::Range;

use aho_corasick::automaton::StateID;
use foldhash::{HashMap, HashSet};
use regex_automata::MatchKind;
use regex_automata::util::prefilter::Prefilter;

use super::long_tokens::{LongTokens, SHORT};
use super::symbols::only_spellings;
use crate::base::lazy::{Lazy, Once};
use crate::base::unicode::CharSet;
use crate::pipeline::normalize::Normalizers;
use crate::spec::{AddedToken, ModelSpec, Spec};
use crate::text::edges::{Edges, Start};
use crate::text::origins::TrackedStr;
use crate::vocab::MAX_IDS;
use crate::vocab::trie::Trie;
use crate::{Error, Result};

/// Which special tokens a call lets the text spell.
#[derive(Clone, Debug, Default)]
pub enum Special {
    /// None: their spellings are ordinary text.
    #[default]
    Text,
    Parse,
    /// None, and a spelling is an error.
    Raise,
    /// Those with these ids, in rising order.
    Only(Vec<u32>),
    /// Those with these ids and names, in rising order. Two names may share an id.
    Named(Vec<(u32, String)>),
    /// None, nor the other added tokens with these ids, in rising order. For marked texts.
    Guarded(Vec<u32>),
    /// Any that lies within one of these ranges of characters, which are in order.
    Within(Vec<Range<u32>>),
}

impl Special {
    /// Whether the text may yield this special token wherever it stands.
    pub(super) fn allows(&self, id: u32) -> bool {
        match self {
            Self::Parse => true,
            Self::Only(ids) => ids.binary_search(&id).is_ok(),
            Self::Named(tokens) => tokens.binary_search_by_key(&id, |token| token.0).is_ok(),
            _ => false,
        }
    }

    pub(super) fn guards(&self, id: u32) -> bool {
        matches!(self, Self::Guarded(ids) if ids.binary_search(&id).is_ok())
    }

    fn matches(&self, token: &AddedToken, found: TrackedStr) -> bool {
        match (self, found.origins.first().zip(found.origins.last())) {
            _ if !token.special => !self.guards(token.id),
            (Self::Raise, _) => true,
            (Self::Within(ranges), Some((first, last))) => {
                let range = ranges.get(ranges.partition_point(|range| range.end <= first[0]));
                range.is_some_and(|range| range.start <= first[0] && last[1] <= range.end)
            }
            (Self::Named(tokens), _) => tokens
                .binary_search_by(|(id, name)| (*id, name).cmp(&(token.id, &token.content)))
                .is_ok(),
            _ => self.allows(token.id),
        }
    }
}

pub(super) struct Added {
    pub raw: Matcher,
    pub normalized: Matcher,
    /// Each token's place in the list, by id. Of two with one id, the first.
    pub by_id: HashMap<u32, usize>,
    pub by_content: Once<HashMap<String, usize>>,
    /// A bit for each id up to the highest control token's.
    controls: Vec<u64>,
    /// Those that the model may always yield, special or not, since text would be lost without them.
    pub needed: HashSet<u32>,
    /// How the text after an inline token starts.
    pub after_inline: Start,
}

impl Added {
    pub fn new(spec: &Spec, normalizers: &Normalizers) -> Result<Self> {
        let tokens = &spec.added;
        let mut needed = only_spellings(spec);
        needed.extend(spec.model.unk());
        // sentencepiece's running score goes on across an inline token, as within one piece.
        let sums = matches!(&spec.model, ModelSpec::Unigram(model) if model.sentencepiece);
        let after_inline = if sums { Start::InsidePiece } else { Start::NEW_PIECE };
        let (mut raw, mut normalized) = (Vec::new(), Vec::new());
        for token in tokens {
            let list = if token.normalized { &mut normalized } else { &mut raw };
            list.push((normalizers.spelling(token)?, token.clone()));
        }
        let specials = tokens.iter().filter(|token| token.special && !needed.contains(&token.id));
        let mut controls = Vec::new();
        for id in specials.map(|token| token.id as usize).filter(|&id| id < MAX_IDS as usize) {
            controls.resize(controls.len().max(id / 64 + 1), 0);
            controls[id / 64] |= 1 << (id % 64);
        }
        Ok(Self {
            raw: Matcher::new(raw, after_inline),
            normalized: Matcher::new(normalized, after_inline),
            by_id: tokens.iter().enumerate().rev().map(|(i, token)| (token.id, i)).collect(),
            by_content: Once::new(),
            controls,
            needed,
            after_inline,
        })
    }

    #[inline(always)]
    pub fn is_control(&self, id: u32) -> bool {
        self.controls.get(id as usize / 64).is_some_and(|bits| bits >> (id % 64) & 1 != 0)
    }
}

pub(super) struct Matcher {
    /// Each token with the spelling that it is matched by.
    tokens: Vec<(String, AddedToken)>,
    any_ordinary: bool,
    after_inline: Start,
    finder: Once<Option<Finder>>,
    neighbours: Once<Neighbours>,
}

struct Finder {
    /// Finds the first few bytes of any token. Those are few, so it can use vector instructions.
    heads: Prefilter,
    /// The bytes that tokens start with, if they are this few. A line that has none is soon passed.
    firsts: Option<[u8; 3]>,
    /// The tokens of at most [`SHORT`] bytes.
    trie: Trie,
    long: Option<LongTokens>,
}

/// The characters beside which a cut could disturb a match.
#[derive(Default)]
struct Neighbours {
    /// A bit for each character of each token, by its code modulo 4096.
    used: Vec<u64>,
    inside: HashSet<[char; 2]>,
    lasts: HashSet<char>,
    /// The first character, and the second if there is one.
    heads: HashSet<(char, Option<char>)>,
    firsts: HashSet<char>,
    strips_left: bool,
    strips_right: bool,
}

pub(super) enum Found<'a> {
    /// Text between tokens, not empty.
    Text(TrackedStr<'a>, Edges),
    Token(&'a AddedToken, TrackedStr<'a>),
}

impl Matcher {
    fn new(mut tokens: Vec<(String, AddedToken)>, after_inline: Start) -> Self {
        tokens.retain(|token| !token.0.is_empty());
        Self {
            any_ordinary: tokens.iter().any(|token| !token.1.special),
            tokens,
            after_inline,
            finder: Once::new(),
            neighbours: Once::new(),
        }
    }

    #[cold]
    fn build_finder(&self) -> Option<Finder> {
        let spellings = self.tokens.iter().map(|token| token.0.as_str());
        let mut heads: Vec<_> =
            spellings.clone().map(|s| &s.as_bytes()[..s.len().min(4)]).collect();
        heads.sort_unstable();
        heads.dedup_by(|later, earlier| later.starts_with(earlier));
        let mut firsts: Vec<_> = heads.iter().map(|head| head[0]).collect();
        firsts.dedup();
        let (short, long): (Vec<_>, Vec<_>) =
            spellings.zip(0..).partition(|(spelling, _)| spelling.len() <= SHORT);
        Some(Finder {
            firsts: (firsts.len() <= 3).then(|| [0, 1, 2].map(|nth| firsts[nth % firsts.len()])),
            heads: Prefilter::new(MatchKind::LeftmostFirst, &heads)?,
            trie: Trie::new(short.into_iter()).ok()?,
            long: if long.is_empty() { None } else { Some(LongTokens::new(&long)?) },
        })
    }

    /// Visits the tokens in `view`, leftmost and longest first, and the text between them.
    #[inline(always)]
    pub fn split<'a>(
        &'a self,
        view: TrackedStr<'a>,
        edges: Edges,
        special: &Special,
        mut visit: impl FnMut(Found<'a>) -> Result<()>,
    ) -> Result<()> {
        let idle = self.tokens.is_empty()
            || !self.any_ordinary && matches!(special, Special::Text | Special::Guarded(_));
        let mut search = Search::new(view, special);
        let mut start = edges.start;
        loop {
            let done = search.done;
            let found =
                if idle || !self.skip(&mut search) { None } else { self.next(&mut search)? };
            let end = found.as_ref().map_or(view.text.len(), |found| found.1.start);
            if done < end {
                let open_end = found.as_ref().map_or(edges.open_end, |found| found.0.inline);
                visit(Found::Text(view.slice(done..end), Edges { start, open_end }))?;
            }
            let Some((token, range)) = found else {
                return Ok(());
            };
            start = if token.inline { self.after_inline } else { Start::Segment };
            visit(Found::Token(token, view.slice(range)))?;
        }
    }

    /// The first token in `text`.
    pub fn first(&self, text: &str, special: &Special) -> Result<Option<&AddedToken>> {
        if self.tokens.is_empty() {
            return Ok(None);
        }
        Ok(self.next(&mut Search::new(TrackedStr::untracked(text), special))?.map(|found| found.0))
    }

    /// Moves on to where a token may start. False if none can.
    #[inline(always)]
    fn skip(&self, search: &mut Search) -> bool {
        let Some(Some(Finder { firsts: Some([a, b, c]), .. })) = self.finder.get() else {
            return true;
        };
        let rest = &search.view.text.as_bytes()[search.from..];
        let found = if rest.len() > 512 { Some(0) } else { memchr::memchr3(*a, *b, *c, rest) };
        found.map(|distance| search.from += distance).is_some()
    }

    fn next(&self, search: &mut Search) -> Result<Option<(&AddedToken, Range<usize>)>> {
        static WORD: Lazy<CharSet> = Lazy::new(|| CharSet::new(r"\w"));
        let finder = self.finder.get_or_init(|| self.build_finder()).as_ref();
        let finder =
            finder.ok_or_else(|| Error::limit("the list of added tokens", "what a trie holds"))?;
        let (view, text) = (search.view, search.view.text);
        while let Some(head) = finder.heads.find(text.as_bytes(), (search.from..text.len()).into())
        {
            let allowed = |(len, number): (usize, u32)| {
                let (token, range) =
                    (&self.tokens[number as usize].1, head.start..head.start + len);
                search.special.matches(token, view.slice(range.clone())).then_some((token, range))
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
        let near = self.neighbours.get_or_init(|| {
            let mut near = Neighbours { used: vec![0; 64], ..Neighbours::default() };
            for (spelling, token) in &self.tokens {
                let chars: Vec<_> = spelling.chars().collect();
                near.inside.extend(chars.windows(2).map(|pair| [pair[0], pair[1]]));
                chars.iter().for_each(|&c| near.used[c as usize / 64 % 64] |= 1 << (c as u32 % 64));
                near.lasts.extend(chars.last());
                near.firsts.insert(chars[0]);
                near.heads.insert((chars[0], chars.get(1).copied()));
                near.strips_left |= token.lstrip;
                near.strips_right |= token.rstrip;
            }
            near
        });
        let is_used = |c: char| near.used[c as usize / 64 % 64] >> (c as u32 % 64) & 1 != 0;
        if !(is_used(a) || is_used(b) || near.strips_left || near.strips_right) {
            return false;
        }
        let may_start = c.is_none() && near.firsts.contains(&b)
            || near.heads.contains(&(b, c))
            || near.heads.contains(&(b, None));
        // Where `c` is unknown, the spaces may go to a token, but the text before them stays whole.
        let may_be_taken = c.is_some_and(|c| c.is_whitespace() || near.firsts.contains(&c));
        near.inside.contains(&[a, b])
            || near.lasts.contains(&a)
            || may_start
            || a.is_whitespace() && (near.strips_left || near.strips_right)
            || b.is_whitespace() && near.strips_left && may_be_taken
    }
}

struct Search<'a> {
    view: TrackedStr<'a>,
    special: &'a Special,
    /// Where the next token may start.
    from: usize,
    /// The end of the last token, with the spaces that it took.
    done: usize,
    /// The end of the last run of spaces that was skipped, so that none is read twice.
    space_end: usize,
    /// For each byte, once a long token may start somewhere.
    long_states: Option<Vec<StateID>>,
}

impl<'a> Search<'a> {
    #[inline(always)]
    fn new(view: TrackedStr<'a>, special: &'a Special) -> Self {
        Self { view, special, from: 0, done: 0, space_end: 0, long_states: None }
    }
}
