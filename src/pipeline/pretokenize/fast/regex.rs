//! The GPT family of split patterns, as operations on masks of 64 bytes.
//!
//! A piece starts where the class changes, with exceptions that a [`Rule`] switches on. What needs
//! to look ahead by more than a byte is noted as a [`Fix`], and settled after the pass.

use super::Bitmap;
use super::classes::{Carry, Class, Classifier, Cursor, REGEX, char_before};
use super::known;
use crate::base::memory;
use crate::base::simd::{Vector, ones};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rule {
    family: Family,
    contractions: bool,
    /// The most digits in a piece, if there is a limit.
    digits: Option<u8>,
    /// An earlier split has set digits apart, so nothing looks across them.
    digits_apart: bool,
    /// Whitespace that ends the text is one piece, even with a line break in it.
    whole_final_space: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Family {
    /// Only a space joins the next piece, and line breaks are ordinary whitespace.
    Gpt2,
    /// Any one symbol or blank joins a word, and symbols keep the line breaks after them.
    Cl100k,
    /// As `Cl100k`, but words end where lower case turns to upper, and keep their contraction.
    O200k,
    /// As `Cl100k`, but CJK stands apart, and only ASCII symbols join only ASCII words.
    DeepSeek,
}

impl Rule {
    pub const GPT2: Self = Self::new(Family::Gpt2, true, None);
    /// SmolLM2 and StarCoder split at every digit first.
    pub const GPT2_AFTER_DIGITS: Self =
        Self { digits_apart: true, ..Self::new(Family::Gpt2, true, Some(1)) };
    pub const DEEPSEEK: Self =
        Self { digits_apart: true, ..Self::new(Family::DeepSeek, false, Some(3)) };

    const fn new(family: Family, contractions: bool, digits: Option<u8>) -> Self {
        Self { family, contractions, digits, digits_apart: false, whole_final_space: false }
    }

    /// The rule for a regex that is, to the letter, a known one.
    pub fn of(regex: &str, oniguruma: bool) -> Option<Self> {
        let cl100k = Self { whole_final_space: true, ..Self::new(Family::Cl100k, true, Some(3)) };
        Some(match regex {
            known::GPT2 => Self::GPT2,
            known::R50K if !oniguruma => Self::GPT2,
            known::CL100K if !oniguruma => cl100k,
            known::CL100K_PORTABLE => cl100k,
            known::LLAMA3 => Self::new(Family::Cl100k, true, Some(3)),
            known::QWEN => Self::new(Family::Cl100k, true, Some(1)),
            known::O200K => Self::new(Family::O200k, true, Some(3)),
            known::TEKKEN => Self::new(Family::O200k, false, Some(1)),
            _ => return None,
        })
    }
}

/// Something to settle at a position.
#[derive(Clone, Copy)]
pub enum Fix {
    /// An apostrophe that may begin a contraction.
    Apostrophe,
    /// The fourth byte of a run of digits.
    Digits,
    /// The character before this one starts a piece, and it has several bytes.
    WideLast,
    /// The end of indentation that belongs to the line break before it after all.
    BlankLine,
    /// A capital after a caseless letter: it starts a piece if only capitals end the word.
    Capital,
}

/// One carry for each operation in [`mark`], named for the mask that it is applied to.
#[derive(Default)]
struct Carries {
    plain_space: Carry,
    space: Carry,
    blank: Carry,
    newline: Carry,
    letter: Carry,
    number: [Carry; 3],
    symbol: Carry,
    unmarked_symbol: [Carry; 2],
    symbol_start: [Carry; 2],
    tail: [Carry; 2],
    indent: [Carry; 2],
    lower_phase: [Carry; 2],
    caseless: Carry,
    cjk: Carry,
    other: Carry,
    ascii_word: [Carry; 2],
    continuation: Carry,
}

/// Marks where the pieces of `text` start. False if the text needs the general splitter. `ASCII`
/// promises that it is, which spares half of the masks.
#[inline(always)]
pub fn scan<B: Vector, const ASCII: bool>(
    rule: Rule,
    text: &str,
    padded: &[u8],
    starts: &mut Bitmap,
    fixes: &mut Vec<(usize, Fix)>,
) -> bool {
    fixes.clear();
    // A loop for each family, so that each keeps only its own carries in registers.
    let regular = match rule.family {
        Family::Gpt2 => {
            mark::<B, ASCII>(Rule { family: Family::Gpt2, ..rule }, padded, starts, fixes)
        }
        Family::Cl100k => {
            mark::<B, ASCII>(Rule { family: Family::Cl100k, ..rule }, padded, starts, fixes)
        }
        Family::O200k => {
            mark::<B, ASCII>(Rule { family: Family::O200k, ..rule }, padded, starts, fixes)
        }
        Family::DeepSeek => {
            mark::<B, ASCII>(Rule { family: Family::DeepSeek, ..rule }, padded, starts, fixes)
        }
    };
    if rule.whole_final_space && memory::push(fixes, (text.len(), Fix::BlankLine)).is_err() {
        return false;
    }
    regular && (fixes.is_empty() || settle(rule, text, starts, fixes))
}

#[inline(always)]
fn mark<B: Vector, const ASCII: bool>(
    rule: Rule,
    padded: &[u8],
    starts: &mut Bitmap,
    fixes: &mut Vec<(usize, Fix)>,
) -> bool {
    let family = rule.family;
    let (mut carry, mut classifier) = (Carries::default(), Classifier::new(&REGEX));
    let (mut odd, mut marks_in_symbols, mut slashes_in_tails) = (0, 0, 0);
    for index in 0..starts.0.len() {
        let at = Cursor::<B>::new(padded, index);
        let (block, non_ascii) = (at.block, if ASCII { 0 } else { at.non_ascii() });
        let mut upper = block.within(b'A', b'Z');
        let mut lower = block.within(b'a', b'z');
        let mut number = block.within(b'0', b'9');
        let mut space = at.ascii_space();
        let ascii_letter = upper | lower;
        let mut symbol = block.within(b'!', b'~') & !(ascii_letter | number);
        let mut other = at.valid & !(ascii_letter | number | space | symbol | non_ascii);
        let (mut caseless, mut marks, mut cjk, mut continuation) = (0, 0, 0, 0);
        if non_ascii != 0 {
            let wide = classifier.classify(&at);
            upper |= wide[Class::Upper];
            lower |= wide[Class::Lower];
            number |= wide[Class::Number];
            space |= wide[Class::Space];
            symbol |= wide[Class::Symbol] | wide[Class::CjkSymbol];
            other |= wide[Class::Other];
            caseless = wide[Class::Caseless] | wide[Class::CjkLetter];
            marks = wide[Class::Mark];
            cjk = wide[Class::CjkLetter] | wide[Class::CjkSymbol];
            odd |= wide[Class::Odd];
            continuation = at.continuation();
        }

        // No rule looks across a wall: a cut made by an earlier split.
        let after_number = carry.number[0].after(number);
        let mut walls = if rule.digits_apart { number ^ after_number } else { 0 };
        if family == Family::DeepSeek {
            walls |= cjk ^ carry.cjk.after(cjk);
        }
        let after_plain_space = carry.plain_space.after(block.equal(b' ')) & !walls;

        // A mark is a letter to some patterns, a symbol to others, and either to o200k.
        if family != Family::DeepSeek {
            symbol |= std::mem::take(&mut other);
        }
        match family {
            Family::Gpt2 | Family::Cl100k => symbol |= marks,
            Family::DeepSeek => caseless |= marks,
            Family::O200k => {
                let no_prefix = symbol
                    & !continuation
                    & (carry.unmarked_symbol[0].after(symbol) | after_plain_space);
                let swallowed = carry.unmarked_symbol[1].spread(no_prefix, symbol | marks) & marks;
                marks_in_symbols |= swallowed;
                symbol |= swallowed;
                caseless |= marks & !swallowed;
            }
        }
        let letter = upper | lower | caseless;
        let after_symbol = carry.symbol.after(symbol) & !walls;

        // The tail of a run of symbols is the line breaks (and for o200k, slashes) that it keeps.
        let newline =
            if family == Family::Gpt2 { 0 } else { block.equal(b'\n') | block.equal(b'\r') };
        let slash = if family == Family::O200k { block.equal(b'/') } else { 0 };
        let tail = carry.tail[0].spread(newline & after_symbol, newline | slash);
        let after_tail = carry.tail[1].after(tail);
        slashes_in_tails |= tail & slash;
        let symbol_starts = symbol & !tail & (!after_symbol | after_tail) & !after_plain_space;

        // Whitespace is cut after its last line break, and before its last character.
        let blank = space & !newline;
        let after_blank = carry.blank.after(blank) & !walls;
        let indent_starts = blank & carry.newline.after(newline & !tail);
        let indent = carry.indent[0].spread(indent_starts, blank);
        let blank_lines = newline & carry.indent[1].after(indent);
        let space_starts = space & !tail & (!carry.space.after(space) | after_tail) | indent_starts;
        let after_other = carry.other.after(other) & !walls;
        let after_last = after_blank & !space & at.valid | after_other & letter;

        let mut word_starts = letter & !carry.letter.after(letter);
        let mut capitals = 0;
        if family == Family::Gpt2 {
            word_starts &= !after_plain_space;
        } else if family == Family::DeepSeek {
            let prefixed = carry.symbol_start[0].after(symbol_starts) & ascii_letter;
            let ascii_word = carry.ascii_word[0].spread(prefixed, ascii_letter);
            word_starts &= !(after_blank | after_other | prefixed);
            word_starts |= letter & non_ascii & carry.ascii_word[1].after(ascii_word);
        } else {
            let first_symbol =
                carry.symbol_start[0].spread(symbol_starts, symbol_starts | continuation);
            word_starts &= !(after_blank | carry.symbol_start[1].after(first_symbol));
        }
        if family == Family::O200k {
            let lower_phase = carry.lower_phase[0].spread(lower, lower | caseless);
            word_starts |= upper & carry.lower_phase[1].after(lower_phase);
            capitals = upper & carry.caseless.after(caseless);
        }

        let (mut number_starts, mut long_numbers) = (number & !after_number, 0);
        match rule.digits {
            None => number_starts &= !after_plain_space,
            Some(1) => number_starts = number & !continuation,
            Some(_) => {
                long_numbers = carry.number[1].shifted(number_starts, 3)
                    & carry.number[2].shifted(number, 2)
                    & after_number
                    & number;
            }
        }

        let wide_last = after_last & carry.continuation.after(continuation);
        let narrow_last = after_last & !wide_last;
        starts.0[index.saturating_sub(1)] |= narrow_last << 63;
        starts.0[index] = word_starts
            | number_starts
            | symbol_starts
            | space_starts
            | other & !after_other
            | narrow_last >> 1
            | walls;

        let apostrophes = if rule.contractions { block.equal(b'\'') & symbol_starts } else { 0 };
        if apostrophes | long_numbers | wide_last | blank_lines | capitals != 0 {
            for (mask, fix) in [
                (capitals, Fix::Capital),
                (apostrophes, Fix::Apostrophe),
                (long_numbers, Fix::Digits),
                (wide_last, Fix::WideLast),
                (blank_lines, Fix::BlankLine),
            ] {
                for i in ones(mask) {
                    if memory::push(fixes, (index * 64 + i, fix)).is_err() {
                        return false;
                    }
                }
            }
        }
    }
    // Which marks are symbols and which slashes are tails would each depend on the other.
    odd == 0 && (marks_in_symbols == 0 || slashes_in_tails == 0)
}

fn settle(rule: Rule, text: &str, starts: &mut Bitmap, fixes: &[(usize, Fix)]) -> bool {
    const UNCASED: [Class; 3] = [Class::Caseless, Class::CjkLetter, Class::Mark];
    let is_uncased =
        |at: usize| text[at..].starts_with(|c: char| !c.is_ascii() && REGEX.is(c, &UNCASED));
    let mut contraction_end = 0;
    for &(at, fix) in fixes {
        match fix {
            Fix::Apostrophe => {
                let Some(len) =
                    contraction(&text.as_bytes()[at + 1..], rule.family != Family::Gpt2)
                else {
                    continue;
                };
                let end = at + 1 + len;
                if rule.family == Family::O200k {
                    // Had a mark before it been a symbol, the apostrophe would start no piece.
                    let is_letter = |c: char| {
                        c.is_ascii_alphabetic()
                            || !c.is_ascii()
                                && (REGEX.is(c, &UNCASED)
                                    || REGEX.is(c, &[Class::Upper, Class::Lower]))
                    };
                    if at == contraction_end || !text[..at].ends_with(is_letter) {
                        continue;
                    } else if is_uncased(end) {
                        // The masks took its letters for the start of the next word.
                        return false;
                    }
                    starts.clear(at);
                    contraction_end = end;
                }
                (at + 1..end).for_each(|inside| starts.clear(inside));
                starts.set(end);
            }
            Fix::Digits => {
                let is_number =
                    |c: char| c.is_ascii_digit() || !c.is_ascii() && REGEX.is(c, &[Class::Number]);
                let run = text[at - 3..].char_indices().take_while(|&(_, c)| is_number(c));
                run.step_by(3).for_each(|(i, _)| starts.set(at - 3 + i));
            }
            Fix::WideLast => starts.set(char_before(text.as_bytes(), at)),
            Fix::BlankLine => {
                let line = text[..at]
                    .trim_end_matches(|c: char| c.is_whitespace() && c != '\n' && c != '\r');
                // Line breaks that start no piece are a symbol's tail, which keeps no indentation.
                let breaks = line.trim_end_matches(['\n', '\r']);
                let in_tail =
                    || !starts.get(breaks.len()) && !breaks.ends_with(char::is_whitespace);
                if line.len() < at && breaks.len() < line.len() && (at < text.len() || !in_tail()) {
                    starts.clear(line.len());
                }
            }
            Fix::Capital => {
                let rest = text[at..].trim_start_matches(|c| REGEX.is(c, &[Class::Upper]));
                if !is_uncased(text.len() - rest.len())
                    && !rest.starts_with(|c| REGEX.is(c, &[Class::Lower]))
                {
                    starts.set(at);
                }
            }
        }
    }
    true
}

/// The length of the contraction that `rest`, the text after an apostrophe, starts with.
fn contraction(rest: &[u8], any_case: bool) -> Option<usize> {
    let letter =
        |i| rest.get(i).map(|&byte: &u8| if any_case { byte.to_ascii_lowercase() } else { byte });
    match (letter(0)?, letter(1)) {
        (b's' | b't' | b'm' | b'd', _) => Some(1),
        (b'r' | b'v', Some(b'e')) | (b'l', Some(b'l')) => Some(2),
        _ => None,
    }
}
