//! The pre-tokenizers of llama.cpp's BPE, by the names that files give them.
//!
//! Each regex here says what llama.cpp does, which is not always what the model's own tokenizer
//! does. Its regex engine knows the case of ASCII letters only, reads `\p{Lu}` and the like as any
//! letter, and sees no space beyond ASCII within a range of characters.

use crate::Result;
use crate::spec::{Behavior, PreTokenizerSpec};
use crate::text::regex::Pattern;
use crate::text::regex::known::{DEEPSEEK, GPT2, LLAMA3, QWEN};

pub const KEY: &str = "tokenizer.ggml.pre";

/// What a model's tokens are spelled in.
#[derive(Clone, Copy, PartialEq)]
pub enum GgufSpelling {
    /// GPT-2's byte alphabet.
    Bytes,
    /// Characters, with `▁` for a space and `<0xNN>` for a byte.
    Characters,
}

/// A row of the table.
pub struct GgufSplit {
    /// Separated by spaces.
    names: &'static str,
    /// Each cuts the pieces of the one before, on both sides of its matches.
    regexes: &'static [&'static str],
    pub alphabet: GgufSpelling,
    /// A piece that is itself a token is not merged.
    pub ignore_merges: bool,
    /// A text gets BOS, unless the file says otherwise.
    pub add_bos: bool,
    /// A text gets BOS whatever the file says, since early files of the model are wrong.
    pub forces_bos: bool,
    /// The texts of a pair have SEP between them, unless the file says otherwise.
    pub add_sep: bool,
}

const fn row(names: &'static str, regexes: &'static [&'static str]) -> GgufSplit {
    GgufSplit {
        names,
        regexes,
        alphabet: GgufSpelling::Bytes,
        ignore_merges: false,
        add_bos: false,
        forces_bos: false,
        add_sep: false,
    }
}

impl GgufSplit {
    const fn whole(self) -> Self {
        Self { ignore_merges: true, ..self }
    }

    const fn bos(self) -> Self {
        Self { add_bos: true, ..self }
    }

    const fn characters(self) -> Self {
        Self { alphabet: GgufSpelling::Characters, ..self }
    }

    pub fn steps(&self) -> impl Iterator<Item = PreTokenizerSpec> {
        self.regexes.iter().map(|&regex| match regex {
            // llama.cpp cuts after each group of digits, and not before the first.
            THOUSANDS => step(regex, Behavior::MergedWithPrevious),
            _ => step(regex, Behavior::Isolated),
        })
    }
}

pub fn step(regex: &str, behavior: Behavior) -> PreTokenizerSpec {
    PreTokenizerSpec::Split { pattern: Pattern::Oniguruma(regex.into()), behavior, invert: false }
}

pub fn named(name: &str) -> Result<&'static GgufSplit> {
    match SPLITS.iter().find(|split| split.names.split(' ').any(|known| known == name)) {
        Some(split) => Ok(split),
        None => refuse!("{KEY}: the pre-tokenizer {name:?} is not supported"),
    }
}

// The parts that many regexes share. They are macros because `concat!` takes only literals.
macro_rules! contraction {
    () => {
        "(?:'[sS]|'[tT]|'[rR][eE]|'[vV][eE]|'[mM]|'[lL][lL]|'[dD])"
    };
}
/// The space or sign that a word may start with.
macro_rules! lead {
    () => {
        r"[^\r\n\p{L}\p{N}]?"
    };
}
macro_rules! signs {
    () => {
        r" ?[^\s\p{L}\p{N}]+[\r\n]*"
    };
}
macro_rules! signs_and_slashes {
    () => {
        r" ?[^\s\p{L}\p{N}]+[\r\n/]*"
    };
}
/// Words that are cut where a capital follows a small letter, each followed by `$suffix`. Every
/// letter or mark beyond ASCII counts as both.
#[rustfmt::skip]
macro_rules! cased_words {
    ($($suffix:expr),*) => {
        concat!(
            lead!(), r"[^\p{N}\p{P}\p{S}\p{Z}\p{C}a-z]*[^\p{N}\p{P}\p{S}\p{Z}\p{C}A-Z]+", $($suffix,)* "|",
            lead!(), r"[^\p{N}\p{P}\p{S}\p{Z}\p{C}a-z]+[^\p{N}\p{P}\p{S}\p{Z}\p{C}A-Z]*", $($suffix),*
        )
    };
}
/// What becomes of o200k's words when case is ignored.
macro_rules! caseless_words {
    () => {
        concat!(lead!(), r"[\p{L}\p{M}]+", contraction!(), "?")
    };
}
macro_rules! words {
    () => {
        concat!(lead!(), r"\p{L}+")
    };
}
/// DeepSeek 3's words.
macro_rules! marked_words {
    () => {
        r"[!-/:-@\[-`{-~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+"
    };
}
/// These alternatives, and then the usual three for whitespace.
macro_rules! or_spaces {
    ($($alternative:expr),+) => {
        concat!($($alternative, "|",)+ r"\s*[\r\n]+|\s+(?!\S)|\s+")
    };
}
/// The characters that llama.cpp takes for Han.
macro_rules! han {
    () => {
        "\u{3400}-\u{4DBF}\u{4E00}-\u{9FFF}\u{F900}-\u{FAFF}\u{20000}-\u{2A6DF}\u{2A700}-\u{2EBEF}\
         \u{2F800}-\u{2FA1F}"
    };
}

