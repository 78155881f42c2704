//! A priority queue for items most of which never reach its head.

use std::collections::BinaryHeap;

use foldhash::HashMap;

pub trait Banded: Ord {
    /// A coarse rank, which never contradicts the order.
    fn band(&self) -> u32;
}

/// Only the best band is a heap, so that stays small. The others wait unsorted.
pub struct Queue<T> {
    head: BinaryHeap<T>,
    /// All by bands below `lowest`.
    waiting: HashMap<u32, Vec<T>>,
    lowest: u32,
}

impl<T: Banded> Default for Queue<T> {
    fn default() -> Self {
        Self { head: BinaryHeap::new(), waiting: HashMap::default(), lowest: u32::MAX }
    }
}

impl<T: Banded> Queue<T> {
    pub fn push(&mut self, item: T) {
        match item.band() {
            band if band >= self.lowest => self.head.push(item),
            band => self.waiting.entry(band).or_default().push(item),
        }
    }

    pub fn peek(&mut self) -> Option<&T> {
        if self.head.is_empty() {
            self.lowest = *self.waiting.keys().max()?;
            self.head = self.waiting.remove(&self.lowest)?.into();
        }
        self.head.peek()
    }

    pub fn pop(&mut self) -> Option<T> {
        self.peek()?;
        self.head.pop()
    }
}
