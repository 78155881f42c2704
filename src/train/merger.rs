//! The merge engine of every trainer but Unigram's.
//!
//! Each pair of neighbours has a count and a list of the places where it arose, so a merge touches
//! only its own occurrences. All of a pair's places arise in one merge, that which makes the newer
//! of its symbols; from then on its count only falls. So a list is written once and in order, a
//! queued rank stays an upper bound, and a pair too rare to matter soon need not be kept at all.

use std::cmp::Reverse;

use foldhash::HashMap;

use super::cells::{BOUNDARY, Cells};
use super::likelihood::{Likelihood, Measure};
use super::queue::{Banded, Queue};
use crate::Result;
use crate::base::parallel::Control;

/// Which pair is merged next. Remaining ties go to the lowest symbols.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    Count,
    CountThenPlace,
    Likelihood(Measure),
}

/// The left symbol in the high half, and the right in the low.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Pair(u64);

impl Pair {
    fn new(left: u32, right: u32) -> Self {
        Self((left as u64) << 32 | right as u64)
    }

    pub fn symbols(self) -> [u32; 2] {
        [(self.0 >> 32) as u32, self.0 as u32]
    }
}

struct Occurrences {
    count: u64,
    /// Some have since been merged away; the first `gone` are known to have been.
    places: Box<[u32]>,
    gone: u32,
    /// Tells the pair's latest entry in the queue from earlier ones.
    stamp: u16,
    /// How closely that entry bounds a likelihood.
    precision: u8,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    score: u64,
    place: Reverse<u32>,
    pair: Reverse<Pair>,
    stamp: u16,
}

impl Banded for Rank {
    /// Sixteen to an octave, whether the score is a count or a float's bits.
    fn band(&self) -> u32 {
        let as_count = (self.score.min(1 << 48) as f64).to_bits();
        ((as_count >> 48) + (self.score >> 48)) as u32
    }
}

/// A pair whose places are being gathered.
struct Draft {
    pair: Pair,
    count: u64,
    len: usize,
    /// Left without capacity if the pair is too rare to keep.
    places: Vec<u32>,
}

const NO_DRAFT: u32 = u32::MAX;
/// How many places ahead a merge asks for its cells.
const LOOKAHEAD: usize = 16;

pub struct Merger<'a> {
    cells: Cells,
    /// The cells that each symbol covers.
    spans: Vec<u32>,
    order: Order,
    likelihood: Option<Likelihood>,
    pairs: HashMap<Pair, Occurrences>,
    queue: Queue<Rank>,
    min_count: u64,
    /// Rarer pairs are not kept. If that turns out too high, it is lowered and the cells recounted.
    floor: u64,
    /// No pair below the floor scores more.
    ceiling: u64,
    control: Control<'a>,
    drafts: Vec<Draft>,
    /// During a merge: for each symbol, its draft as a left and as a right neighbour.
    neighbours: Vec<[u32; 2]>,
    /// During a merge: the draft and place of each new occurrence.
    arisen: Vec<(u32, u32)>,
}

impl<'a> Merger<'a> {
    /// `cells` holds symbols below `symbols`. `merges`, the number expected, only affects speed.
    pub fn new(
        cells: Cells,
        symbols: usize,
        order: Order,
        min_count: u64,
        merges: usize,
        control: Control<'a>,
    ) -> Result<Self> {
        let (mut totals, mut lightest) = (vec![0; symbols], u64::MAX);
        for place in (0..cells.end()).filter(|&place| cells.symbol(place) != BOUNDARY) {
            totals[cells.symbol(place) as usize] += cells.weight(place);
            lightest = lightest.min(cells.weight(place));
        }
        // In real text the last merge has a count of some hundredth of the symbols per merge.
        let share = totals.iter().sum::<u64>() / (merges as u64 + 1);
        let floor = match order {
            Order::Likelihood(Measure::Pmi) => 1,
            Order::Likelihood(Measure::Gain) => (share / 1024).max(lightest.saturating_mul(2)),
            _ => (share / 256).max(lightest.saturating_mul(4)),
        };
        let mut merger = Self {
            cells,
            spans: vec![1; symbols],
            order,
            likelihood: match order {
                Order::Likelihood(measure) => Some(Likelihood::new(measure, totals)),
                _ => None,
            },
            pairs: HashMap::default(),
            queue: Queue::default(),
            min_count,
            floor: floor.max(min_count),
            ceiling: 0,
            control,
            drafts: Vec::new(),
            neighbours: vec![[NO_DRAFT; 2]; symbols],
            arisen: Vec::new(),
        };
        merger.recount()?;
        Ok(merger)
    }

