//! Puts characters in classes: those of one class are in the same leaves of a chain's patterns.
//!
//! Most leaves are lists of ranges. The others are *tests*: functions, and classes that only
//! Oniguruma can be trusted to read. Running those on all of Unicode would slow loading, so there
//! is a class for each combination of answers, and a character is tested when it is first met.

use fancy_regex::Expr;
use regex_syntax::hir::{Class, ClassUnicode, ClassUnicodeRange, HirKind};

use super::syntax::{Leaf, Tree};
use super::{Numbering, Obstacle};
use crate::base::unicode::{CharMemo, CharSet};
use crate::text::regex::shape::DISPUTED;
use crate::text::regex::{has_word_class, is_shared_syntax};

/// A symbol of the tables is a byte, and there may be two symbols for each class.
const MAX_CLASSES: usize = 126;
const MAX_LEAVES: usize = 256;
const MAX_TESTS: usize = 5;

const TOO_MANY: Obstacle = "too many classes of characters";

/// The symbols that stand for no class: a byte inside a character, and the end of the text.
pub const INSIDE: u8 = 0;
pub const END: u8 = 1;
/// The symbol of class 0.
pub const FIRST_CLASS: u8 = 2;

type Test = Box<dyn Fn(char) -> bool + Send + Sync>;

/// How to tell whether a character is in a leaf.
enum Members {
    Ranges(CharSet),
    Tested(Test),
}

pub struct Alphabet {
    leaves: Vec<Leaf>,
    /// For each class, whether each leaf holds it.
    classes: Vec<Vec<bool>>,
    /// The symbol of each ASCII character, and [`INSIDE`] for any other byte.
    pub of_byte: [u8; 256],
    /// Beyond ASCII, the stretches in which no range starts or ends: the first code point of each,
    /// and its row in `symbols`.
    stretches: Vec<(u32, usize)>,
    /// In each row, a symbol for each combination of the tests' answers.
    symbols: Vec<u8>,
    tests: Vec<Test>,
    memo: CharMemo,
}

impl Alphabet {
    pub fn new<'a>(trees: impl Iterator<Item = &'a Tree>) -> Result<Self, Obstacle> {
        let mut leaves: Vec<Leaf> = Vec::new();
        for tree in trees {
            tree.each_leaf(&mut |leaf| {
                if leaves.len() <= MAX_LEAVES && !leaves.contains(leaf) {
                    leaves.push(leaf.clone());
                }
            });
        }
        if leaves.len() > MAX_LEAVES {
            return Err(TOO_MANY);
        }
        let members: Option<Vec<_>> = leaves.iter().map(Members::of).collect();
        let members = members.ok_or("a class of characters that only its engine can read")?;
        let tests = members.iter().filter(|members| matches!(members, Members::Tested(_))).count();
        if tests > MAX_TESTS {
            return Err(TOO_MANY);
        }

        let mut classes = Numbering::new();
        let mut symbol_of = |held: Vec<bool>| match classes.number(&held) {
            class @ ..MAX_CLASSES => Ok(FIRST_CLASS + class as u8),
            _ => Err(TOO_MANY),
        };
        let mut of_byte = [INSIDE; 256];
        for (c, symbol) in ('\0'..).zip(&mut of_byte[..128]) {
            *symbol = symbol_of(members.iter().map(|members| members.contains(c)).collect())?;
        }
        let (stretches, rows) = stretches(&members);
        let mut symbols = Vec::new();
        for row in rows {
            for answers in 0..1 << tests {
                let mut answers = (0..tests).map(|test| answers >> test & 1 != 0);
                let held = members.iter().zip(&row).map(|(members, &in_range)| match members {
                    Members::Ranges(_) => in_range,
                    Members::Tested(_) => answers.next() == Some(true),
                });
                symbols.push(symbol_of(held.collect())?);
            }
        }
        let tests = members.into_iter().filter_map(|members| match members {
            Members::Ranges(_) => None,
            Members::Tested(test) => Some(test),
        });
        Ok(Self {
            leaves,
            classes: classes.values,
            of_byte,
            stretches,
            symbols,
            tests: tests.collect(),
            memo: CharMemo::default(),
        })
    }

    /// The number of classes.
    pub fn len(&self) -> usize {
        self.classes.len()
    }

    /// Whether `leaf`, which is in one of the patterns, holds each class.
    pub fn classes_in(&self, leaf: &Leaf) -> Vec<bool> {
        let index = self.leaves.iter().position(|known| known == leaf).expect("a known leaf");
        self.classes.iter().map(|held| held[index]).collect()
    }

    pub fn class_of(&self, c: char) -> usize {
        let symbol =
            if c.is_ascii() { self.of_byte[c as usize] } else { self.wide_symbol(c.into()) };
        usize::from(symbol - FIRST_CLASS)
    }

    /// The symbol of a code point beyond ASCII.
    #[inline(always)]
    pub fn wide_symbol(&self, code: u32) -> u8 {
        self.memo.get(code, |c| {
            let stretch = self.stretches.partition_point(|&(first, _)| first <= c.into()) - 1;
            let answers = self.tests.iter().rev().fold(0, |all, test| all << 1 | test(c) as usize);
            self.symbols[self.stretches[stretch].1 << self.tests.len() | answers]
        })
    }
}

