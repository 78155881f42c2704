//! Tables against the engines that they stand in for, on every back end.

use std::ops::Range;

use super::testing::{random_regex, random_text, rounds};
use super::*;

type ReferenceEngine = Box<dyn Fn(&str) -> Option<Vec<Range<usize>>>>;

/// What finds the matches of `source`, unless it gives up.
fn engine(source: &str, oniguruma: bool) -> Option<ReferenceEngine> {
    if oniguruma {
        #[cfg(not(feature = "oniguruma"))]
        return None;
        #[cfg(feature = "oniguruma")]
        {
            let engine = crate::text::regex::oniguruma::compile(source).ok()?;
            return Some(Box::new(move |text| {
                let find = |from| crate::text::regex::oniguruma::find(&engine, text, from).ok();
                all_matches(text, &find)
            }));
        }
    }
    let engine = fancy_regex::Regex::new(source).ok()?;
    Some(Box::new(move |text| {
        all_matches(text, &|from| Some(engine.find_from_pos(text, from).ok()?.map(|m| m.range())))
    }))
}

/// The matches that are not empty.
fn all_matches(
    text: &str,
    find: &dyn Fn(usize) -> Option<Option<Range<usize>>>,
) -> Option<Vec<Range<usize>>> {
    let mut all = Vec::new();
    let mut from = 0;
    while from < text.len()
        && let Some(found) = find(from)?
    {
        from = found.end;
        match found.is_empty() {
            true => from += text[from..].chars().next().map_or(1, char::len_utf8),
            false => all.push(found),
        }
    }
    Some(all)
}

fn table(source: &str, oniguruma: bool) -> Result<SplitTable, Obstacle> {
    SplitTable::new(&[SplitBy::matches_of(Tree::of_regex(source, oniguruma)?)], false)
}

fn pieces(table: &SplitTable, backend: Backend, text: &str) -> Vec<Range<usize>> {
    let mut marks = Marks::default();
    table.mark_on(backend, text, &[], &mut marks).unwrap();
    marks.pieces().collect()
}

#[test]
fn random_regexes_match_as_in_their_engines() {
    let backends = Backend::available();
    let mut valid = 0;
    let mut tabled = 0;
    for seed in 0..rounds(300) {
        let mut rng = fastrand::Rng::with_seed(seed);
        let source = random_regex(&mut rng, seed as usize % 3);
        let oniguruma = rng.bool();
        let Some(engine) = engine(&source, oniguruma) else { continue };
        valid += 1;
        let Ok(table) = table(&source, oniguruma) else { continue };
        tabled += 1;
        for round in 0..40 {
            let text = random_text(&mut rng, if round < 37 { 12 } else { 200 });
            let Some(expected) = engine(&text) else { continue };
            let found = pieces(&table, backends[round % backends.len()], &text);
            assert_eq!(found, expected, "{source} (Oniguruma: {oniguruma}) in {text:?}");
        }
    }
    assert!(tabled * 2 > valid, "only {tabled} of {valid} have a table");
}

/// The end of a run decides how it starts, and its start how it ends, so no lane can guess right.
#[test]
fn lanes_that_guess_wrong_are_corrected() {
    let source = r"\d{1,3}(?=(?:\d{3})*\b)|é{1,7}|\s*\n|\s";
    let table = table(source, false).unwrap();
    let engine = engine(source, false).unwrap();
    for len in [0, 1, 63, 64, 127, 128, 129, 511, 512, 700, 2047, 2048, 2700] {
        for text in ["1".repeat(len), "é".repeat(len), " ".repeat(len) + "\n  a"] {
            let expected = engine(&text).unwrap();
            for backend in Backend::available() {
                assert_eq!(pieces(&table, backend, &text), expected, "{len} {backend:?}");
            }
        }
    }
}

#[cfg(feature = "oniguruma")]
#[test]
fn word_classes_hold_what_they_do_in_oniguruma() {
    let text = String::from_iter('\0'..=char::MAX);
    for source in [r"\w+", r"[^\w\s]+"] {
        let found = pieces(&table(source, true).unwrap(), Backend::chosen(), &text);
        assert_eq!(Some(found), engine(source, true).unwrap()(&text), "{source}");
    }
}

#[cfg(feature = "oniguruma")]
#[test]
fn caseless_classes_hold_what_they_do_in_oniguruma() {
    let text = String::from_iter('\0'..='\u{1FFFF}') + "ss SS ffi ʼn";
    for source in [r"(?i)\p{Lu}+", r"(?i)\P{Ll}", r"(?i)[^\s\p{L}\p{N}]+", r"(?i)[^\p{Lu}]"] {
        let found = pieces(&table(source, true).unwrap(), Backend::chosen(), &text);
        assert_eq!(Some(found), engine(source, true).unwrap()(&text), "{source}");
    }
}

#[test]
fn what_has_no_table_is_named() {
    for (source, obstacle) in [
        (r"(a)\1", "back-reference"),
        (r"(?<=ab)c", "look-behind"),
        (r"(?:a*)+", "can be empty"),
        (r"(?i:ss)", "ligature"),
        (r"[ab]{20}a", "more states"),
        (r"a{5000}", "more states"),
    ] {
        assert!(table(source, true).err().is_some_and(|why| why.contains(obstacle)), "{source}");
    }
}
