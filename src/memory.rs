//! Large buffers that are quick to fill.

/// Makes room for `more` items, on huge pages where Linux has them: fresh memory then fills some
/// five times faster, and random reads miss the TLB less.
#[allow(unsafe_code)]
pub fn reserve_large<T>(buffer: &mut Vec<T>, more: usize) {
    buffer.reserve_exact(more);
    #[cfg(target_os = "linux")]
    if let size @ 0x20_0000.. = buffer.capacity() * size_of::<T>() {
        // From the start of the first page, so that the mapping stays whole and can be resized.
        let lead = buffer.as_ptr().addr() % 4096;
        let page = buffer.as_mut_ptr().wrapping_byte_sub(lead);
        // SAFETY: the range covers only mapped pages, and this advice changes no content.
        unsafe { libc::madvise(page.cast(), lead + size, libc::MADV_HUGEPAGE) };
    }
}
