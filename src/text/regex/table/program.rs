//! Turns one split into a bimachine.
//!
//! The pattern is first compiled as for a backtracking engine. A backward state then records how
//! that engine would fare at each instruction that takes a character. From that follows, with no
//! search, the way it would go from any other instruction. A forward state is the instruction that
//! the current match has reached.

use super::alphabet::Alphabet;
use super::bimachine::{Bimachine, CharMark, Step, check_size};
use super::syntax::Tree;
use super::{Numbering, Obstacle, SplitBy, TOO_LARGE};

/// The most instructions, with counted repeats written out.
const MAX_INSTRUCTIONS: usize = 1000;

/// Each holds the indices of the instructions that come after it.
#[derive(Clone, Copy)]
enum Instruction {
    Match,
    /// An index into [`Program::takes`].
    Take(usize),
    /// Tries the first, and then the second.
    Fork(usize, usize),
    Ahead {
        inner: usize,
        wanted: bool,
        next: usize,
    },
    /// `test` is an index into [`Program::behind`].
    Behind {
        test: usize,
        wanted: bool,
        next: usize,
    },
    EnterAtomic(usize),
    LeaveAtomic(usize),
}

/// What comes of running the engine from some instruction, at some place in a text.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Way {
    /// It fails, and may not back up into this many of the atomic groups that it is in.
    Fails(u8),
    /// The match ends at this place.
    Ends,
    /// The match goes on, by this entry of [`Program::takes`].
    Takes(u16),
}

const FAILS: Way = Way::Fails(0);

struct Program<'a> {
    alphabet: &'a Alphabet,
    instructions: Vec<Instruction>,
    /// For each instruction that takes a character: the classes it accepts, and what comes next.
    takes: Vec<(Vec<bool>, usize)>,
    /// For each look-behind, the classes that it tests for.
    behind: Vec<Vec<bool>>,
}

/// A forward state.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Attempt {
    /// The next instruction, if the last character was part of a match.
    resume: Option<usize>,
    /// What the look-behinds see of the last character.
    context: usize,
}

pub fn compile(split: &SplitBy, alphabet: &Alphabet) -> Result<Bimachine, Obstacle> {
    let instructions = vec![Instruction::Match];
    let mut program = Program { alphabet, instructions, takes: Vec::new(), behind: Vec::new() };
    let start = program.add(&split.tree, 0)?;

    // A context is the look-behinds' answers. Context 0 is also that of the start of a text.
    let mut contexts = Numbering::starting_with(vec![false; program.behind.len()]);
    let answers = |class: usize| program.behind.iter().map(|held| held[class]).collect();
    let context_of: Vec<_> = (0..alphabet.len()).map(|c| contexts.number(&answers(c))).collect();

    // A backward state is the way from each of `takes`, and the context that its character makes.
    let mut futures = Numbering::starting_with((vec![FAILS; program.takes.len()], 0));
    let mut backward = Vec::new();
    // By backward state, context and instruction.
    let mut ways: Vec<Vec<Vec<Way>>> = Vec::new();
    while let Some((future, _)) = futures.values.get(ways.len()) {
        let here: Vec<_> = contexts.values.iter().map(|seen| program.ways(future, seen)).collect();
        for (class, &context) in context_of.iter().enumerate() {
            let takes = (0..).zip(&program.takes);
            let earlier = takes.map(|(take, (accepts, next))| match here[context][*next] {
                _ if !accepts[class] => FAILS,
                Way::Fails(groups) => Way::Fails(groups),
                _ => Way::Takes(take),
            });
            backward.push(futures.number(&(earlier.collect(), context)) as u16);
        }
        ways.push(here);
        check_size(futures.len(), alphabet.len().max(contexts.len() * program.takes.len() / 4))?;
    }

    let mut states = Numbering::starting_with(Attempt { resume: None, context: 0 });
    let mut forward = Vec::new();
    while let Some(&attempt) = states.values.get(forward.len()) {
        let row = ways.iter().zip(&futures.values).map(|(ways, &(_, context))| {
            let ways = &ways[attempt.context];
            let (mark, take) = step(split, attempt.resume.map(|at| ways[at]), ways[start]);
            let resume = take.map(|take| program.takes[usize::from(take)].1);
            Step { mark, next: states.number(&Attempt { resume, context }) as u16 }
        });
        forward.push(row.collect());
        check_size(futures.len(), states.len())?;
    }
    Ok(Bimachine { classes: alphabet.len(), symbols: alphabet.len(), backward, forward })
}