    /// Takes the best pair, with its count, off the queue. It need not then be merged.
    pub fn best(&mut self) -> Result<Option<(Pair, u64)>> {
        self.control.check()?;
        loop {
            let Some(queued) = self.queue.pop().filter(|rank| rank.score > self.ceiling) else {
                if self.floor == self.min_count {
                    return Ok(None);
                }
                self.floor = (self.floor / 8).max(self.min_count);
                self.recount()?;
                continue;
            };
            let pair = queued.pair.0;
            let Some(found) = self.pairs.get_mut(&pair).filter(|found| found.stamp == queued.stamp)
            else {
                continue;
            };
            let mut rank = Rank { score: found.count, ..queued };
            if let Some(likelihood) = &self.likelihood {
                rank.score = likelihood.score(pair, found.count);
                found.precision = found.precision.saturating_add(2);
            } else if self.order == Order::CountThenPlace {
                while !stands(&self.cells, &self.spans, pair, found.places[found.gone as usize]) {
                    found.gone += 1;
                }
                rank.place.0 = found.places[found.gone as usize];
            }
            if rank.score > self.ceiling && self.queue.peek().is_none_or(|next| rank >= *next) {
                return Ok(Some((pair, found.count)));
            }
            self.queue.push(found.requeue(pair, self.order, &mut self.likelihood));
        }
    }

    /// From now on, the most frequent pair is the best. Returns each symbol's count.
    pub fn switch_to_counts(&mut self) -> Vec<u64> {
        let totals = self.likelihood.take().map(|likelihood| likelihood.totals);
        (self.order, self.ceiling, self.queue) = (Order::Count, 0, Queue::default());
        for (&pair, found) in &mut self.pairs {
            self.queue.push(found.requeue(pair, self.order, &mut None));
        }
        totals.unwrap_or_default()
    }

    /// Replaces `pair`, from left to right, with the next unused symbol.
    pub fn merge(&mut self, pair: Pair) {
        let [left, right] = pair.symbols();
        let (left_span, right_span) = (self.spans[left as usize], self.spans[right as usize]);
        let merged = self.spans.len() as u32;
        self.spans.push(left_span + right_span);
        self.neighbours.push([NO_DRAFT; 2]);
        let places = self.pairs.remove(&pair).map(|found| found.places).unwrap_or_default();
        let mut total = 0;
        places.iter().take(LOOKAHEAD).for_each(|&place| self.cells.prefetch(place));
        for (number, &start) in places.iter().enumerate() {
            if let Some(&ahead) = places.get(number + LOOKAHEAD) {
                self.cells.prefetch(ahead);
            }
            if !stands(&self.cells, &self.spans, pair, start) {
                continue;
            }
            let (middle, end) = (start + left_span, start + left_span + right_span);
            let weight = self.cells.weight(start);
            total += weight;
            let (before, after) = (self.cells.symbol(start - 1), self.cells.symbol(end));
            if before != BOUNDARY {
                let place = start - self.spans[before as usize];
                self.arise(Pair::new(before, merged), 0, place, weight);
            }
            // If the pair follows itself, its next occurrence accounts for the seam.
            if after != BOUNDARY && !stands(&self.cells, &self.spans, pair, end) {
                self.arise(Pair::new(merged, after), 1, start, weight);
            }
            self.cells.join([start, middle, end], merged);
        }

        for draft in &mut self.drafts {
            // Each new occurrence took the place of an old one.
            let [before, after] = draft.pair.symbols();
            let (neighbour, old) = match (before == merged, after == merged) {
                (true, true) => (merged, Pair::new(right, left)),
                (true, false) => (after, Pair::new(right, after)),
                _ => (before, Pair::new(before, left)),
            };
            self.neighbours[neighbour as usize] = [NO_DRAFT; 2];
            if let Some(found) = self.pairs.get_mut(&old) {
                found.count -= draft.count;
                if found.count < self.floor {
                    self.pairs.remove(&old);
                }
            }
            draft.allocate(self.floor);
        }
        for (draft, place) in self.arisen.drain(..) {
            self.drafts[draft as usize].record(place);
        }
        let outdated = self.likelihood.as_mut().map(|likelihood| likelihood.merge(pair, total));
        for (pair, stamp) in outdated.into_iter().flatten() {
            if let Some(found) = self.pairs.get_mut(&pair).filter(|found| found.stamp == stamp) {
                found.precision = found.precision.saturating_sub(1);
                self.queue.push(found.requeue(pair, self.order, &mut self.likelihood));
            }
        }
        self.admit_drafts();
    }

