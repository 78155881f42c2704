//! A priority queue for items most of which never reach its head.

use std::collections::BinaryHeap;

use foldhash::HashMap;

/// An item of a [`BandedQueue`].
pub trait Banded: Ord {
    /// A coarse rank. A greater item never has a lower band.
    fn band(&self) -> u32;
}

/// A max-queue in which only the best items are kept in a heap, which so stays small. The others
/// wait unsorted, by band, until the heap is empty.
pub struct BandedQueue<T> {
    /// The items whose band is `head_band` or higher.
    head: BinaryHeap<T>,
    /// The other items, by band.
    waiting: HashMap<u32, Vec<T>>,
    head_band: u32,
}

impl<T: Banded> Default for BandedQueue<T> {
    fn default() -> Self {
        Self { head: BinaryHeap::new(), waiting: HashMap::default(), head_band: u32::MAX }
    }
}

impl<T: Banded> BandedQueue<T> {
    pub fn push(&mut self, item: T) {
        match item.band() {
            band if band >= self.head_band => self.head.push(item),
            band => self.waiting.entry(band).or_default().push(item),
        }
    }

    /// The greatest item. Takes `&mut self` because it may have to sort the next band.
    pub fn peek(&mut self) -> Option<&T> {
        if self.head.is_empty() {
            self.head_band = *self.waiting.keys().max()?;
            self.head = self.waiting.remove(&self.head_band)?.into();
        }
        self.head.peek()
    }

    pub fn pop(&mut self) -> Option<T> {
        self.peek()?;
        self.head.pop()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Banded for u32 {
        fn band(&self) -> u32 {
            self / 16
        }
    }

    #[test]
    fn items_come_out_as_from_a_plain_heap() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut queue = BandedQueue::default();
        let mut heap = BinaryHeap::new();
        for _ in 0..5000 {
            if rng.bool() {
                let item = rng.u32(..300);
                queue.push(item);
                heap.push(item);
            } else {
                assert_eq!(queue.peek(), heap.peek());
                assert_eq!(queue.pop(), heap.pop());
            }
        }
    }

    #[test]
    fn only_the_best_band_is_sorted() {
        let mut queue = BandedQueue::default();
        (0..64u32).for_each(|item| queue.push(item));
        assert_eq!(queue.pop(), Some(63));
        assert_eq!(queue.head.len(), 15);
    }
}
