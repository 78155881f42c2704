//! Compiles a chain of splits into one pair of tables, which split a text with no branch on it.
//!
//! A regex engine tries one way, fails, and backs up, because it does not know what comes next. So
//! a first pass runs *backward*, and leaves at each byte a state that says which ways can succeed
//! from there. A second pass runs *forward*, takes the way that the engine would end up with, and
//! marks where pieces start. Such a pair of automata is called a bimachine. Each pass is one lookup
//! for each byte, whatever the regexes, and however many of them there are.
//!
//! | File | Job |
//! |---|---|
//! | `syntax` | a regex as a tree, if its engine's reading of it is certain |
//! | `alphabet` | the classes of characters that a chain tells apart |
//! | `program` | one split as a bimachine |
//! | `bimachine` | chains bimachines, shrinks them, and judges cuts |
//! | `lanes` | the two passes over a text |
//! | `marks` | their result |

mod alphabet;
mod bimachine;
mod lanes;
mod marks;
mod program;
mod syntax;
#[cfg(test)]
pub mod testing;
#[cfg(test)]
mod tests;

use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use alphabet::Alphabet;
use bimachine::Bimachine;
use lanes::DenseTables;
pub use marks::Marks;
pub use syntax::Tree;

use crate::base::simd::Backend;

/// Why a split has no table. It completes "it is slow because of ...".
pub type Obstacle = &'static str;

const TOO_LARGE: Obstacle = "more states than the tables can hold";

/// One split: a pattern, and what becomes of the stretches that it matches and of those between.
/// Each array is indexed by whether a stretch is a match.
pub struct SplitBy {
    pub tree: Tree,
    /// Whether two stretches in a row make one piece.
    pub joins: [[bool; 2]; 2],
    /// Whether a stretch is dropped. One that is must not join any other.
    pub drops: [bool; 2],
}

impl SplitBy {
    /// Each match is a piece, and the rest is dropped.
    pub fn matches_of(tree: Tree) -> Self {
        Self { tree, joins: [[false; 2]; 2], drops: [true, false] }
    }
}

/// What can become of two neighbouring characters.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Outcomes {
    /// In some text they stay in one piece.
    pub joined: bool,
    /// In some text a piece ends between them.
    pub parted: bool,
}

/// A chain of splits, each of which divides the pieces of the one before.
pub struct SplitTable {
    alphabet: Alphabet,
    machine: Bimachine,
    dense: DenseTables,
    /// For each pair of classes, [`SplitTable::outcomes`] as bits, or 0 until it is asked for.
    verdicts: Box<[AtomicU8]>,
    /// For each class, [`SplitTable::keeps`].
    keeps: Vec<&'static [bool]>,
}

impl SplitTable {
    /// With `takes_pieces`, the text may come divided already.
    pub fn new(splits: &[SplitBy], takes_pieces: bool) -> Result<Self, Obstacle> {
        let alphabet = Alphabet::new(splits.iter().map(|split| &split.tree))?;
        let classes = alphabet.len();
        let mut machine = Bimachine::of_given_pieces(classes, takes_pieces);
        for split in splits {
            let next = program::compile(split, &alphabet)?.minimized();
            machine = machine.then(&next)?.minimized();
        }
        let dense = DenseTables::new(&machine)?;
        let verdicts = bytemuck::zeroed_slice_box(classes * classes);
        let keeps = (0..classes).map(|class| machine.keeps(class)).collect();
        Ok(Self { alphabet, machine, dense, verdicts, keeps })
    }

    /// Marks the pieces of `text`. `given` are the places where a piece starts already, and must be
    /// empty unless the table takes pieces.
    #[inline]
    pub fn mark(&self, text: &str, given: &[u32], out: &mut Marks) -> crate::Result<()> {
        self.mark_on(Backend::chosen(), text, given, out)
    }

    #[inline]
    pub fn mark_on(
        &self,
        backend: Backend,
        text: &str,
        given: &[u32],
        out: &mut Marks,
    ) -> crate::Result<()> {
        self.dense.mark(backend, &self.alphabet, text, given, out)
    }

    /// What the chain can do to the neighbours `a` and `b`, in any text. `None` if a cut between
    /// them may change the pieces elsewhere.
    pub fn outcomes(&self, a: char, b: char) -> Option<Outcomes> {
        const KNOWN: u8 = 4;
        let [a, b] = [a, b].map(|c| self.alphabet.class_of(c));
        let slot = &self.verdicts[a * self.alphabet.len() + b];
        let mut bits = slot.load(Relaxed);
        if bits == 0 {
            let Outcomes { joined, parted } = self.machine.outcomes(a, b).unwrap_or_default();
            bits = KNOWN | u8::from(joined) | u8::from(parted) << 1;
            slot.store(bits, Relaxed);
        }
        (bits != KNOWN).then_some(Outcomes { joined: bits & 1 != 0, parted: bits & 2 != 0 })
    }

    /// The possible answers to "is `c` in a piece?", over all the texts that contain `c`.
    pub fn keeps(&self, c: char) -> &'static [bool] {
        self.keeps[self.alphabet.class_of(c)]
    }
}

/// Numbers distinct values in the order in which they are first seen.
struct Numbering<T> {
    values: Vec<T>,
    numbers: foldhash::HashMap<T, usize>,
}

impl<T: Clone + Eq + std::hash::Hash> Numbering<T> {
    fn new() -> Self {
        Self { values: Vec::new(), numbers: Default::default() }
    }

    /// A numbering in which `first` is 0.
    fn starting_with(first: T) -> Self {
        let mut numbering = Self::new();
        numbering.number(&first);
        numbering
    }

    fn number(&mut self, value: &T) -> usize {
        if let Some(&number) = self.numbers.get(value) {
            return number;
        }
        self.numbers.insert(value.clone(), self.values.len());
        self.values.push(value.clone());
        self.values.len() - 1
    }

    fn len(&self) -> usize {
        self.values.len()
    }
}