    /// Notes an occurrence of a pair of the new symbol and, on `side`, its neighbour.
    #[inline(always)]
    fn arise(&mut self, pair: Pair, side: usize, place: u32, weight: u64) {
        let slot = &mut self.neighbours[pair.symbols()[side] as usize][side];
        self.arisen.push((Draft::tally(&mut self.drafts, slot, pair, weight), place));
    }

    fn admit_drafts(&mut self) {
        for draft in self.drafts.drain(..).filter(|draft| !draft.places.is_empty()) {
            let mut found = Occurrences {
                count: draft.count,
                places: draft.places.into(),
                gone: 0,
                stamp: 0,
                precision: 0,
            };
            self.queue.push(found.requeue(draft.pair, self.order, &mut self.likelihood));
            self.pairs.insert(draft.pair, found);
        }
    }

    /// Finds every pair anew: one pass to count, and one to list the places of those that are kept.
    fn recount(&mut self) -> Result<()> {
        self.pairs.clear();
        self.queue = Queue::default();
        let below = if self.floor == self.min_count { 0 } else { self.floor - 1 };
        self.ceiling =
            self.likelihood.as_mut().map_or(below, |likelihood| likelihood.restart(below));
        let (mut slots, mut drafts) = (Slots::default(), Vec::new());
        self.scan(|pair, place| {
            Draft::tally(&mut drafts, slots.of(pair), pair, self.cells.weight(place));
        })?;
        drafts.iter_mut().for_each(|draft| draft.allocate(self.floor));
        self.scan(|pair, place| drafts[*slots.of(pair) as usize].record(place))?;
        drop(slots);
        self.drafts = drafts;
        self.admit_drafts();
        self.drafts.shrink_to_fit();
        Ok(())
    }

    fn scan(&self, mut each: impl FnMut(Pair, u32)) -> Result<()> {
        let (mut previous, mut previous_place) = (BOUNDARY, 0);
        for place in 0..self.cells.end() {
            if place % (1 << 20) == 0 {
                self.control.check()?;
            }
            let symbol = self.cells.symbol(place);
            if self.cells.starts(place, symbol) {
                if previous != BOUNDARY && symbol != BOUNDARY {
                    each(Pair::new(previous, symbol), previous_place);
                }
                (previous, previous_place) = (symbol, place);
            }
        }
        Ok(())
    }
}

#[inline(always)]
fn stands(cells: &Cells, spans: &[u32], pair: Pair, place: u32) -> bool {
    let [left, right] = pair.symbols();
    cells.starts(place, left) && cells.starts(place + spans[left as usize], right)
}

impl Occurrences {
    /// A new entry for the queue, no lower than the pair's true rank.
    fn requeue(&mut self, pair: Pair, order: Order, likelihood: &mut Option<Likelihood>) -> Rank {
        self.stamp = self.stamp.wrapping_add(1);
        let bound = |of: &mut Likelihood| of.bound(pair, self.count, self.precision, self.stamp);
        Rank {
            score: likelihood.as_mut().map_or(self.count, bound),
            place: Reverse(match order {
                Order::CountThenPlace => self.places[self.gone as usize],
                _ => 0,
            }),
            pair: Reverse(pair),
            stamp: self.stamp,
        }
    }
}

impl Draft {
    /// Counts an occurrence in the draft that `slot` numbers, starting one if need be.
    #[inline(always)]
    fn tally(drafts: &mut Vec<Self>, slot: &mut u32, pair: Pair, weight: u64) -> u32 {
        if *slot == NO_DRAFT {
            *slot = drafts.len() as u32;
            drafts.push(Self { pair, count: 0, len: 0, places: Vec::new() });
        }
        let draft = &mut drafts[*slot as usize];
        draft.count += weight;
        draft.len += 1;
        *slot
    }

    fn allocate(&mut self, floor: u64) {
        if self.count >= floor {
            self.places.reserve_exact(self.len);
        }
    }

    #[inline(always)]
    fn record(&mut self, place: u32) {
        if self.places.capacity() > 0 {
            self.places.push(place);
        }
    }
}

/// The draft of each pair, found without hashing for pairs of bytes.
struct Slots {
    small: Vec<u32>,
    large: HashMap<Pair, u32>,
}

impl Default for Slots {
    fn default() -> Self {
        Self { small: vec![NO_DRAFT; 1 << 16], large: HashMap::default() }
    }
}

impl Slots {
    #[inline(always)]
    fn of(&mut self, pair: Pair) -> &mut u32 {
        match pair.symbols() {
            [left @ ..256, right @ ..256] => &mut self.small[(left << 8 | right) as usize],
            _ => self.large.entry(pair).or_insert(NO_DRAFT),
        }
    }
}
