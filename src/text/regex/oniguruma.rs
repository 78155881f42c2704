//! Oniguruma, the C library that tokenizers matches the regexes of `tokenizer.json` with.

use onig::{MatchParam, Regex, Region, SearchOptions};

use super::SearchResult;
use crate::base::lazy::without_fork;

/// The crate compiles under a global lock, which the child of a `fork` must not inherit.
pub fn compile(source: &str) -> Result<Regex, String> {
    without_fork(|| Regex::new(source)).map_err(|error| error.to_string())
}

/// Whether `regex` matches all of a text that is just `c`.
pub fn matches_char(regex: &Regex, c: char) -> bool {
    regex.is_match(c.encode_utf8(&mut [0; 4]))
}

/// The first match in `text` that starts at or after the byte `from`.
pub fn find(regex: &Regex, text: &str, from: usize) -> SearchResult {
    let mut region = Region::new();
    let found = regex.search_with_param(
        text,
        from,
        text.len(),
        SearchOptions::SEARCH_OPTION_NONE,
        Some(&mut region),
        MatchParam::default(),
    )?;
    Ok(found.and_then(|_| region.pos(0)).map(|(start, end)| start..end))
}
