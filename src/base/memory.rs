//! Allocations that may fail, and large buffers that are quick to fill and to read at random.
//!
//! Rust aborts the process when an allocation fails. So whatever grows with the caller's input
//! goes through [`reserve`] or is announced to [`check_room`]. Both leave [`HEADROOM`] free for
//! the small allocations that nobody checks.
#![allow(unsafe_code)]

use std::alloc::{Layout, handle_alloc_error};
use std::cell::Cell;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut, Range};

use bytemuck::Pod;
use memmap2::{MmapMut, MmapOptions};

use crate::{Error, Result};

const PAGE: usize = 4096;
const HUGE_PAGE: usize = 2 << 20;
/// The bytes that must stay free after an allocation that is checked.
const HEADROOM: usize = 16 << 20;
/// A thread asks the system for room each time that it has announced this many bytes.
const CHECK_EVERY: usize = 2 << 20;

/// Fails unless `bytes` more can be allocated. Small amounts are added up and checked together, so
/// most calls make no system call.
pub fn check_room(bytes: usize) -> Result<()> {
    thread_local!(static UNCHECKED: Cell<usize> = const { Cell::new(0) });
    let unchecked = UNCHECKED.get().saturating_add(bytes);
    if unchecked < CHECK_EVERY {
        UNCHECKED.set(unchecked);
        return Ok(());
    }
    // A mapping that is never touched takes no pages, and leaves the allocator's state alone.
    let wanted = bytes.saturating_add(HEADROOM);
    drop(MmapMut::map_anon(wanted).map_err(|_| Error::OutOfMemory(bytes))?);
    // Only on success, or a second try after a refusal would pass unchecked.
    UNCHECKED.set(0);
    Ok(())
}

/// Makes room for `more` items, or fails and leaves `buffer` as it was.
#[inline(always)]
pub fn reserve<T>(buffer: &mut Vec<T>, more: usize) -> Result<()> {
    if buffer.capacity() - buffer.len() >= more { Ok(()) } else { grow(buffer, more) }
}

#[cold]
#[inline(never)]
fn grow<T>(buffer: &mut Vec<T>, more: usize) -> Result<()> {
    // Doubling keeps appends linear, but a job that fits without it must not fail.
    let steps = [buffer.capacity(), buffer.capacity() / 8, 0];
    let spare = buffer.capacity() - buffer.len();
    let grown = steps.into_iter().any(|step| try_grow(buffer, more.max(spare + step)));
    grown.then_some(()).ok_or_else(|| Error::OutOfMemory(more.saturating_mul(size_of::<T>())))
}

fn try_grow<T>(buffer: &mut Vec<T>, more: usize) -> bool {
    let added = more.saturating_sub(buffer.capacity() - buffer.len());
    check_room(added.saturating_mul(size_of::<T>())).is_ok()
        && buffer.try_reserve_exact(more).is_ok()
}

/// [`reserve`] for a string.
#[inline(always)]
pub fn reserve_text(text: &mut String, more: usize) -> Result<()> {
    // SAFETY: no byte of the text changes.
    reserve(unsafe { text.as_mut_vec() }, more)
}

/// `Vec::push`, which fails where that would abort.
#[inline(always)]
pub fn push<T>(buffer: &mut Vec<T>, item: T) -> Result<()> {
    reserve(buffer, 1).map(|()| buffer.push(item))
}

/// `Vec::extend`, which fails where that would abort.
#[inline(always)]
pub fn extend<T>(buffer: &mut Vec<T>, items: impl ExactSizeIterator<Item = T>) -> Result<()> {
    reserve(buffer, items.len()).map(|()| buffer.extend(items))
}

/// `Vec::extend_from_slice`, which fails where that would abort.
#[inline(always)]
pub fn extend_from_slice<T: Copy>(buffer: &mut Vec<T>, items: &[T]) -> Result<()> {
    reserve(buffer, items.len()).map(|()| buffer.extend_from_slice(items))
}

/// `Iterator::collect`, which fails at the first error, and where that would abort.
#[inline]
pub fn collect<T, E: From<Error>>(items: impl Iterator<Item = Result<T, E>>) -> Result<Vec<T>, E> {
    let mut all = Vec::new();
    reserve(&mut all, items.size_hint().0)?;
    for item in items {
        push(&mut all, item?)?;
    }
    Ok(all)
}

/// Makes room for the `more` items that are expected, on huge pages where Linux has them: fresh
/// memory then fills some five times faster, and random reads miss the TLB less.
///
/// It is a hint. It does nothing if it would take over half of the memory that is left.
pub fn reserve_large<T>(buffer: &mut Vec<T>, more: usize) {
    let is_modest = check_room(more.saturating_mul(2 * size_of::<T>())).is_ok();
    if is_modest && buffer.try_reserve_exact(more).is_ok() {
        prefer_huge_pages(buffer.as_mut_ptr().cast(), buffer.capacity() * size_of::<T>());
    }
}

