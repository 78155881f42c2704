//! The GPT family of split patterns, as operations on masks of 64 bytes.
//!
//! These regexes match every character, so it is enough to find where pieces start. That is where
//! the class of character changes, with exceptions that a [`SplitRule`] switches on. For GPT-2,
//! with `_` for a space:
//!
//! ```text
//! text            Hi,__you_2
//! word_starts     1.........    not `y`: a space before a word joins it
//! symbol_starts   ..1.......
//! number_starts   ..........    not `2`, for the same reason
//! space_starts    ...1....1.    the first of each run of white space
//! after_last      .....1...1    the byte after each run's last character...
//!           >> 1  ....1...1.    ...which starts a piece too
//! starts          1.111...1.    Hi  ,  _  _you  _2
//! ```
//!
//! Whatever needs to look further ahead is noted as a [`Fix`], and settled after the pass.

use RegexFamily::{Cl100k, DeepSeek, Gpt2, O200k};

use super::classes::{Class, Classifier, REGEX};
use super::fixes::{Fix, settle};
use crate::base::bit_set::BitSet;
use crate::base::memory;
use crate::base::simd::{Vector, ones};
use crate::pipeline::pretokenize::masks::{Carry, TextBlock};
use crate::text::regex::known;

/// One of the known regexes, as a family and the ways in which its members differ.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SplitRule {
    pub(super) family: RegexFamily,
    /// The regex matches `'s`, `'ll` and the like.
    contractions: bool,
    /// The most digits in a piece, if there is a limit.
    digits: Option<u8>,
    /// An earlier split has set digits apart, so nothing looks across them.
    digits_apart: bool,
    /// Whitespace that ends the text is one piece, even with a line break in it.
    whole_final_space: bool,
    /// Combining marks are letters, in a family that otherwise takes them for symbols.
    marks_are_letters: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum RegexFamily {
    /// Only a space joins the next piece, and line breaks are ordinary whitespace.
    Gpt2,
    /// Any one symbol or blank joins a word, and symbols keep the line breaks after them.
    Cl100k,
    /// As `Cl100k`, but words end where lower case turns to upper, and keep their contraction.
    O200k,
    /// As `Cl100k`, but CJK stands apart, and only ASCII symbols join only ASCII words.
    DeepSeek,
}

impl SplitRule {
    pub const GPT2: Self = Self::new(Gpt2, true, None);
    /// SmolLM2 and StarCoder split at every digit first.
    pub const GPT2_AFTER_DIGITS: Self =
        Self { digits_apart: true, ..Self::new(Gpt2, true, Some(1)) };
    pub const DEEPSEEK: Self = Self { digits_apart: true, ..Self::new(DeepSeek, false, Some(3)) };

    const fn new(family: RegexFamily, contractions: bool, digits: Option<u8>) -> Self {
        Self {
            family,
            contractions,
            digits,
            digits_apart: false,
            whole_final_space: false,
            marks_are_letters: false,
        }
    }

    const fn with_marks(self) -> Self {
        Self { marks_are_letters: true, ..self }
    }

