//! A regex as a tree whose leaves each match one character.
//!
//! Only the structure is read here. A leaf keeps its text, and `alphabet` asks the regex's own
//! engine what that means wherever the dialects could differ. Structure that an engine might read
//! or rewrite in its own way is refused.

use super::Obstacle;
use crate::text::regex::CharTest;

/// The most groups inside one another.
const MAX_DEPTH: usize = 32;

const UNREAD: Obstacle = "a back-reference, a flag or other rare syntax";
const LAZY_BETWEEN: Obstacle = "a lazy repeat between two greedy ones";

/// A set of characters.
#[derive(Clone, Debug)]
pub enum Leaf {
    Any,
    Exactly(char),
    /// A regex that matches one character.
    Regex {
        source: String,
        oniguruma: bool,
    },
    Test(CharTest),
}

impl PartialEq for Leaf {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Any, Self::Any) => true,
            (Self::Exactly(a), Self::Exactly(b)) => a == b,
            (Self::Test(a), Self::Test(b)) => a.name == b.name,
            (Self::Regex { source, oniguruma }, Self::Regex { source: text, oniguruma: same }) => {
                source == text && oniguruma == same
            }
            _ => false,
        }
    }
}

/// A pattern. Where it can match in several ways, the first wins, as in a backtracking engine.
#[derive(Clone, Debug)]
pub enum Tree {
    Char(Leaf),
    Sequence(Vec<Tree>),
    Choice(Vec<Tree>),
    /// `child` never matches the empty string.
    Repeat {
        child: Box<Tree>,
        min: usize,
        max: Option<usize>,
        greedy: bool,
    },
    Atomic(Box<Tree>),
    Ahead {
        child: Box<Tree>,
        wanted: bool,
    },
    /// Tests the one character before this place.
    Behind {
        leaf: Leaf,
        wanted: bool,
    },
}

impl Tree {
    /// Reads a regex that its engine has accepted.
    pub fn of_regex(source: &str, oniguruma: bool) -> Result<Self, Obstacle> {
        let after_flag = source.strip_prefix("(?i)");
        let mut parser = Parser {
            rest: after_flag.unwrap_or(source),
            oniguruma,
            caseless: after_flag.is_some(),
            last_letter: None,
        };
        let tree = parser.choice(0)?;
        parser.rest.is_empty().then_some(tree).ok_or(UNREAD)
    }

    /// Whether tiktoken's engine may rewrite a regex into one with other matches, so that only that
    /// engine can run it.
    pub fn is_rewritten_by_tiktoken(source: &str) -> bool {
        Self::of_regex(source, false).is_err_and(|obstacle| obstacle == LAZY_BETWEEN)
    }

    pub fn of_literal(text: &str) -> Self {
        Self::Sequence(text.chars().map(|c| Self::Char(Leaf::Exactly(c))).collect())
    }

    pub fn of_test(test: CharTest) -> Self {
        Self::Char(Leaf::Test(test))
    }

    /// As many characters as there are, up to `max`.
    pub fn of_length(max: usize) -> Self {
        let child = Box::new(Self::Char(Leaf::Any));
        Self::Repeat { child, min: 1, max: Some(max), greedy: true }
    }

    pub fn may_be_empty(&self) -> bool {
        match self {
            Self::Char(_) => false,
            Self::Sequence(children) => children.iter().all(Self::may_be_empty),
            Self::Choice(children) => children.iter().any(Self::may_be_empty),
            Self::Repeat { min, .. } => *min == 0,
            Self::Atomic(child) => child.may_be_empty(),
            Self::Ahead { .. } | Self::Behind { .. } => true,
        }
    }

    /// Whether every match starts with one and the same character.
    pub fn starts_with_literal(&self) -> bool {
        match self {
            Self::Char(leaf) => matches!(leaf, Leaf::Exactly(_)),
            Self::Sequence(items) => items.first().is_some_and(Self::starts_with_literal),
            Self::Repeat { child, min: 1.., .. } => child.starts_with_literal(),
            _ => false,
        }
    }