pub const DIGIT: &str = r"\p{N}";
const DIGITS: &str = r"\p{N}+";
const UP_TO_THREE_DIGITS: &str = DEEPSEEK[0];
const THREE_ASCII_DIGITS: &str = "[0-9][0-9][0-9]";
/// Digits in threes, counted from the right.
const THOUSANDS: &str = r"\p{N}{1,3}(?=(?:\p{N}{3})*(?!\p{N}))";
const KANJI_AND_KANA: &str = DEEPSEEK[1];
const LINES: &str = r"[^\n]+|\n+";
const LINE_END: &str = r"[\r\n]";
const BLOOM: &str = " ?[^(\\s|.,!?…。，、।۔،)]+";
const TEKKEN: &str = or_spaces!(cased_words!(), r"\p{N}", signs_and_slashes!());
const GPT4O: &str =
    or_spaces!(cased_words!(contraction!(), "?"), r"\p{N}{1,3}", signs_and_slashes!());

/// U+0800 to U+9FA5 without the spaces among them, and Hangul.
const DEEPSEEK_WIDE: &str = "[\u{800}-\u{167F}\u{1681}-\u{1FFF}\u{200B}-\u{2027}\u{202A}-\u{202E}\
    \u{2030}-\u{205E}\u{2060}-\u{2FFF}\u{3001}-\u{9FA5}\u{AC00}-\u{D7FF}]+";
const DEEPSEEK_SIGNS: &str = "\\s?[!-/:-~\u{FF01}-\u{FF0F}\u{FF1A}-\u{FF5E}\u{2018}-\u{201F}、。]+";
/// Letters that have a case.
const DEEPSEEK_LETTERS: &str = "\\s?[A-Za-z\u{B5}\u{C0}-\u{D6}\u{D8}-\u{F6}\u{F8}-\u{1BA}\
    \u{1BC}-\u{1BF}\u{1C4}-\u{293}\u{295}-\u{2AF}\u{370}-\u{373}\u{376}\u{377}\u{37B}-\u{37D}\
    \u{37F}\u{386}\u{388}-\u{38A}\u{38C}\u{38E}-\u{3A1}\u{3A3}-\u{3F5}\u{3F7}-\u{481}\
    \u{48A}-\u{52F}\u{531}-\u{556}\u{10A0}-\u{10C5}\u{13A0}-\u{13F5}\u{13F8}-\u{13FD}\
    \u{1C90}-\u{1CBA}\u{1CBD}-\u{1CBF}\u{1D00}-\u{1D2B}\u{1D6B}-\u{1D77}\u{1D79}-\u{1D9A}\
    \u{1E00}-\u{1F15}\u{1F18}-\u{1F1D}\u{1F20}-\u{1F45}\u{1F48}-\u{1F4D}\u{1F50}-\u{1F57}\
    \u{1F59}\u{1F5B}\u{1F5D}\u{1F5F}-\u{1F7D}\u{1F80}-\u{1FB4}\u{1FB6}-\u{1FBC}\u{1FBE}\
    \u{1FC2}-\u{1FC4}\u{1FC6}-\u{1FCC}\u{1FD0}-\u{1FD3}\u{1FD6}-\u{1FDB}\u{1FE0}-\u{1FEC}\
    \u{1FF2}-\u{1FF4}\u{1FF6}-\u{1FFC}\u{2102}\u{2107}\u{210A}-\u{2113}\u{2115}\u{2119}-\u{211D}\
    \u{2124}\u{2126}\u{2128}\u{212A}-\u{212D}\u{212F}-\u{2134}\u{2139}\u{213C}-\u{213F}\
    \u{2145}-\u{2149}\u{214E}\u{2183}\u{2184}\u{2C00}-\u{2C7B}\u{2C7E}-\u{2CE4}\u{2CEB}-\u{2CEE}\
    \u{2CF2}\u{2CF3}\u{A640}-\u{A66D}\u{A680}-\u{A69B}\u{A722}-\u{A76F}\u{A771}-\u{A787}\
    \u{A78B}-\u{A78E}\u{AB70}-\u{ABBF}\u{FB00}-\u{FB06}\u{FB13}-\u{FB17}\u{FF21}-\u{FF3A}\
    \u{FF41}-\u{FF5A}\u{10400}-\u{1044F}\u{104B0}-\u{104D3}\u{104D8}-\u{104FB}\
    \u{10C80}-\u{10CB2}\u{10CC0}-\u{10CF2}\u{118A0}-\u{118DF}\u{1E900}-\u{1E943}]+";
