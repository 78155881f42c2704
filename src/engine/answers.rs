//! The model's answers on their way to the caches: the worker's own, and those of other workers,
//! which would otherwise each work out the same words.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use super::cache::{Cache, Key};
use super::packed::Packed;

#[derive(Clone, Default)]
pub struct Answers {
    pub list: Vec<Answer>,
    /// Their ids, and any others that have to wait for them.
    pub ids: Vec<u32>,
    /// The spans whose keys are hashes.
    pub long: Vec<u8>,
}

#[derive(Clone)]
pub struct Answer {
    pub key: Key,
    pub packed: Packed,
    /// The span as a range of `long`, or nothing.
    pub long: Range<usize>,
    pub ids: Range<usize>,
    pub scope: Scope,
}

/// Where an answer holds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    Always,
    /// In this call, for a span that is likewise a whole piece or not.
    Here,
    /// It depends on what came before in the piece.
    Nowhere,
}

impl Answers {
    #[inline(always)]
    pub fn clear(&mut self) {
        self.list.clear();
        self.ids.clear();
        self.long.clear();
    }

    /// Hands the cache each answer that holds everywhere.
    #[inline(always)]
    pub fn teach(&self, cache: &mut Cache) {
        for answer in self.list.iter().filter(|answer| answer.scope == Scope::Always) {
            let (long, ids) = (&self.long[answer.long.clone()], &self.ids[answer.ids.clone()]);
            cache.insert(answer.key, long, ids, answer.packed);
        }
    }
}

/// A worker takes in at most this many batches for each of its own, however many workers there are.
const KEPT: usize = 4;
/// A smaller batch is not worth the lock, and one with more ids is not worth the copy.
const FEWEST_ANSWERS: usize = 16;
const MOST_IDS: usize = 1 << 15;

/// The latest batches of answers of all of a tokenizer's workers.
#[derive(Default)]
pub struct Board(Mutex<Posts>);

#[derive(Default)]
struct Posts {
    latest: [Option<Arc<Answers>>; KEPT],
    count: usize,
    readers: usize,
}

impl Board {
    /// Posts `own`, and teaches `cache` what others have posted since it had `seen` that many.
    /// It never waits.
    #[inline(always)]
    pub fn exchange(&self, own: &Answers, seen: &mut Option<usize>, cache: &mut Cache) {
        if own.list.len() >= FEWEST_ANSWERS && own.ids.len() <= MOST_IDS {
            for news in self.swap(own, seen).iter().flatten() {
                news.list.iter().for_each(|answer| cache.prefetch(cache.set(answer.key)));
                news.teach(cache);
            }
        }
    }

    fn swap(&self, own: &Answers, seen: &mut Option<usize>) -> [Option<Arc<Answers>>; KEPT] {
        let Ok(mut posts) = self.0.try_lock() else {
            return Default::default();
        };
        posts.readers += seen.is_none() as usize;
        let (count, first) = (posts.count, seen.unwrap_or(0));
        let news = std::array::from_fn(|age| {
            let number = count.checked_sub(age + 1).filter(|&number| number >= first)?;
            posts.latest[number % KEPT].clone()
        });
        if posts.readers > 1 {
            (posts.latest[count % KEPT], posts.count) = (Some(Arc::new(own.clone())), count + 1);
        }
        *seen = Some(posts.count);
        news
    }
}
