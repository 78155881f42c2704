//! A backward and a forward automaton that together give each character a [`CharMark`].

use super::{Numbering, Obstacle, Outcomes, TOO_LARGE};

/// The most backward states, and the most entries in a table. They also bound the time that is spent
/// on a chain that needs more.
const MAX_STATES: usize = 4096;
const MAX_ENTRIES: usize = 1 << 18;

/// Refuses a table with a row of this `width` for each of these backward states.
pub fn check_size(states: usize, width: usize) -> Result<(), Obstacle> {
    let fits = states.max(width) <= MAX_STATES && states * width <= MAX_ENTRIES;
    fits.then_some(()).ok_or(TOO_LARGE)
}

/// What a character is to the pieces. One that follows a dropped character never `Continues`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum CharMark {
    Continues,
    Starts,
    Dropped,
}

/// What the forward automaton does at one character.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Step {
    pub mark: CharMark,
    pub next: u16,
}

/// The backward automaton starts in state 0 at the end of a text, and reads symbols. The forward
/// one starts in state 0 too, and reads the state that the backward one reached at each character.
pub struct Bimachine {
    pub classes: usize,
    /// A symbol is a class, or else `classes` more than that, if a given piece starts with it.
    pub symbols: usize,
    /// A row for each backward state, with the next state for each symbol.
    pub backward: Vec<u16>,
    /// By forward state, and then by backward state.
    pub forward: Vec<Vec<Step>>,
}

impl Bimachine {
    /// Splits nowhere, or if it `takes_pieces`, only where the symbols say so.
    pub fn of_given_pieces(classes: usize, takes_pieces: bool) -> Self {
        let symbols = if takes_pieces { 2 * classes } else { classes };
        let row = (0..symbols).map(|symbol| u16::from(symbol >= classes));
        let steps = [CharMark::Continues, CharMark::Starts].map(|mark| Step { mark, next: 0 });
        let backward = row.clone().chain(row).collect();
        Self { classes, symbols, backward, forward: vec![steps.into()] }
    }

    pub fn backward_states(&self) -> usize {
        self.backward.len() / self.symbols
    }

    /// The backward state at a character, given the one at the character after it.
    pub fn before(&self, later: usize, symbol: usize) -> usize {
        self.backward[later * self.symbols + symbol].into()
    }

    /// The machine that divides each of this one's pieces as `second` would a whole text.
    ///
    /// Where a piece ends depends on this machine's forward state, which the backward pass cannot
    /// know. So a backward state holds the one of `second` for *each* forward state of this one.
    pub fn then(&self, second: &Self) -> Result<Self, Obstacle> {
        let mut futures = Numbering::starting_with((0, vec![0u16; self.forward.len()]));
        let mut backward = Vec::new();
        let mut earlier = (0, Vec::new());
        while let Some((later, seconds)) =
            futures.values.get(backward.len() / self.symbols).cloned()
        {
            for symbol in 0..self.symbols {
                earlier.0 = self.before(later, symbol);
                earlier.1.clear();
                earlier.1.extend(self.forward.iter().map(|row| {
                    let step = row[earlier.0];
                    let next = usize::from(step.next);
                    let piece_goes_on = self.forward[next][later].mark == CharMark::Continues;
                    let after = if piece_goes_on { seconds[next].into() } else { 0 };
                    match step.mark {
                        CharMark::Dropped => 0,
                        _ => second.before(after, symbol % self.classes) as u16,
                    }
                }));
                backward.push(futures.number(&earlier) as u16);
            }
            check_size(futures.len(), self.symbols.max(self.forward.len()))?;
        }

        let mut states = Numbering::starting_with([0u16; 2]);
        let mut forward = Vec::new();
        while let Some(&state) = states.values.get(forward.len()) {
            let [outer_state, inner_state] = state.map(usize::from);
            let row = futures.values.iter().map(|(future, seconds)| {
                let outer = self.forward[outer_state][*future];
                let inner_future = usize::from(seconds[outer_state]);
                let inner = match outer.mark {
                    CharMark::Continues => second.forward[inner_state][inner_future],
                    CharMark::Starts => second.forward[0][inner_future],
                    CharMark::Dropped => Step { mark: CharMark::Dropped, next: 0 },
                };
                let next = states.number(&[outer.next, inner.next]) as u16;
                Step { mark: outer.mark.max(inner.mark), next }
            });
            forward.push(row.collect());
            check_size(futures.len(), states.len())?;
        }
        Ok(Self { backward, forward, ..*self })
    }

