//! Random chains: their tables against their stages one by one, and their cuts against whole texts.

use std::num::NonZeroUsize;

use super::*;
use crate::pipeline::pretokenize::fast::Spans;
use crate::text::regex::table::testing::{random_regex, random_text, rounds};

fn random_step(rng: &mut fastrand::Rng) -> PreTokenizerSpec {
    use Behavior::*;
    use PreTokenizerSpec::*;
    let behaviors = [Removed, Isolated, Isolated, MergedWithPrevious, MergedWithNext, Contiguous];
    let behavior = rng.choice(behaviors).unwrap();
    let pattern = match rng.usize(..20) {
        0 => return Bert,
        1 => return ByteLevel { add_prefix_space: rng.bool(), use_regex: rng.bool() },
        2 => return CharDelimiterSplit { delimiter: 'a' },
        3 => return Digits { individual: rng.bool() },
        4 => return FixedLength { length: NonZeroUsize::new(rng.usize(1..4)).unwrap() },
        5 => {
            let prepend = rng.choice([Prepend::Always, Prepend::Never]).unwrap();
            return Metaspace { replacement: '▁', prepend, split: rng.bool() };
        }
        6 => return Punctuation { behavior },
        7 => return Whitespace,
        8 => return WhitespaceSplit,
        9 => Pattern::Literal(rng.choice(["", " ", "aa", "ab", "活"]).unwrap().to_owned()),
        10 => Pattern::Tiktoken(rng.choice(known::MATCHING_ALL).unwrap().to_owned()),
        11..14 => Pattern::Tiktoken(random_regex(rng, 0)),
        14 | 15 => return UnicodeScripts,
        _ => Pattern::Oniguruma(random_regex(rng, 0)),
    };
    Split { pattern, behavior, invert: rng.usize(..4) == 0 }
}

fn pieces(chain: &PreTokenizers, text: &str, edges: Edges) -> Vec<String> {
    let mut spans = Spans::default();
    spans.split(chain, TrackedStr::untracked(text), edges, None, &mut Pieces::default()).unwrap();
    (0..spans.len()).map(|index| spans.padded()[spans.range(index)].to_owned()).collect()
}

/// Checks each cut that `chain` calls safe, and returns how many there are.
fn check_cuts(chain: &PreTokenizers, text: &str, whole: &[String], name: &str) -> usize {
    let mut safe_cuts = 0;
    for (a, (at, b)) in text.chars().zip(text.char_indices().skip(1)) {
        let start = match chain.judge_cut(a, b) {
            CutVerdict::Unsafe => continue,
            CutVerdict::Between(start) => start,
            CutVerdict::Inside(_) => Start::InsidePiece,
        };
        let mut apart = pieces(chain, &text[..at], Edges { start: Start::Segment, open_end: true });
        let mut tail = pieces(chain, &text[at..], Edges { start, open_end: false }).into_iter();
        if start == Start::InsidePiece {
            *apart.last_mut().unwrap() += &tail.next().unwrap();
        }
        apart.extend(tail);
        assert_eq!(apart, whole, "{name} on {text:?}, cut at {at} as {start:?}");
        safe_cuts += 1;
    }
    safe_cuts
}

#[test]
fn tables_give_the_pieces_of_the_stages_and_their_cuts_are_safe() {
    let mut tabled = 0;
    let mut safe_cuts = 0;
    for seed in 0..rounds(150) {
        let mut rng = fastrand::Rng::with_seed(seed);
        let steps: Vec<_> = (0..rng.usize(1..5)).map(|_| random_step(&mut rng)).collect();
        let Ok(chain) = PreTokenizers::new(&steps, false) else { continue };
        let oracle = PreTokenizers::new(&steps, false).unwrap().with_tables(TableUse::Never);
        tabled += u64::from(chain.obstacle().is_none());
        let name = format!("{steps:?}");
        for round in 0..30 {
            let text = random_text(&mut rng, if round < 27 { 10 } else { 100 });
            // A backtracking engine may give up.
            let view = TrackedStr::untracked(&text);
            if oracle.split(view, Edges::default(), &mut Pieces::default()).is_err() {
                break;
            }
            let expected = pieces(&oracle, &text, Edges::default());
            assert_eq!(pieces(&chain, &text, Edges::default()), expected, "{name} on {text:?}");
            if round < 27 {
                safe_cuts += check_cuts(&chain, &text, &expected, &name);
            }
        }
    }
    assert!(tabled * 2 > rounds(150), "only {tabled} chains have tables");
    assert!(safe_cuts > 1000, "only {safe_cuts} safe cuts");
}

#[test]
fn a_split_into_characters_can_be_cut_anywhere() {
    let pattern = Pattern::Literal(String::new());
    for step in [
        PreTokenizerSpec::Split { pattern, behavior: Behavior::Isolated, invert: false },
        PreTokenizerSpec::FixedLength { length: NonZeroUsize::MIN },
    ] {
        let chain = PreTokenizers::new(&[step], false).unwrap();
        assert_eq!(chain.judge_cut('A', 'C'), CutVerdict::Between(Start::NEW_PIECE));
    }
}