const AFMOE_SCRIPTS: &str = "[\u{E40}-\u{EFF}\u{1000}-\u{109F}\u{1100}-\u{11FF}\u{1780}-\u{17FF}\
    \u{2F00}-\u{2FDF}\u{3040}-\u{30FF}\u{3400}-\u{4DBF}\u{4E00}-\u{D7FF}\u{E000}-\u{FAFF}\
    \u{FF65}-\u{FF9F}]+";
const YOUTU_SCRIPTS: &str = "[\u{AC00}-\u{D7A3}\u{3131}-\u{318E}]+|\
    [！…“”‘’—：；，\u{3001}-\u{303F}\u{FE30}-\u{FE4F}]+|[\u{3105}-\u{312F}]+|\
    [\u{4E00}-\u{9FA5}\u{3040}-\u{30FF}]+";

#[rustfmt::skip]
static SPLITS: &[GgufSplit] = &[
    // Also for a file that names none.
    row("default", &[r"[\p{P}$+<=>^~|]+", GPT2, DIGITS, THREE_ASCII_DIGITS]),

    row("gpt-2 phi-2 mpt olmo jais trillion gigachat a.x-4.0 mellum modern-bert exaone4 \
         granite-docling jina-es jina-de jina-v2-es jina-v2-de", &[GPT2]),
    GgufSplit { add_sep: true, ..row("roberta-bpe jina-v1-en jina-v2-code", &[GPT2]) },
    row("starcoder refact command-r smollm codeshell exaone minerva-7b mellum2", &[DIGIT, GPT2]),
    row("falcon", &[r"[\p{P}$+<=>^~|`]+", GPT2, THREE_ASCII_DIGITS]),
    row("chameleon", &[
        "<sentinel:[0-9]+>", "IMGIMG[A-I]{1,4}Z", r"[\t\n]|    |  ", DIGIT,
        r"[\p{P}!-/:-@\[-`{-~]", GPT2,
    ]).bos(),

    row("llama3 llama-v3 llama-bpe falcon3 falcon-h1 midm-2.0 lfm2 jina-v5-nano", &[LLAMA3])
        .whole().bos(),
    row("dbrx smaug-bpe chatglm-bpe", &[LLAMA3]),
    row("glm4 glm5", &[LLAMA3]).whole(),
    row("qwen2 deepseek-r1-qwen stablelm2 megrez kormo f2llmv2 domyn-edge hunyuan solar-open \
         grok-2 bailingmoe bailingmoe2 llada-moe", &[QWEN]),
    row("laguna", &[LINES, QWEN]),
    row("qwen35", &[or_spaces!(
        contraction!(), concat!(lead!(), r"[\p{L}\p{M}]+"), r"\p{N}",
        r" ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*"
    )]),
    row("k2-horizon", &[or_spaces!(
        contraction!(), concat!(lead!(), "[\\p{L}\\p{M}\u{200C}\u{200D}]+"), r"\p{N}{1,3}", signs!()
    )]),
    row("minicpm5", &[UP_TO_THREE_DIGITS, or_spaces!(contraction!(), words!(), r"\p{N}+", signs!())])
        .whole(),
    row("seed-coder", &[or_spaces!(contraction!(), words!(), r"\p{N}", r" ?[^\s\p{L}\p{N}]+")]),
    row("ufakzeka", &[or_spaces!(words!(), r"\p{N}", signs!())]),
    row("exaone-moe", &[or_spaces!(
        contraction!(), concat!(lead!(), r"\p{L}(?: ?\p{L}|\p{M})*"), r"\p{N}",
        r" ?[^\s\p{L}\p{N}]+[\r\n/]?"
    )]),
    row("jais-2", &[concat!(
        contraction!(), "|", words!(), r"|\p{N}{1,3}|", signs!(), r"|\s*[\r\n]+|",
        r"\s{512}(?!\S)|\s{256}(?!\S)|\s{128}(?!\S)|\s{64}(?!\S)|\s{32}(?!\S)|\s{16}(?!\S)|",
        r"\s{8}(?!\S)|\s{4}(?!\S)|\s{1,2}(?!\S)|\s"
    )]),
    row("kimi-k2", &[or_spaces!(
        concat!("[", han!(), "]+"), concat!(lead!(), r"[^\P{L}", han!(), "]+", contraction!(), "?"),
        r"\p{N}{1,3}", signs!()
    )]),

    row("gpt-4o llama4 kanana2 talkie minimax-m2", &[GPT4O]),
    row("inkling2 granite-embed-multi-97m", &[GPT4O]).whole(),
    row("tekken pixtral", &[TEKKEN]).whole().bos(),
    row("tekken-num3", &[or_spaces!(
        cased_words!(), r"\p{N}{1,3}(?=(?:\p{N}{3})*(?!\p{N}))", signs_and_slashes!()
    )]).whole().bos(),
    row("tiny_aya cohere2moe", &[
        THOUSANDS, or_spaces!(caseless_words!(), r"\p{N}{1,3}", signs_and_slashes!()),
    ]),
    row("youtu", &[YOUTU_SCRIPTS, or_spaces!(caseless_words!(), r"\p{N}", signs_and_slashes!())])
        .whole(),
    row("flint", &[
        UP_TO_THREE_DIGITS, KANJI_AND_KANA, or_spaces!(caseless_words!(), r" ?[\p{P}\p{S}]+[\r\n]*"),
    ]),

    row("deepseek-llm", &[
        LINE_END, DEEPSEEK_LETTERS, DEEPSEEK_SIGNS, r"\s+\z", DEEPSEEK_WIDE, DIGITS,
    ]),
    row("deepseek-coder", &[LINE_END, r"\s?\p{L}+", r"\s?\p{P}+", DEEPSEEK_WIDE, DIGIT]),
    row("deepseek-v3 hunyuan-dense hy_v4 joyai-llm", &DEEPSEEK),
    row("spark2_5", &[
        UP_TO_THREE_DIGITS, KANJI_AND_KANA,
        concat!(marked_words!(), r"| ?[\p{P}\p{S}]+|[\r\n]|\s+(?!\S)|\s+"), DIGIT,
    ]),
    row("afmoe", &[THOUSANDS, AFMOE_SCRIPTS, DEEPSEEK[2]]),

    row("bloom poro-chat gpt3-finnish", &[BLOOM]),
    row("viking", &[BLOOM, DIGIT]),
    row("superbpe", &[DIGITS, "(?=(?:[0-9]{3})+(?![0-9]))"]),
    row("zonos3", &[r"\p{N}{1,3}| ?[^\s\p{L}\p{N}]{2,}[\r\n/]*| +(?!\S)"]),

    // llama.cpp looks a run of line feeds up whole here, and Gemma's merges reach the same token.
    GgufSplit { forces_bos: true, ..row("gemma4 granite-embed-multi-311m", &[LINES]).characters() },
    row("sarvam-moe domyn-small", &[LINES]).characters(),
];

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn no_name_has_two_rows() {
        let mut seen = HashSet::new();
        for name in SPLITS.iter().flat_map(|split| split.names.split(' ')) {
            assert!(!name.is_empty() && seen.insert(name), "{name:?}");
        }
    }

    #[test]
    #[cfg(feature = "oniguruma")]
    fn every_regex_compiles() {
        for regex in SPLITS.iter().flat_map(|split| split.regexes) {
            crate::text::regex::Matcher::new(&Pattern::Oniguruma((*regex).into())).unwrap();
        }
    }
}