    /// The same machine, with states that act alike merged.
    pub fn minimized(self) -> Self {
        let marks = |row: &Vec<Step>| row.iter().map(|step| step.mark).collect::<Vec<_>>();
        let (group_of, leaders) = merge_states(self.forward.iter().map(marks), |state| {
            self.forward[state].iter().map(|step| step.next)
        });
        let renumber = |step: &Step| Step { next: group_of[usize::from(step.next)], ..*step };
        let forward: Vec<Vec<_>> = leaders
            .iter()
            .map(|&state| self.forward[state].iter().map(renumber).collect())
            .collect();

        let column = |state: usize| forward.iter().map(|row| row[state]).collect::<Vec<_>>();
        let row =
            |state: usize| self.backward[state * self.symbols..][..self.symbols].iter().copied();
        let (group_of, leaders) = merge_states((0..self.backward_states()).map(column), row);
        let backward = leaders.iter().flat_map(|&state| row(state));
        Self {
            backward: backward.map(|next| group_of[usize::from(next)]).collect(),
            forward: (forward.iter().map(|row| leaders.iter().map(|&state| row[state]).collect()))
                .collect(),
            ..self
        }
    }

    /// The backward states that a character of this class can have.
    fn states_at(&self, class: usize) -> Vec<usize> {
        let states = (0..self.backward_states()).map(|later| self.before(later, class));
        let mut states: Vec<_> = states.collect();
        states.sort_unstable();
        states.dedup();
        states
    }

    /// The possible answers to "is a character of this class in a piece?".
    pub fn keeps(&self, class: usize) -> &'static [bool] {
        let states = self.states_at(class);
        let marks =
            states.iter().flat_map(|&state| self.forward.iter().map(move |row| row[state].mark));
        let mut kept = marks.map(|mark| mark != CharMark::Dropped);
        match (kept.clone().any(|kept| kept), kept.all(|kept| kept)) {
            (_, true) => &[true],
            (true, _) => &[false, true],
            _ => &[false],
        }
    }

    /// What can become of neighbours of the classes `a` and `b`. `None` unless each automaton, from
    /// whatever state, crosses the place between them into the state that a fresh start gives.
    pub fn outcomes(&self, a: usize, b: usize) -> Option<Outcomes> {
        let mut outcomes = Outcomes::default();
        for at_b in self.states_at(b) {
            let fresh = self.forward[0][at_b];
            for a in (a..self.symbols).step_by(self.classes) {
                let at_a = self.before(at_b, a);
                if at_a != self.before(0, a) {
                    return None;
                }
                for row in &self.forward {
                    let step = self.forward[usize::from(row[at_a].next)][at_b];
                    let is_dropped = |step: Step| step.mark == CharMark::Dropped;
                    if step.next != fresh.next || is_dropped(step) != is_dropped(fresh) {
                        return None;
                    }
                    outcomes.joined |= step.mark == CharMark::Continues;
                    outcomes.parted |= step.mark != CharMark::Continues;
                }
            }
        }
        Some(outcomes)
    }
}

/// Groups the states that have equal `outputs` and whose `successors` are in the same groups.
/// Returns each state's group and each group's first state. State 0 is in group 0.
fn merge_states<T: Clone + Eq + std::hash::Hash, I: Iterator<Item = u16>>(
    outputs: impl Iterator<Item = T>,
    successors: impl Fn(usize) -> I,
) -> (Vec<u16>, Vec<usize>) {
    let mut by_output = Numbering::new();
    let mut group_of: Vec<_> = outputs.map(|output| by_output.number(&output) as u16).collect();
    let mut key = Vec::new();
    loop {
        let mut groups = Numbering::new();
        let mut leaders = Vec::new();
        let finer = (0..group_of.len()).map(|state| {
            key.clear();
            key.push(group_of[state]);
            key.extend(successors(state).map(|next| group_of[usize::from(next)]));
            let group = groups.number(&key);
            if group == leaders.len() {
                leaders.push(state);
            }
            group as u16
        });
        let finer: Vec<_> = finer.collect();
        if finer == group_of {
            return (group_of, leaders);
        }
        group_of = finer;
    }
}
