//! Large buffers that are quick to fill, and to read at random.
#![allow(unsafe_code)]

use std::alloc::{Layout, handle_alloc_error};
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut, Range};

use bytemuck::Pod;
use memmap2::{MmapMut, MmapOptions};

const HUGE_PAGE: usize = 2 << 20;

/// Makes room for `more` items, on huge pages where Linux has them: fresh memory then fills some
/// five times faster, and random reads miss the TLB less.
pub fn reserve_large<T>(buffer: &mut Vec<T>, more: usize) {
    buffer.reserve_exact(more);
    prefer_huge_pages(buffer.as_mut_ptr().cast(), buffer.capacity() * size_of::<T>());
}

/// Asks for huge pages under an allocation of `size` bytes, if it is large enough to have any.
pub fn prefer_huge_pages(start: *mut u8, size: usize) {
    if size >= HUGE_PAGE {
        // From the start of the first page, so that the mapping stays whole and can be resized.
        let lead = start.addr() % 4096;
        let (_page, _size) = (start.wrapping_sub(lead), lead + size);
        // SAFETY: this advice changes no content, and the kernel checks the range.
        #[cfg(target_os = "linux")]
        unsafe {
            libc::madvise(_page.cast(), _size, libc::MADV_HUGEPAGE);
        }
    }
}

/// Appends `items[range]`. Where that is at most `N` items and `N` can be read, its length is no
/// branch.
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
/// there from the start: one that is read before it is written faults twice, and stops other threads.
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
