//! What each token decodes to in mid-text, laid out for one 16-byte copy a token.

use crate::memory::reserve_large;

/// Up to 15 bytes, then a tag: their number, plus at most one of the flags below.
#[derive(Clone, Copy)]
#[repr(align(16))]
pub struct Entry([u8; 16]);

const SPECIAL: u8 = 0x10;
/// A byte token, which stands for itself only in a run of them that is UTF-8.
const BYTE: u8 = 0x20;
const ABSENT: u8 = 0x40;

impl Entry {
    pub const ABSENT: Self = Self([ABSENT; 16]);

    #[inline]
    pub fn text(text: &[u8], special: bool) -> Self {
        Self::tagged(text, if special { SPECIAL } else { 0 })
    }

    pub fn byte(byte: u8) -> Self {
        Self::tagged(&[byte], BYTE)
    }

    #[inline]
    fn tagged(text: &[u8], flag: u8) -> Self {
        let mut entry = Self::ABSENT;
        if text.len() < 16 {
            entry.0[..text.len()].copy_from_slice(text);
            entry.0[15] = flag | text.len() as u8;
        }
        entry
    }

    #[inline(always)]
    fn tag(&self) -> u8 {
        self.0[15]
    }
}

pub struct Table(pub Vec<Entry>);

impl Table {
    pub fn new(entries: impl ExactSizeIterator<Item = Entry>) -> Self {
        let mut table = Vec::new();
        reserve_large(&mut table, entries.len());
        table.extend(entries);
        Self(table)
    }

    /// Appends the text of the first ids. Returns their number, and the number of ids after them
    /// that the table cannot decode.
    #[inline]
    pub fn copy<T: Copy + Into<i64>>(
        &self,
        ids: &[T],
        skip_special: bool,
        out: &mut Vec<u8>,
    ) -> (usize, usize) {
        let limit = if skip_special { SPECIAL } else { BYTE };
        let mut done = 0;
        loop {
            done += self.copy_while(&ids[done..], |tag| tag < limit, out);
            if done == ids.len() {
                return (done, 0);
            }
            let start = out.len();
            let run = self.copy_while(&ids[done..], |tag| tag == BYTE | 1, out);
            let closed = ids
                .get(done + run)
                .is_some_and(|&id| self.get(id).tag() < limit);
            if !closed || str::from_utf8(&out[start..]).is_err() {
                out.truncate(start);
                return (done, run.max(1));
            }
            done += run;
        }
    }

    #[inline(always)]
    fn get(&self, id: impl Into<i64>) -> &Entry {
        let entry = usize::try_from(id.into())
            .ok()
            .and_then(|id| self.0.get(id));
        entry.unwrap_or(&Entry::ABSENT)
    }

    #[inline(always)]
    #[allow(unsafe_code)]
    fn copy_while<T: Copy + Into<i64>>(
        &self,
        ids: &[T],
        wanted: impl Fn(u8) -> bool,
        out: &mut Vec<u8>,
    ) -> usize {
        const SHARE: usize = 256;
        let mut done = 0;
        for share in ids.chunks(SHARE) {
            out.reserve(share.len() * size_of::<Entry>());
            let (start, mut len, end) = (out.as_mut_ptr(), out.len(), done + share.len());
            for &id in share {
                let entry = self.get(id);
                if !wanted(entry.tag()) {
                    break;
                }
                // SAFETY: 16 bytes are reserved for each id, and each takes at most 15.
                unsafe { start.add(len).cast::<[u8; 16]>().write(entry.0) };
                len += usize::from(entry.tag() & 15);
                done += 1;
            }
            // SAFETY: the bytes up to `len` were written above.
            unsafe { out.set_len(len) };
            if done < end {
                break;
            }
        }
        done
    }
}
