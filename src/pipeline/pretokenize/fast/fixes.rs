//! The second pass of a regex split: the few places that masks cannot decide, one at a time.

use super::classes::{Class, REGEX};
use super::regex::{RegexFamily, SplitRule};
use crate::base::bit_set::BitSet;
use crate::base::unicode::is_continuation;

/// A position that the masks leave undecided.
#[derive(Clone, Copy)]
pub enum Fix {
    /// An apostrophe that may begin a contraction.
    Apostrophe,
    /// The fourth byte of a run of digits, which may have to be cut into threes.
    Digits,
    /// The character before this one starts a piece, and it has several bytes.
    WideLast,
    /// The end of a line that holds only blanks. They were marked as indentation, but belong with
    /// the line break before them.
    BlankLine,
    /// A capital after a caseless letter: it starts a piece if only capitals end the word.
    Capital,
}

/// Corrects `starts` at each of `fixes`. Returns false if the text needs the general splitter.
pub(super) fn settle(
    rule: SplitRule,
    text: &str,
    starts: &mut BitSet,
    fixes: &[(usize, Fix)],
) -> bool {
    const UNCASED: [Class; 3] = [Class::Caseless, Class::CjkLetter, Class::Mark];
    let is_uncased =
        |at: usize| text[at..].starts_with(|c: char| !c.is_ascii() && REGEX.is(c, &UNCASED));
    let mut contraction_end = 0;
    for &(at, fix) in fixes {
        match fix {
            Fix::Apostrophe => {
                let Some(len) =
                    contraction(&text.as_bytes()[at + 1..], rule.family != RegexFamily::Gpt2)
                else {
                    continue;
                };
                let end = at + 1 + len;
                if rule.family == RegexFamily::O200k {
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
                    // The contraction stays with the word before it.
                    starts.remove(at);
                    contraction_end = end;
                }
                (at + 1..end).for_each(|inside| starts.remove(inside));
                starts.insert(end);
            }
            Fix::Digits => {
                let is_number =
                    |c: char| c.is_ascii_digit() || !c.is_ascii() && REGEX.is(c, &[Class::Number]);
                let run = text[at - 3..].char_indices().take_while(|&(_, c)| is_number(c));
                run.step_by(3).for_each(|(i, _)| starts.insert(at - 3 + i));
            }
            Fix::WideLast => starts.insert(char_before(text.as_bytes(), at)),
            Fix::BlankLine => {
                let line = text[..at]
                    .trim_end_matches(|c: char| c.is_whitespace() && c != '\n' && c != '\r');
                // Line breaks that start no piece are a symbol's tail, which keeps no indentation.
                let breaks = line.trim_end_matches(['\n', '\r']);
                let in_tail =
                    || !starts.contains(breaks.len()) && !breaks.ends_with(char::is_whitespace);
                if line.len() < at && breaks.len() < line.len() && (at < text.len() || !in_tail()) {
                    starts.remove(line.len());
                }
            }
            Fix::Capital => {
                // The regex backtracks: if no lower-case or caseless letter follows the capitals,
                // the word ends before them.
                let rest = text[at..].trim_start_matches(|c| REGEX.is(c, &[Class::Upper]));
                if !is_uncased(text.len() - rest.len())
                    && !rest.starts_with(|c| REGEX.is(c, &[Class::Lower]))
                {
                    starts.insert(at);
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

/// The start of the character that ends at `end`.
fn char_before(text: &[u8], end: usize) -> usize {
    text[..end].iter().rposition(|&byte| !is_continuation(byte)).unwrap_or(0)
}
