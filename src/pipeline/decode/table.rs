//! What each token decodes to in mid-text, laid out for one 16-byte copy a token.

use crate::Result;
use crate::base::memory::{reserve, reserve_large};

/// Up to 15 bytes, then a tag: their number, plus at most one of the flags below.
#[derive(Clone, Copy)]
#[repr(align(16))]
struct Entry([u8; 16]);

pub const PLAIN: u8 = 0;
pub const SPECIAL: u8 = 0x10;
/// A byte token, which stands for itself only in a run of them that is UTF-8.
pub const BYTE: u8 = 0x20;
const ABSENT: Entry = Entry([0x40; 16]);

impl Entry {
    #[inline(always)]
    fn tag(&self) -> u8 {
        self.0[15]
    }
}

pub struct Table(Vec<Entry>);

impl Table {
    /// A table with no entry yet for any id below `bound`.
    pub fn new(bound: u32) -> Self {
        let mut entries = Vec::new();
        reserve_large(&mut entries, bound as usize);
        entries.resize(bound as usize, ABSENT);
        Self(entries)
    }

    /// Leaves out an id past the bound, and text that does not fit.
    #[inline(always)]
    pub fn set(&mut self, id: u32, text: &[u8], flag: u8) {
        if let (Some(Entry(entry)), len @ ..16) = (self.0.get_mut(id as usize), text.len()) {
            entry[..len].copy_from_slice(text);
            entry[15] = flag | len as u8;
        }
    }

    /// Appends the text of one id, if it is plain text.
    #[inline(always)]
    pub fn copy_one(&self, id: i64, out: &mut Vec<u8>) -> bool {
        let entry = self.get(id);
        let (plain, end) = (entry.tag() < SPECIAL, out.len() + entry.tag() as usize);
        if plain {
            out.extend_from_slice(&entry.0);
            out.truncate(end);
        }
        plain
    }

    /// Appends the text of the first ids. Returns their number, and the number of ids after them
    /// that the table cannot decode.
    #[inline]
    pub fn copy<T: Copy + Into<i64>>(
        &self,
        ids: &[T],
        skip_special: bool,
        out: &mut Vec<u8>,
    ) -> Result<(usize, usize)> {
        let limit = if skip_special { SPECIAL } else { BYTE };
        let mut done = 0;
        loop {
            done += self.copy_while(&ids[done..], |tag| tag < limit, out)?;
            if done == ids.len() {
                return Ok((done, 0));
            }
            let start = out.len();
            let run = self.copy_while(&ids[done..], |tag| tag == BYTE | 1, out)?;
            let closed = ids.get(done + run).is_some_and(|&id| self.get(id).tag() < limit);
            if !closed || str::from_utf8(&out[start..]).is_err() {
                out.truncate(start);
                return Ok((done, run.max(1)));
            }
            done += run;
        }
    }

    #[inline(always)]
    fn get(&self, id: impl Into<i64>) -> &Entry {
        // A negative id wraps round to one past any bound.
        let index = usize::try_from(id.into() as u64).unwrap_or(usize::MAX);
        self.0.get(index).unwrap_or(&ABSENT)
    }

    #[inline(always)]
    #[allow(unsafe_code)]
    fn copy_while<T: Copy + Into<i64>>(
        &self,
        ids: &[T],
        wanted: impl Fn(u8) -> bool,
        out: &mut Vec<u8>,
    ) -> Result<usize> {
        const SHARE: usize = 256;
        let mut done = 0;
        for share in ids.chunks(SHARE) {
            reserve(out, share.len() * size_of::<Entry>())?;
            let (start, mut len, end) = (out.as_mut_ptr(), out.len(), done + share.len());
            for &id in share {
                let entry = self.get(id);
                let tag = entry.tag();
                if !wanted(tag) {
                    break;
                }
                // SAFETY: 16 bytes are reserved for each id, and each takes at most 15.
                unsafe { start.add(len).cast::<[u8; 16]>().write(entry.0) };
                len += usize::from(tag & 15);
                done += 1;
            }
            // SAFETY: the bytes up to `len` were written above.
            unsafe { out.set_len(len) };
            if done < end {
                break;
            }
        }
        Ok(done)
    }
}