    pub(super) fn each_leaf<'a>(&'a self, visit: &mut dyn FnMut(&'a Leaf)) {
        match self {
            Self::Char(leaf) | Self::Behind { leaf, .. } => visit(leaf),
            Self::Sequence(children) | Self::Choice(children) => {
                children.iter().for_each(|child| child.each_leaf(visit));
            }
            Self::Repeat { child, .. } | Self::Atomic(child) | Self::Ahead { child, .. } => {
                child.each_leaf(visit);
            }
        }
    }

    fn ahead(child: Self, wanted: bool) -> Self {
        Self::Ahead { child: Box::new(child), wanted }
    }

    fn start_of_text() -> Self {
        Self::Behind { leaf: Leaf::Any, wanted: false }
    }

    fn end_of_text() -> Self {
        Self::ahead(Self::Char(Leaf::Any), false)
    }
}

/// fancy-regex turns `a*b??a*` into `a*(?:ba*)?`, which takes a `b` that the original would leave.
fn is_lazy_between_greedy(items: &[Tree]) -> bool {
    let is_greedy = |item| matches!(item, &Tree::Repeat { greedy: true, .. });
    is_greedy(&items[0])
        && matches!(items[1], Tree::Repeat { min: 0, greedy: false, .. })
        && is_greedy(&items[2])
}

struct Parser<'a> {
    rest: &'a str,
    oniguruma: bool,
    caseless: bool,
    /// The caseless letter just read. With the next it might spell a ligature, or `ß`, which only
    /// Oniguruma would match.
    last_letter: Option<char>,
}

