//! Random regexes and texts, for differential tests.

const LEAVES: &str = r"a a b s t S ' 1 活 é \x20 \x20 \n . \s \s \S \d \w \W \h \p{L} \p{Lu} \p{Ll} \p{N}
    \P{N} \p{P} \p{Han} [a-t] [ab] [^\s\p{L}] [\r\n] \x{e9} \u00e9 \. ] } [\w.] [^\w\s] [\p{L}&&[^\p{Han}]] [^(\s|[.,!。])]
    [[:alpha:]] [\x00-\x1f\x7f-\x9f] (?i:s) (?i:[sk]) (?i:'s|'t|'ll) (?i:ab) (?i:s\s)
    (?i:\p{Lu}) (?i:s\ws) (?i:[^s]) (?i:[^\s\p{Ll}]) (?i:[^[^ß]])";
const ANCHORS: &str = r"^ $ \A \z \Z \b \b \B (?<=a) (?<!\s) (?<![\p{L}1]) (?!\S)";
const REPEATS: &str = "+ + + * * ? ? ++ *+ ?+ +? *? ?? {2} {1,3} {2,} {0,2} {1,2}? {1,2}+";
const GROUPS: [&str; 8] = ["(?:", "(?:", "(", "(?>", "(?>", "(?=", "(?!", "(?i:"];

const CHARS: &str = "aaabbssttSSlKk''112٣²½活字あ，。    \n\n\r\t\u{a0}\u{85}.,!(]}_-éÉſßﬆ\u{212a}\u{301}\
    \u{200d}\0\u{7f}\u{9f}▁🦊𠀀";

fn any_of(words: &'static str, rng: &mut fastrand::Rng) -> &'static str {
    rng.choice(Vec::from_iter(words.split_whitespace())).expect("some words")
}

/// A regex with groups up to `depth` deep. Its engine may refuse it.
pub fn random_regex(rng: &mut fastrand::Rng, depth: usize) -> String {
    let item = |rng: &mut fastrand::Rng| {
        let atom = match rng.usize(..10) {
            0 => return any_of(ANCHORS, rng).to_owned(),
            1 | 2 if depth > 0 => {
                format!("{}{})", GROUPS[rng.usize(..GROUPS.len())], random_regex(rng, depth - 1))
            }
            _ => any_of(LEAVES, rng).to_owned(),
        };
        if rng.bool() { atom + any_of(REPEATS, rng) } else { atom }
    };
    let choices = (0..rng.usize(1..4)).map(|_| (0..rng.usize(1..4)).map(|_| item(rng)).collect());
    choices.collect::<Vec<String>>().join("|")
}

/// A text of up to `most` characters. They are of few kinds, so that rare neighbours meet often.
pub fn random_text(rng: &mut fastrand::Rng, most: usize) -> String {
    let all = Vec::from_iter(CHARS.chars());
    let chars: Vec<_> = (0..rng.usize(1..9)).map(|_| all[rng.usize(..all.len())]).collect();
    (0..rng.usize(1..=most)).map(|_| chars[rng.usize(..chars.len())]).collect()
}

/// How many random cases a test tries: `usual`, times the variable `HUOZI_TEST_ROUNDS`.
pub fn rounds(usual: u64) -> u64 {
    let factor = std::env::var("HUOZI_TEST_ROUNDS").ok().and_then(|factor| factor.parse().ok());
    usual * factor.unwrap_or(1)
}
