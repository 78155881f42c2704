//! The trie and its lattice against a plain map.

use std::collections::HashMap;

use fastrand::Rng;

use super::lattice::{Judge, Lattice};
use super::*;

fn random_text(rng: &mut Rng, alphabet: &[char], max_len: usize) -> String {
    (0..rng.usize(1..=max_len)).map(|_| rng.choice(alphabet).unwrap()).collect()
}

/// A trie of random keys, some of them repeated, and the map that it should equal.
fn random_trie(rng: &mut Rng, alphabet: &[char], count: u32) -> (Trie, HashMap<String, u32>) {
    let entries: Vec<_> = (0..count).map(|value| (random_text(rng, alphabet, 5), value)).collect();
    let trie = Trie::new(entries.iter().map(|(key, value)| (key.as_str(), *value))).unwrap();
    (trie, entries.into_iter().collect())
}

#[test]
fn walks_find_exactly_the_keys() {
    let mut rng = Rng::with_seed(1);
    let wide: Vec<char> = ('一'..).take(300).collect();
    for alphabet in [&['a'][..], &['\0', 'a', 'é', '活', '🦊'], &wide] {
        for count in [0, 1, 30, 3000] {
            let (trie, model) = random_trie(&mut rng, alphabet, count);
            for (key, &value) in &model {
                assert_eq!(trie.view().get(key), Some(value));
                let node = trie.view().descend(key).unwrap();
                assert_eq!(trie.label(node.slot), key.chars().last());
            }
            for _ in 0..200 {
                let text = random_text(&mut rng, alphabet, 6) + "?a";
                let ends = (1..=text.len()).filter(|&end| text.is_char_boundary(end));
                let expected = ends.filter_map(|end| Some((end, *model.get(&text[..end])?)));
                assert!(trie.prefixes(&text).eq(expected), "{text:?}");
            }
        }
    }
}

#[test]
fn an_empty_key_never_matches() {
    let trie = Trie::new([("", 1), ("a", 2)].into_iter()).unwrap();
    assert_eq!(trie.view().get(""), None);
    assert!(trie.prefixes("ab").eq([(1, 2)]));
}

/// A key costs its value, and the cheapest path wins.
struct Cheapest;

const UNKNOWN_COST: u32 = 1000;

impl Judge for Cheapest {
    type Score = u32;
    const UNREACHED: u32 = u32::MAX;

    fn offer(&mut self, held: &mut u32, before: u32, key: TrieState, single: bool) -> bool {
        let cost = match key.value {
            NONE if single => UNKNOWN_COST,
            NONE => return false,
            value => value,
        };
        let wins = before + cost < *held;
        *held = (before + cost).min(*held);
        wins
    }
}

/// Tries every segmentation of an ASCII text.
fn least_cost(model: &HashMap<String, u32>, text: &str) -> u32 {
    let costs = (1..=text.len()).filter_map(|len| {
        let cost = model.get(&text[..len]).copied().or((len == 1).then_some(UNKNOWN_COST))?;
        Some(cost + least_cost(model, &text[len..]))
    });
    costs.min().unwrap_or(0)
}

#[test]
fn the_lattice_finds_the_best_of_all_segmentations() {
    let mut rng = Rng::with_seed(2);
    let mut lattice = Lattice::default();
    for _ in 0..300 {
        let (trie, model) = random_trie(&mut rng, &['a', 'b'], 15);
        let text = random_text(&mut rng, &['a', 'b', 'a', 'b', 'c'], 10);
        let score = lattice.search(trie.view(), &text, &mut Cheapest, 0, &|| false).unwrap();
        assert_eq!(score, least_cost(&model, &text));

        let mut rest = text.len();
        let mut path_cost = 0;
        for (range, cell) in lattice.backwards() {
            assert_eq!(range.end as usize, rest);
            let key = &text[range.start as usize..rest];
            assert_eq!(cell.value, model.get(key).copied().unwrap_or(NONE));
            path_cost += cell.value.min(UNKNOWN_COST);
            rest -= key.len();
        }
        assert_eq!((rest, path_cost), (0, score));
    }
}