impl Parser<'_> {
    fn eat(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    fn choice(&mut self, depth: usize) -> Result<Tree, Obstacle> {
        if depth > MAX_DEPTH {
            return Err("groups that are nested too deeply");
        }
        let mut choices = vec![self.sequence(depth)?];
        while self.eat("|") {
            self.last_letter = None;
            choices.push(self.sequence(depth)?);
        }
        Ok(if choices.len() == 1 { choices.remove(0) } else { Tree::Choice(choices) })
    }

    fn sequence(&mut self, depth: usize) -> Result<Tree, Obstacle> {
        let mut items = Vec::new();
        while !self.rest.is_empty() && !self.rest.starts_with(['|', ')']) {
            let mut item = match self.anchor() {
                Some(anchor) => anchor,
                None if self.eat("(") => self.group(depth + 1)?,
                None => Tree::Char(self.leaf()?),
            };
            if self.rest.starts_with(['*', '+', '?', '{']) {
                item = self.repeat(item)?;
            }
            items.push(item);
        }
        if !self.oniguruma && items.windows(3).any(is_lazy_between_greedy) {
            return Err(LAZY_BETWEEN);
        }
        Ok(if items.len() == 1 { items.remove(0) } else { Tree::Sequence(items) })
    }

    /// An anchor, written as look-arounds.
    fn anchor(&mut self) -> Option<Tree> {
        let newline = || Leaf::Exactly('\n');
        Some(if self.eat(r"\A") || !self.oniguruma && self.eat("^") {
            Tree::start_of_text()
        } else if self.eat(r"\z") || !self.oniguruma && self.eat("$") {
            Tree::end_of_text()
        } else if self.eat("^") {
            // A line break that ends the text starts no line.
            let after_break = Tree::Behind { leaf: newline(), wanted: true };
            let line = Tree::Sequence(vec![after_break, Tree::ahead(Tree::Char(Leaf::Any), true)]);
            Tree::Choice(vec![Tree::start_of_text(), line])
        } else if self.eat("$") {
            Tree::Choice(vec![Tree::end_of_text(), Tree::ahead(Tree::Char(newline()), true)])
        } else if self.oniguruma && self.eat(r"\Z") {
            let last_break = Tree::Sequence(vec![Tree::Char(newline()), Tree::end_of_text()]);
            Tree::Choice(vec![Tree::end_of_text(), Tree::ahead(last_break, true)])
        } else if self.eat(r"\b") {
            self.word_boundary(true)
        } else if self.eat(r"\B") {
            self.word_boundary(false)
        } else {
            return None;
        })
    }

    fn word_boundary(&self, wanted: bool) -> Tree {
        let word = || Leaf::Regex { source: r"\w".to_owned(), oniguruma: self.oniguruma };
        let after = |is_word| {
            let before = Tree::Behind { leaf: word(), wanted: is_word };
            Tree::Sequence(vec![before, Tree::ahead(Tree::Char(word()), is_word != wanted)])
        };
        Tree::Choice(vec![after(true), after(false)])
    }

    /// What follows a `(`.
    fn group(&mut self, depth: usize) -> Result<Tree, Obstacle> {
        let kinds = ["?:", "?i:", "?>", "?=", "?!", "?<=", "?<!"];
        let kind = kinds.into_iter().find(|kind| self.eat(kind));
        let was_caseless = self.caseless;
        self.caseless |= kind == Some("?i:");
        let child = self.choice(depth)?;
        self.caseless = was_caseless;
        if !self.eat(")") {
            return Err(UNREAD);
        }
        Ok(match (kind, child) {
            (Some("?>"), child) => Tree::Atomic(Box::new(child)),
            (Some("?=" | "?!"), child) => Tree::ahead(child, kind == Some("?=")),
            (Some("?<=" | "?<!"), Tree::Char(leaf)) => {
                Tree::Behind { leaf, wanted: kind == Some("?<=") }
            }
            (Some("?<=" | "?<!"), _) => return Err("a look-behind of more than one character"),
            (_, child) => child,
        })
    }

    /// `child` under the quantifier that comes next.
    fn repeat(&mut self, child: Tree) -> Result<Tree, Obstacle> {
        let is_counted = self.rest.starts_with('{');
        let (min, max) = match () {
            () if self.eat("*") => (0, None),
            () if self.eat("+") => (1, None),
            () if self.eat("?") => (0, Some(1)),
            () => self.counts().ok_or(UNREAD)?,
        };
        let greedy = !self.eat("?");
        // Engines disagree on repeats of what can be empty, and rewrite repeats of repeats.
        if child.may_be_empty() {
            return Err("a repeat of something that can be empty");
        }
        if let Tree::Repeat { child, greedy: is_inner_greedy, .. } = &child
            && !(greedy && *is_inner_greedy && matches!(**child, Tree::Char(_)))
        {
            return Err("a repeat of a repeat");
        }
        // Oniguruma reads `{2}?` as optional, and writes `s{2}` out as `ss`.
        if is_counted && (!greedy && max == Some(min) || self.may_start_ligature()) {
            return Err(UNREAD);
        }
        let repeat = Tree::Repeat { child: Box::new(child), min, max, greedy };
        if self.oniguruma && is_counted && self.rest.starts_with('+') {
            // There `{1,3}+` is not possessive, but repeats again.
            return self.repeat(repeat);
        }
        Ok(if greedy && self.eat("+") { Tree::Atomic(Box::new(repeat)) } else { repeat })
    }

    /// The numbers in `{2}`, `{2,}` or `{2,5}`.
    fn counts(&mut self) -> Option<(usize, Option<usize>)> {
        let (counts, rest) = self.rest.strip_prefix('{')?.split_once('}')?;
        self.rest = rest;
        let number =
            |digits: &str| digits.parse::<usize>().ok().filter(|_| !digits.starts_with('+'));
        let (min, max) = counts.split_once(',').unwrap_or((counts, counts));
        let min = number(min)?;
        let max = if max.is_empty() { None } else { Some(number(max)?) };
        max.is_none_or(|max| max >= min.max(1)).then_some((min, max))
    }

    fn may_start_ligature(&self) -> bool {
        self.oniguruma && matches!(self.last_letter, Some('s' | 'f'))
    }

    fn leaf(&mut self) -> Result<Leaf, Obstacle> {
        let first = self.rest.chars().next().ok_or(UNREAD)?;
        let after = match first {
            '[' => class(self.rest),
            // To Oniguruma, `\xC3` outside a class is one byte of a longer character.
            '\\' if is_high_byte(self.rest) && self.oniguruma => None,
            '\\' => escape(self.rest),
            '*' | '+' | '?' | '{' => None,
            _ => Some(&self.rest[first.len_utf8()..]),
        };
        let (text, rest) = self.rest.split_at(self.rest.len() - after.ok_or(UNREAD)?.len());
        self.rest = rest;
        let oniguruma = self.oniguruma;
        // Oniguruma ignores case in letters and in brackets, and not in a bare `\p{Lu}`.
        let is_bare_class =
            first == '\\' && text[1..].starts_with(|c: char| "pPsSdDwWhH".contains(c));
        if !self.caseless || oniguruma && is_bare_class {
            self.last_letter = None;
            return Ok(match first {
                '[' | '\\' | '.' => Leaf::Regex { source: text.to_owned(), oniguruma },
                _ => Leaf::Exactly(first),
            });
        }
        if oniguruma {
            self.admit_caseless(text)?;
        }
        Ok(Leaf::Regex { source: format!("(?i:{text})"), oniguruma })
    }

    /// Refuses a caseless leaf with which Oniguruma may match one character for two, or two for one.
    fn admit_caseless(&mut self, text: &str) -> Result<(), Obstacle> {
        if text.starts_with("[^") {
            // It adds no ligatures to a negated class.
            self.last_letter = None;
            return Ok(());
        }
        let bare = [r"\s", r"\d", r"\r", r"\n", r"\t"]
            .iter()
            .fold(text.to_owned(), |text, known| text.replace(known, " "));
        let is_plain = |c: char| c.is_ascii() || !c.is_alphabetic() && c >= '\u{2000}';
        let names_a_class = bare.split('\\').skip(1).any(|s| s.starts_with(char::is_alphanumeric));
        let has_wide_range = text.contains('-') && !text.is_ascii();
        // A class of one letter acts as that letter.
        let mut letters = bare.chars().filter(char::is_ascii_alphabetic);
        let first = letters.next().map(|c| c.to_ascii_lowercase());
        let letter = first.filter(|first| letters.all(|c| c.eq_ignore_ascii_case(first)));
        let is_ligature = matches!(
            (std::mem::replace(&mut self.last_letter, letter), letter),
            (Some('s'), Some('s' | 't')) | (Some('f'), Some('f' | 'i' | 'l'))
        );
        let is_wide = !bare.chars().all(is_plain) || bare.contains("[^") || bare.contains("[:");
        match is_wide || names_a_class || has_wide_range || is_ligature {
            true => Err("letters that, ignoring case, may match a ligature"),
            false => Ok(()),
        }
    }
}