/// [`Alphabet::stretches`], and for each row, which leaves' ranges hold it.
fn stretches(members: &[Members]) -> (Vec<(u32, usize)>, Vec<Vec<bool>>) {
    const FIRST_WIDE: u32 = 128;
    // Where each leaf's ranges start and end. What happens in ASCII counts as at its end.
    let mut changes = Vec::new();
    for (leaf, members) in members.iter().enumerate() {
        if let Members::Ranges(set) = members {
            let edges = set.0.iter().flat_map(|r| [r.start() as u32, r.end() as u32 + 1]);
            changes.extend(edges.map(|code| (code.max(FIRST_WIDE), leaf)));
        }
    }
    changes.sort_by_key(|&(code, _)| code);
    let mut changes = changes.into_iter().peekable();
    let mut held = vec![false; members.len()];
    let mut rows = Numbering::new();
    let mut stretches = Vec::new();
    let mut first = FIRST_WIDE;
    while first <= char::MAX as u32 {
        while let Some((_, leaf)) = changes.next_if(|&(code, _)| code == first) {
            held[leaf] ^= true;
        }
        stretches.push((first, rows.number(&held)));
        first = changes.peek().map_or(u32::MAX, |&(code, _)| code);
    }
    (stretches, rows.values)
}

impl Members {
    fn of(leaf: &Leaf) -> Option<Self> {
        match *leaf {
            Leaf::Any => Some(Self::between('\0', char::MAX)),
            Leaf::Exactly(c) => Some(Self::between(c, c)),
            Leaf::Test(test) => Some(Self::Tested(Box::new(test.holds))),
            Leaf::Regex { ref source, oniguruma: false } => Self::parsed(source),
            Leaf::Regex { ref source, oniguruma: true } => {
                // Of the leaves that the parser lets ignore case, the dialects fold all alike but
                // for negated classes.
                let caseless = source.strip_prefix("(?i:").and_then(|rest| rest.strip_suffix(')'));
                let is_shared = is_shared_syntax(caseless.unwrap_or(source))
                    && !caseless.is_some_and(|leaf| leaf.starts_with("[^"));
                match is_shared.then(|| Self::parsed(source)).flatten() {
                    Some(Self::Ranges(set)) if has_word_class(source) => {
                        Some(Self::settle_disputes(set, &Self::asked(source)?))
                    }
                    parsed => parsed.or_else(|| Self::asked(source)),
                }
            }
        }
    }

    fn between(first: char, last: char) -> Self {
        Self::Ranges(CharSet(vec![ClassUnicodeRange::new(first, last)]))
    }

    /// `set`, but as `judge` has it for the few characters that `\w` holds in one dialect only.
    fn settle_disputes(set: CharSet, judge: &Self) -> Self {
        let wrong = DISPUTED.into_iter().filter(|&c| set.contains(c) != judge.contains(c));
        let mut settled = ClassUnicode::new(wrong.map(|c| ClassUnicodeRange::new(c, c)));
        settled.symmetric_difference(&ClassUnicode::new(set.0));
        Self::Ranges(CharSet(settled.ranges().into()))
    }

    /// As fancy-regex reads `source`.
    fn parsed(source: &str) -> Option<Self> {
        let expr = Expr::parse_tree(source).ok()?.expr;
        if !matches!(expr, Expr::Any { .. } | Expr::Literal { .. } | Expr::Delegate { .. }) {
            return None;
        }
        let mut plain = String::new();
        expr.to_str(&mut plain, 0);
        match regex_syntax::parse(&plain).ok()?.into_kind() {
            HirKind::Class(Class::Unicode(set)) => Some(Self::Ranges(CharSet(set.ranges().into()))),
            HirKind::Literal(text) => {
                let c = str::from_utf8(&text.0).ok()?.parse().ok()?;
                Some(Self::between(c, c))
            }
            _ => None,
        }
    }

    /// As Oniguruma answers for each character.
    #[cfg(feature = "oniguruma")]
    fn asked(source: &str) -> Option<Self> {
        use crate::text::regex::oniguruma;
        let regex = oniguruma::compile(source).ok()?;
        Some(Self::Tested(Box::new(move |c| oniguruma::matches_char(&regex, c))))
    }

    #[cfg(not(feature = "oniguruma"))]
    fn asked(_source: &str) -> Option<Self> {
        None
    }

    fn contains(&self, c: char) -> bool {
        match self {
            Self::Ranges(set) => set.contains(c),
            Self::Tested(test) => test(c),
        }
    }
}
