//! What each token decodes to in mid-text, laid out for one 16-byte copy a token.

use crate::Result;
use crate::base::memory::{reserve, reserve_large};

/// Up to 15 bytes of text, then a tag: the text's length plus one of the flags below. The flags are
/// ordered so that one comparison of the tag tells whether an entry can be copied.
#[derive(Clone, Copy)]
#[repr(align(16))]
struct TableEntry([u8; 16]);

/// An ordinary token.
pub const PLAIN: u8 = 0;
/// A special token, which a call may skip.
pub const SPECIAL: u8 = 0x10;
/// A byte token, which stands for itself only in a run of them that is UTF-8.
pub const BYTE: u8 = 0x20;
/// The entry of a token that must go through the chain.
const ABSENT: TableEntry = TableEntry([0x40; 16]);

impl TableEntry {
    #[inline(always)]
    fn tag(&self) -> u8 {
        self.0[15]
    }
}

/// An entry for each id.
pub struct DecodeTable(Vec<TableEntry>);

/// How far [`DecodeTable::copy`] came.
pub struct Copied {
    /// The number of ids whose text was appended.
    pub done: usize,
    /// The number of ids after those that the table cannot decode.
    pub for_chain: usize,
}

impl DecodeTable {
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
        if let (Some(TableEntry(entry)), len @ ..16) = (self.0.get_mut(id as usize), text.len()) {
            entry[..len].copy_from_slice(text);
            entry[15] = flag | len as u8;
        }
    }

    /// Appends the text of one id, if it is plain text.
    #[inline(always)]
    pub fn copy_one(&self, id: i64, out: &mut Vec<u8>) -> bool {
        let entry = self.get(id);
        let plain = entry.tag() < SPECIAL;
        let end = out.len() + entry.tag() as usize;
        if plain {
            out.extend_from_slice(&entry.0);
            out.truncate(end);
        }
        plain
    }

    /// Appends the text of `ids`, up to the first that the table cannot decode.
    #[inline]
    pub fn copy<T: Copy + Into<i64>>(
        &self,
        ids: &[T],
        skip_special: bool,
        out: &mut Vec<u8>,
    ) -> Result<Copied> {
        let limit = if skip_special { SPECIAL } else { BYTE };
        let mut done = 0;
        loop {
            done += self.copy_while(&ids[done..], |tag| tag < limit, out)?;
            if done == ids.len() {
                return Ok(Copied { done, for_chain: 0 });
            }
            // A run of byte tokens can be copied if it is UTF-8, and the next id is sure to end it.
            let start = out.len();
            let run = self.copy_while(&ids[done..], |tag| tag == BYTE | 1, out)?;
            let closed = ids.get(done + run).is_some_and(|&id| self.get(id).tag() < limit);
            if !closed || str::from_utf8(&out[start..]).is_err() {
                out.truncate(start);
                return Ok(Copied { done, for_chain: run.max(1) });
            }
            done += run;
        }
    }

    #[inline(always)]
    fn get(&self, id: impl Into<i64>) -> &TableEntry {
        // A negative id wraps round to one past any bound.
        let index = usize::try_from(id.into() as u64).unwrap_or(usize::MAX);
        self.0.get(index).unwrap_or(&ABSENT)
    }

    /// Appends the text of ids for as long as their tags are `wanted`, and returns their number.
    #[inline(always)]
    #[allow(unsafe_code)]
    fn copy_while<T: Copy + Into<i64>>(
        &self,
        ids: &[T],
        wanted: impl Fn(u8) -> bool,
        out: &mut Vec<u8>,
    ) -> Result<usize> {
        const IDS_AT_ONCE: usize = 256;
        let mut done = 0;
        for chunk in ids.chunks(IDS_AT_ONCE) {
            reserve(out, chunk.len() * size_of::<TableEntry>())?;
            let start = out.as_mut_ptr();
            let mut len = out.len();
            let end = done + chunk.len();
            for &id in chunk {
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

#[cfg(test)]
mod tests {
    use super::*;

    fn copy(table: &DecodeTable, ids: &[i64], skip_special: bool) -> (Vec<u8>, usize, usize) {
        let mut out = Vec::new();
        let Copied { done, for_chain } = table.copy(ids, skip_special, &mut out).unwrap();
        (out, done, for_chain)
    }

    #[test]
    fn copies_tokens_up_to_the_first_that_it_lacks() {
        let mut rng = fastrand::Rng::with_seed(1);
        let texts: Vec<Vec<u8>> =
            (0..=16).map(|len| (0..len).map(|_| rng.u8(..)).collect()).collect();
        let mut table = DecodeTable::new(20);
        (0..).zip(&texts).for_each(|(id, text)| table.set(id, text, PLAIN));
        // Too long, never set, past the bound, and negative.
        for lacking in [16, 17, 20, -1] {
            for len in [0, 1, 255, 256, 257, 1000] {
                let mut ids: Vec<i64> = (0..len).map(|_| rng.i64(0..16)).collect();
                let text: Vec<u8> = ids.iter().flat_map(|&id| texts[id as usize].clone()).collect();
                assert_eq!(copy(&table, &ids, false), (text.clone(), len, 0));
                let mut singly = Vec::new();
                assert!(ids.iter().all(|&id| table.copy_one(id, &mut singly)));
                assert!(!table.copy_one(lacking, &mut singly));
                assert_eq!(singly, text);
                ids.extend([lacking, 1]);
                assert_eq!(copy(&table, &ids, false), (text, len, 1));
            }
        }
    }

    #[test]
    fn leaves_skipped_tokens_and_doubtful_bytes_to_the_chain() {
        let mut table = DecodeTable::new(4);
        table.set(0, b"a", PLAIN);
        table.set(1, b"<s>", SPECIAL);
        table.set(2, &[0xC3], BYTE);
        table.set(3, &[0xA9], BYTE);
        assert_eq!(copy(&table, &[0, 1], false), ("a<s>".into(), 2, 0));
        assert_eq!(copy(&table, &[0, 1], true), ("a".into(), 1, 1));
        assert_eq!(copy(&table, &[2, 3, 0], false), ("éa".into(), 3, 0));
        // A run that may go on, and one that is not UTF-8.
        assert_eq!(copy(&table, &[0, 2, 3], false), ("a".into(), 1, 2));
        assert_eq!(copy(&table, &[0, 3, 2, 0], false), ("a".into(), 1, 2));
    }
}