/// Whether `regex` starts with an escape from `\x80` to `\xFF`.
fn is_high_byte(regex: &str) -> bool {
    let digits = regex.strip_prefix(r"\x");
    digits.is_some_and(|digits| digits.starts_with(|c: char| c.to_digit(16) >= Some(8)))
}

/// What follows the escape that `regex` starts with, if that stands for one character.
fn escape(regex: &str) -> Option<&str> {
    let mut chars = regex.strip_prefix('\\')?.chars();
    let letter = chars.next()?;
    let rest = chars.as_str();
    let after_digits = |count: usize| {
        let (digits, rest) = rest.split_at_checked(count)?;
        digits.bytes().all(|digit| digit.is_ascii_hexdigit()).then_some(rest)
    };
    match letter {
        'x' | 'p' | 'P' if rest.starts_with('{') => {
            let (name, rest) = rest[1..].split_once('}')?;
            name.chars().all(|c| c.is_ascii_alphanumeric() || "_=^".contains(c)).then_some(rest)
        }
        'x' => after_digits(2),
        'u' => after_digits(4),
        's' | 'S' | 'd' | 'D' | 'w' | 'W' | 'h' | 'H' | 'r' | 'n' | 't' | 'f' | 'v' => Some(rest),
        _ => (letter.is_ascii_punctuation() || letter == ' ').then_some(rest),
    }
}

/// What follows the class in brackets that `regex` starts with.
fn class(mut regex: &str) -> Option<&str> {
    let mut depth = 0;
    loop {
        if depth > 0
            && let Some(named) = regex.strip_prefix("[:")
        {
            regex =
                named.trim_start_matches(|c: char| c.is_ascii_lowercase()).strip_prefix(":]")?;
        } else if let Some(body) = regex.strip_prefix('[') {
            depth += 1;
            regex = body.strip_prefix('^').unwrap_or(body);
            // Such a bracket may be a member or the end.
            if regex.starts_with(']') {
                return None;
            }
        } else if let Some(rest) = regex.strip_prefix(']') {
            depth -= 1;
            regex = rest;
            if depth == 0 {
                return Some(rest);
            }
        } else if regex.starts_with('\\') {
            regex = escape(regex)?;
        } else {
            regex = regex.strip_prefix(|_: char| true)?;
        }
    }
}