/// Asks for huge pages under an allocation of `size` bytes, if it is large enough to have any.
pub fn prefer_huge_pages(start: *mut u8, size: usize) {
    if size >= HUGE_PAGE {
        // From the start of the first page, so that the mapping stays whole and can be resized.
        let lead = start.addr() % PAGE;
        let _page = start.wrapping_sub(lead);
        let _size = lead + size;
        // SAFETY: this advice changes no content, and the kernel checks the range.
        #[cfg(target_os = "linux")]
        unsafe {
            libc::madvise(_page.cast(), _size, libc::MADV_HUGEPAGE);
        }
    }
}

/// Appends `items[range]`. A range of at most `N` items is copied as a block of exactly `N`, if
/// that many can be read, which avoids a branch on its length.
#[inline(always)]
pub fn append<T: Copy, const N: usize>(out: &mut Vec<T>, items: &[T], range: Range<usize>) {
    match items[range.start..].first_chunk::<N>() {
        Some(block) if range.len() <= N => {
            let len = out.len() + range.len();
            out.extend_from_slice(block);
            out.truncate(len);
        }
        _ => out.extend_from_slice(&items[range]),
    }
}

/// A zeroed array in a mapping of its own, for tables that are read at random. Its pages are
/// faulted in at once: a page that is read before it is written faults twice, and the second fault
/// stalls other threads.
#[derive(Debug)]
pub struct Zeroed<T> {
    pages: MmapMut,
    len: usize,
    items: PhantomData<T>,
}

impl<T: Pod> Zeroed<T> {
    pub fn new(len: usize) -> Self {
        let size = (len * size_of::<T>()).max(1);
        // Linux aligns a mapping for huge pages only if it is a whole number of them.
        let huge = size >= HUGE_PAGE / 4;
        let size = if huge { size.next_multiple_of(HUGE_PAGE) } else { size };
        let mut options = MmapOptions::new();
        if !huge {
            options.populate();
        }
        let mut pages =
            options.len(size).map_anon().unwrap_or_else(|_| handle_alloc_error(Layout::new::<T>()));
        if huge {
            prefer_huge_pages(pages.as_mut_ptr(), size);
            pages.chunks_mut(HUGE_PAGE).for_each(|page| page[0] = 0);
        }
        Self { pages, len, items: PhantomData }
    }
}

impl<T: Pod> Deref for Zeroed<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        // SAFETY: the mapping is page-aligned and holds `len` items, for which any bits are valid.
        unsafe { std::slice::from_raw_parts(self.pages.as_ptr().cast(), self.len) }
    }
}

impl<T: Pod> DerefMut for Zeroed<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as in `deref`.
        unsafe { std::slice::from_raw_parts_mut(self.pages.as_mut_ptr().cast(), self.len) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_impossible_request_fails_and_changes_nothing() {
        let mut buffer = vec![1u64, 2, 3];
        for more in [usize::MAX, usize::MAX / 16] {
            assert!(matches!(reserve(&mut buffer, more), Err(Error::OutOfMemory(_))));
            assert!(matches!(check_room(more), Err(Error::OutOfMemory(_))));
            reserve_large(&mut buffer, more);
        }
        assert_eq!(buffer, [1, 2, 3]);
    }

    #[test]
    fn pushing_reallocates_a_logarithmic_number_of_times() {
        let mut buffer = Vec::new();
        let mut reallocations = 0;
        for item in 0..10_000 {
            reallocations += usize::from(buffer.len() == buffer.capacity());
            push(&mut buffer, item).unwrap();
        }
        assert!(buffer.into_iter().eq(0..10_000));
        assert!(reallocations < 20);
    }

    #[test]
    fn append_agrees_with_a_plain_copy() {
        let items: Vec<u8> = (0..20).collect();
        for start in 0..=items.len() {
            for end in start..=items.len() {
                let mut out = vec![99];
                append::<_, 8>(&mut out, &items, start..end);
                assert_eq!(out, [&[99], &items[start..end]].concat());
            }
        }
    }

    #[test]
    fn a_zeroed_array_has_the_length_asked_for() {
        for len in [0, 1, 1000, HUGE_PAGE / 8 + 1] {
            let mut array = Zeroed::<u64>::new(len);
            assert_eq!(*array, vec![0; len]);
            array.fill(7);
            assert_eq!(*array, vec![7; len]);
        }
    }
}
