//! A regex must match as its own library's engine does, whether or not it became an automaton or
//! a table, and a text must have the same matches when it is cut where either allows a safe cut.
#![no_main]

use std::ops::Range;

use huozi::internals::text::regex::table::{Marks, SplitBy, SplitTable};
use huozi::internals::text::regex::{Matcher, Pattern};
use libfuzzer_sys::fuzz_target;

/// Each byte of a pattern stands for one of these, so that most patterns compile.
const SYNTAX: &str = r"a b s t ' 1 活 \x20 \n . | | | + + * ? ?+ ++ +? {2} {1,3} ( (?: (?i: (?= (?! (?<= (?> ) ) )
    [ [^ ] ] - ^ $ \z \b \s \S \d \w \W \p{L} \p{Lu} \P{N} \p{Han} [a-t] [^\s\p{L}] [\r\n] \x{e9} \u00e9 \. \\
    |\s+(?!\S)|\s+ \s+(?!\S) (?i:'s|'t|'re|'ve|'m|'ll|'d) (?:a|ab) (?:\s|b) (?<! \B *? [\p{L}&&[^a]]
    (?i) (?i:[^s])";
const LETTERS: &str = "aabbstS'1٣活 \u{a0}\n\r.éßſK\u{301}_-";

fn matches(matcher: &Matcher, text: &str) -> Option<Vec<Range<usize>>> {
    let mut found = Vec::new();
    let keep = |range| {
        found.push(range);
        Ok(())
    };
    matcher.each(text, keep).ok()?;
    found.retain(|range| !range.is_empty());
    Some(found)
}

fn expected(pattern: &Pattern, text: &str) -> Option<Vec<Range<usize>>> {
    let mut found: Vec<_> = match pattern {
        Pattern::Oniguruma(source) => {
            let engine = onig::Regex::new(source).ok()?;
            engine.find_iter(text).map(|(start, end)| start..end).collect()
        }
        Pattern::Tiktoken(source) => {
            let engine = fancy_regex::Regex::new(source).ok()?;
            let all = engine.find_iter(text).map(|found| Some(found.ok()?.range()));
            all.collect::<Option<_>>()?
        }
        Pattern::Literal(_) => unreachable!(),
    };
    found.retain(|range| !range.is_empty());
    Some(found)
}

fuzz_target!(|data: &[u8]| {
    let &[head, ref rest @ ..] = data else { return };
    let Some((source, text)) = rest.split_at_checked(usize::from(head / 2) % 10 + 1) else {
        return;
    };
    let (syntax, letters) =
        (Vec::from_iter(SYNTAX.split_whitespace()), Vec::from_iter(LETTERS.chars()));
    let source = source.iter().map(|&byte| syntax[usize::from(byte) % syntax.len()]).collect();
    let text: String =
        text.iter().take(16).map(|&byte| letters[usize::from(byte) % letters.len()]).collect();
    let pattern = [Pattern::Oniguruma, Pattern::Tiktoken][usize::from(head % 2)](source);
    let Ok(matcher) = Matcher::new(&pattern) else {
        return;
    };
    let Some((found, expected)) = matches(&matcher, &text).zip(expected(&pattern, &text)) else {
        return;
    };
    assert_eq!(found, expected, "{pattern:?} in {text:?}");
    let table =
        matcher.tree().and_then(|tree| SplitTable::new(&[SplitBy::matches_of(tree)], false));
    if let Ok(table) = &table {
        let mut marks = Marks::default();
        table.mark(&text, &[], &mut marks).unwrap();
        assert_eq!(Vec::from_iter(marks.pieces()), expected, "table of {pattern:?} in {text:?}");
    }
    for (a, (at, b)) in text.chars().zip(text.char_indices().skip(1)) {
        let outcomes = table.as_ref().ok().and_then(|table| table.outcomes(a, b));
        if matcher.is_safe_cut(a, b) || outcomes.is_some_and(|outcomes| !outcomes.joined) {
            let (head, tail) = (matches(&matcher, &text[..at]), matches(&matcher, &text[at..]));
            let tail = tail.unwrap().into_iter().map(|range| range.start + at..range.end + at);
            let joined: Vec<_> = head.unwrap().into_iter().chain(tail).collect();
            assert_eq!(joined, found, "{pattern:?} in {text:?}, cut at {at}");
        }
    }
});