    /// The rule for a regex that is, to the letter, a known one.
    pub fn of(regex: &str, oniguruma: bool) -> Option<Self> {
        let cl100k = Self { whole_final_space: true, ..Self::new(Cl100k, true, Some(3)) };
        Some(match regex {
            known::GPT2 => Self::GPT2,
            known::R50K if !oniguruma => Self::GPT2,
            known::CL100K if !oniguruma => cl100k,
            known::CL100K_PORTABLE => cl100k,
            known::LLAMA3 => Self::new(Cl100k, true, Some(3)),
            known::QWEN => Self::new(Cl100k, true, Some(1)),
            known::LLAMA3_WITH_MARKS => Self::new(Cl100k, true, Some(3)).with_marks(),
            known::QWEN_WITH_MARKS => Self::new(Cl100k, true, Some(1)).with_marks(),
            known::RUNS_OF_A_CLASS => Self::new(Gpt2, false, Some(1)).with_marks(),
            known::O200K => Self::new(O200k, true, Some(3)),
            known::TEKKEN => Self::new(O200k, false, Some(1)),
            _ => return None,
        })
    }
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

/// Marks where the pieces of `text` start. Returns false if the text needs the general splitter.
/// `ASCII` promises that the text is ASCII, which spares half of the masks.
#[inline(always)]
pub fn scan<B: Vector, const ASCII: bool>(
    rule: SplitRule,
    text: &str,
    padded: &[u8],
    starts: &mut BitSet,
    fixes: &mut Vec<(usize, Fix)>,
) -> bool {
    fixes.clear();
    // A loop for each family, so that each keeps only its own carries in registers.
    let of_family = |family| SplitRule { family, ..rule };
    let regular = match rule.family {
        Gpt2 => mark::<B, ASCII>(of_family(Gpt2), padded, starts, fixes),
        Cl100k => mark::<B, ASCII>(of_family(Cl100k), padded, starts, fixes),
        O200k => mark::<B, ASCII>(of_family(O200k), padded, starts, fixes),
        DeepSeek => mark::<B, ASCII>(of_family(DeepSeek), padded, starts, fixes),
    };
    if rule.whole_final_space && memory::push(fixes, (text.len(), Fix::BlankLine)).is_err() {
        return false;
    }
    regular && (fixes.is_empty() || settle(rule, text, starts, fixes))
}

/// The pass over all blocks. Returns false if the text has something that the masks get wrong.
#[inline(always)]
fn mark<B: Vector, const ASCII: bool>(
    rule: SplitRule,
    padded: &[u8],
    starts: &mut BitSet,
    fixes: &mut Vec<(usize, Fix)>,
) -> bool {
    let family = rule.family;
    let mut carry = Carries::default();
    let mut classifier = Classifier::new(&REGEX);
    let mut irregular = 0;
    let mut marks_in_symbols = 0;
    let mut slashes_in_tails = 0;
    for index in 0..starts.words().len() {
        let at = TextBlock::<B>::new(padded, index);
        let block = at.block;
        let non_ascii = if ASCII { 0 } else { at.non_ascii() };
        // First, the class of every byte.
        let mut upper = block.within(b'A', b'Z');
        let mut lower = block.within(b'a', b'z');
        let mut number = block.within(b'0', b'9');
        let mut space = at.ascii_space();
        let ascii_letter = upper | lower;
        let mut symbol = block.within(b'!', b'~') & !(ascii_letter | number);
        let mut other = at.valid & !(ascii_letter | number | space | symbol | non_ascii);
        let mut caseless = 0;
        let mut marks = 0;
        let mut cjk = 0;
        let mut continuation = 0;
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
            irregular |= wide[Class::Irregular];
            continuation = at.continuation();
        }

        // A wall is a cut made by an earlier split of the chain. It starts a piece, and no rule
        // looks across it.
        let after_number = carry.number[0].after(number);
        let mut walls = if rule.digits_apart { number ^ after_number } else { 0 };
        if family == DeepSeek {
            walls |= cjk ^ carry.cjk.after(cjk);
        }
        let after_plain_space = carry.plain_space.after(block.equal(b' ')) & !walls;

        // Only DeepSeek tells control characters from symbols.
        if family != DeepSeek {
            symbol |= std::mem::take(&mut other);
        }
        // A combining mark is a symbol to some patterns and a letter to others.
        match family {
            Gpt2 | Cl100k if !rule.marks_are_letters => symbol |= marks,
            Gpt2 | Cl100k | DeepSeek => caseless |= marks,
            O200k => {
                // To o200k it is either. A symbol that follows a symbol or a space cannot be the
                // one-character prefix of a word, so the marks after it go on with the run of
                // symbols. All other marks are letters.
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

        // `[\r\n]*` after symbols: the *tail* of a run of symbols is the line breaks (and for
        // o200k, slashes) that it keeps. In `;\n\nx` both line breaks are the tail of `;`.
        let newline = if family == Gpt2 { 0 } else { block.equal(b'\n') | block.equal(b'\r') };
        let slash = if family == O200k { block.equal(b'/') } else { 0 };
        let tail = carry.tail[0].spread(newline & after_symbol, newline | slash);
        let after_tail = carry.tail[1].after(tail);
        slashes_in_tails |= tail & slash;
        let symbol_starts = symbol & !tail & (!after_symbol | after_tail) & !after_plain_space;

        // `\s*[\r\n]+`: white space is cut after its last line break. The masks cut after every
        // line break that blanks follow, and `blank_lines` notes where that was not the last.
        let blank = space & !newline;
        let after_blank = carry.blank.after(blank) & !walls;
        let indent_starts = blank & carry.newline.after(newline & !tail);
        let indent = carry.indent[0].spread(indent_starts, blank);
        let blank_lines = newline & carry.indent[1].after(indent);
        let space_starts = space & !tail & (!carry.space.after(space) | after_tail) | indent_starts;
        // `\s+(?!\S)`: white space that text follows gives up its last character, which then joins
        // that text or stands alone. For DeepSeek, so do control characters before a word.
        let after_other = carry.other.after(other) & !walls;
        let after_last = after_blank & !space & at.valid | after_other & letter;

        // A run of letters starts a piece, unless the character before it is its prefix.
        let mut word_starts = letter & !carry.letter.after(letter);
        let mut capitals = 0;
        if family == Gpt2 {
            word_starts &= !after_plain_space;
        } else if family == DeepSeek {
            // A lone symbol takes only ASCII letters, so other letters after those start anew.
            let prefixed = carry.symbol_start[0].after(symbol_starts) & ascii_letter;
            let ascii_word = carry.ascii_word[0].spread(prefixed, ascii_letter);
            word_starts &= !(after_blank | after_other | prefixed);
            word_starts |= letter & non_ascii & carry.ascii_word[1].after(ascii_word);
        } else {
            // The prefix is a blank, or a symbol that starts a piece: `(a` is one piece, but `((a`
            // is two. The spread covers all bytes of that symbol.
            let first_symbol =
                carry.symbol_start[0].spread(symbol_starts, symbol_starts | continuation);
            word_starts &= !(after_blank | carry.symbol_start[1].after(first_symbol));
        }
        if family == O200k {
            // A capital starts a word once lower case has been seen: `camelCase` is two.
            let lower_phase = carry.lower_phase[0].spread(lower, lower | caseless);
            word_starts |= upper & carry.lower_phase[1].after(lower_phase);
            capitals = upper & carry.caseless.after(caseless);
        }

        // Numbers: whole runs, single digits, or threes, which `long_numbers` leaves to a fix.
        let mut number_starts = number & !after_number;
        let mut long_numbers = 0;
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

        // Step back from `after_last` to the character before. One byte back is a shift, which may
        // reach into the previous block. A wider character is left to a fix.
        let wide_last = after_last & carry.continuation.after(continuation);
        let narrow_last = after_last & !wide_last;
        starts.words_mut()[index.saturating_sub(1)] |= narrow_last << 63;
        starts.words_mut()[index] = word_starts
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
    // In o200k, which marks are symbols and which slashes are tails depend on each other. The masks
    // are right only if the text lacks one of the two.
    irregular == 0 && (marks_in_symbols == 0 || slashes_in_tails == 0)
}