/// The mark of a character, and the entry of [`Program::takes`] by which a match takes it. `current`
/// is the way of the match that took the last character, and `fresh` that of one which starts here.
fn step(split: &SplitBy, current: Option<Way>, fresh: Way) -> (CharMark, Option<u16>) {
    let joins = |left: bool, right: bool| split.joins[usize::from(left)][usize::from(right)];
    let (is_joined, take) = match (current, fresh) {
        (Some(Way::Takes(take)), _) => (true, Some(take)),
        (_, Way::Takes(take)) => (joins(current.is_some(), true), Some(take)),
        // No empty match counts where another match has just ended.
        (Some(_), _) => (joins(true, false), None),
        (None, Way::Ends) => (joins(false, true) && joins(true, false), None),
        (None, Way::Fails(_)) => (true, None),
    };
    let mark = match is_joined {
        _ if split.drops[usize::from(take.is_some())] => CharMark::Dropped,
        true => CharMark::Continues,
        false => CharMark::Starts,
    };
    (mark, take)
}

impl Program<'_> {
    fn push(&mut self, instruction: Instruction) -> Result<usize, Obstacle> {
        self.instructions.push(instruction);
        Some(self.instructions.len() - 1).filter(|&at| at < MAX_INSTRUCTIONS).ok_or(TOO_LARGE)
    }

    /// Adds instructions that match `tree` and go on to `next`, and returns the first.
    fn add(&mut self, tree: &Tree, next: usize) -> Result<usize, Obstacle> {
        match *tree {
            Tree::Char(ref leaf) => {
                self.takes.push((self.alphabet.classes_in(leaf), next));
                self.push(Instruction::Take(self.takes.len() - 1))
            }
            Tree::Sequence(ref items) => {
                items.iter().try_rfold(next, |next, item| self.add(item, next))
            }
            Tree::Choice(ref choices) => {
                let (last, others) = choices.split_last().expect("two choices or more");
                others.iter().try_rfold(self.add(last, next)?, |later, choice| {
                    let first = self.add(choice, next)?;
                    self.push(Instruction::Fork(first, later))
                })
            }
            Tree::Repeat { ref child, min, max, greedy } => {
                let fork = |again| match greedy {
                    true => Instruction::Fork(again, next),
                    false => Instruction::Fork(next, again),
                };
                let (optional, required) = match max {
                    Some(max) => {
                        let optional = (min..max).try_fold(next, |later, _| {
                            let again = self.add(child, later)?;
                            self.push(fork(again))
                        });
                        (optional?, min)
                    }
                    None => {
                        // The body of the loop serves as the last of the required copies too.
                        let choice = self.push(Instruction::Match)?;
                        let again = self.add(child, choice)?;
                        self.instructions[choice] = fork(again);
                        if min == 0 { (choice, 0) } else { (again, min - 1) }
                    }
                };
                (0..required).try_fold(optional, |later, _| self.add(child, later))
            }
            Tree::Atomic(ref child) => {
                let leave = self.push(Instruction::LeaveAtomic(next))?;
                let inner = self.add(child, leave)?;
                self.push(Instruction::EnterAtomic(inner))
            }
            Tree::Ahead { ref child, wanted } => {
                let inner = self.add(child, 0)?;
                self.push(Instruction::Ahead { inner, wanted, next })
            }
            Tree::Behind { ref leaf, wanted } => {
                self.behind.push(self.alphabet.classes_in(leaf));
                self.push(Instruction::Behind { test: self.behind.len() - 1, wanted, next })
            }
        }
    }

    /// The way from each instruction, given that from each of `takes`, and the look-behinds'
    /// answers.
    fn ways(&self, future: &[Way], seen: &[bool]) -> Vec<Way> {
        let mut known = vec![None; self.instructions.len()];
        (0..known.len()).map(|at| self.way(at, future, seen, &mut known)).collect()
    }

    /// The recursion ends because every loop takes a character.
    fn way(&self, at: usize, future: &[Way], seen: &[bool], known: &mut [Option<Way>]) -> Way {
        if let Some(way) = known[at] {
            return way;
        }
        let mut from = |at| self.way(at, future, seen, known);
        let way = match self.instructions[at] {
            Instruction::Match => Way::Ends,
            Instruction::Take(take) => future[take],
            Instruction::Fork(first, second) => match from(first) {
                FAILS => from(second),
                way => way,
            },
            Instruction::Ahead { inner, wanted, next } if (from(inner) != FAILS) == wanted => {
                from(next)
            }
            Instruction::Behind { test, wanted, next } if seen[test] == wanted => from(next),
            Instruction::Ahead { .. } | Instruction::Behind { .. } => FAILS,
            Instruction::EnterAtomic(inner) => match from(inner) {
                Way::Fails(groups) => Way::Fails(groups.saturating_sub(1)),
                way => way,
            },
            Instruction::LeaveAtomic(next) => match from(next) {
                Way::Fails(groups) => Way::Fails(groups + 1),
                way => way,
            },
        };
        known[at] = Some(way);
        way
    }
}
