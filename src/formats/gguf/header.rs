//! The metadata at the start of a GGUF file: a list of typed values, each under a key.
//!
//! It is read as a stream, and nothing after it is touched. No count in the file decides how much
//! memory is taken: buffers grow only as the bytes arrive.

use std::collections::BTreeMap;
use std::io::{self, BufRead};

use crate::base::memory::reserve;
use crate::{Error, Result};

pub const MAGIC: &[u8; 4] = b"GGUF";

/// About fifteen times the largest in use.
const MAX_METADATA_BYTES: u64 = 256 << 20;
const MAX_ENTRIES: u64 = 1 << 16;
const MAX_KEY_BYTES: u64 = (1 << 16) - 1;
const MAX_ARRAY_ITEMS: u64 = 1 << 22;
const MAX_NESTING: u32 = 8;

// The numbers by which a file names its types.
const U8: u32 = 0;
const I8: u32 = 1;
const U16: u32 = 2;
const I16: u32 = 3;
const U32: u32 = 4;
const I32: u32 = 5;
const F32: u32 = 6;
const BOOL: u32 = 7;
const STRING: u32 = 8;
const ARRAY: u32 = 9;
const U64: u32 = 10;
const I64: u32 = 11;
const F64: u32 = 12;

/// Whether the value under this key bears on the tokenizer.
fn is_wanted(key: &str) -> bool {
    key.starts_with("tokenizer.ggml.")
        || key.starts_with("tokenizer.chat_template")
        || matches!(key, "general.name" | "general.architecture" | "split.no")
}

/// An array of strings, end to end in one buffer.
#[derive(Debug, Default, PartialEq)]
pub struct StringList {
    bytes: Vec<u8>,
    ends: Vec<u32>,
}

impl StringList {
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        (0..self.ends.len()).map(|index| {
            let start = index.checked_sub(1).map_or(0, |before| self.ends[before]);
            &self.bytes[start as usize..self.ends[index] as usize]
        })
    }
}

#[derive(Debug, PartialEq)]
enum MetadataValue {
    /// A number, a boolean or a string: its type, and its bytes.
    Single(u32, Vec<u8>),
    /// An array of numbers or booleans: their type, and their bytes.
    Numbers(u32, Vec<u8>),
    Strings(StringList),
    /// An array of arrays, which no key of a tokenizer takes.
    Nested,
}

/// The values that bear on the tokenizer, by key.
#[derive(Debug)]
pub struct GgufHeader(BTreeMap<String, MetadataValue>);

impl GgufHeader {
    pub fn read(source: impl BufRead) -> Result<Self> {
        let mut reader = HeaderReader { source, position: 0, place: "GGUF header".into() };
        if reader.array()? != *MAGIC {
            return Err(reader.fail("it does not start with GGUF"));
        }
        match reader.u32()? {
            2 | 3 => {}
            version if version.swap_bytes() <= 3 && version != 0 => {
                refuse!("a big-endian GGUF file is not supported")
            }
            version => refuse!("GGUF version {version} is not supported"),
        }
        let _tensors: [u8; 8] = reader.array()?;
        let mut values = BTreeMap::new();
        for index in 0..reader.count("the number of entries", MAX_ENTRIES)? {
            reader.place = format!("GGUF entry {index}");
            let key = reader.key()?;
            reader.place = key.escape_debug().take(100).collect();
            let kind = reader.u32()?;
            if !is_wanted(&key) {
                reader.skip(kind, 1, 0)?;
            } else if values.insert(key, reader.value(kind)?).is_some() {
                return Err(reader.fail("the key occurs twice"));
            }
        }
        Ok(Self(values))
    }

    pub fn has(&self, key: &str) -> bool {
        self.0.contains_key(key)
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    /// Whether both have the same values under the keys of the tokenizer itself.
    pub fn has_same_tokenizer(&self, other: &Self) -> bool {
        let is_own = |(key, _): &(&String, &MetadataValue)| key.starts_with("tokenizer.");
        self.0.iter().filter(is_own).eq(other.0.iter().filter(is_own))
    }

    /// The value under `key`, if there is one. `convert` gives `None` unless it is `expected`.
    fn get<'a, T>(
        &'a self,
        key: &str,
        expected: &str,
        convert: impl FnOnce(&'a MetadataValue) -> Option<T>,
    ) -> Result<Option<T>> {
        let wrong = || Error::format(key.escape_debug(), format!("it must be {expected}"));
        self.0.get(key).map(|value| convert(value).ok_or_else(wrong)).transpose()
    }

    pub fn text(&self, key: &str) -> Result<Option<&str>> {
        self.get(key, "a string in UTF-8", |value| match value {
            MetadataValue::Single(STRING, bytes) => str::from_utf8(bytes).ok(),
            _ => None,
        })
    }

    pub fn flag(&self, key: &str) -> Result<Option<bool>> {
        self.get(key, "a boolean", |value| match value {
            MetadataValue::Single(BOOL, bytes) => Some(bytes[0] != 0),
            _ => None,
        })
    }

    /// An integer of any width. A negative one reads as a large one, and so as no token's id.
    pub fn integer(&self, key: &str) -> Result<Option<u64>> {
        self.get(key, "an integer", |value| match value {
            MetadataValue::Single(U8 | U16 | U32 | I32 | U64 | I64, bytes) => {
                Some(bytes.iter().rfold(0, |high, &byte| high << 8 | u64::from(byte)))
            }
            _ => None,
        })
    }

    pub fn strings(&self, key: &str) -> Result<Option<&StringList>> {
        self.get(key, "an array of strings", |value| match value {
            MetadataValue::Strings(list) => Some(list),
            _ => None,
        })
    }

    pub fn bytes(&self, key: &str) -> Result<Option<&[u8]>> {
        self.get(key, "an array of bytes", |value| match value {
            MetadataValue::Numbers(U8 | I8, bytes) => Some(&bytes[..]),
            _ => None,
        })
    }

    pub fn integers(&self, key: &str) -> Result<Option<Vec<i32>>> {
        self.get(key, "an array of 32-bit integers", |value| match value {
            MetadataValue::Numbers(I32 | U32, bytes) => Some(words(bytes, i32::from_le_bytes)),
            _ => None,
        })
    }

    pub fn floats(&self, key: &str) -> Result<Option<Vec<f32>>> {
        self.get(key, "an array of 32-bit numbers", |value| match value {
            MetadataValue::Numbers(F32, bytes) => Some(words(bytes, f32::from_le_bytes)),
            MetadataValue::Numbers(I32, bytes) => {
                Some(words(bytes, |word| i32::from_le_bytes(word) as f32))
            }
            _ => None,
        })
    }
}

fn words<T>(bytes: &[u8], convert: impl Fn([u8; 4]) -> T) -> Vec<T> {
    bytes.as_chunks().0.iter().copied().map(convert).collect()
}

struct HeaderReader<R> {
    source: R,
    position: u64,
    /// What is being read, for errors.
    place: String,
}

impl<R: BufRead> HeaderReader<R> {
    fn fail(&self, problem: impl ToString) -> Error {
        Error::format(&self.place, problem)
    }

    /// Passes the next `len` bytes to `visit`, a buffer at a time.
    fn consume(&mut self, len: u64, mut visit: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        if len > MAX_METADATA_BYTES - self.position {
            let what = format!("{}: the metadata", self.place);
            return Err(Error::limit(what, format!("{} MiB", MAX_METADATA_BYTES >> 20)));
        }
        self.position += len;
        let mut left = len as usize;
        while left > 0 {
            let buffer = match self.source.fill_buf() {
                Ok([]) => return Err(self.fail("the file is cut short")),
                Ok(buffer) => &buffer[..buffer.len().min(left)],
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                Err(error) => return Err(self.fail(error)),
            };
            visit(buffer)?;
            let taken = buffer.len();
            self.source.consume(taken);
            left -= taken;
        }
        Ok(())
    }

    fn append(&mut self, len: u64, out: &mut Vec<u8>) -> Result<()> {
        self.consume(len, |bytes| {
            reserve(out, bytes.len())?;
            out.extend_from_slice(bytes);
            Ok(())
        })
    }

    fn bytes(&mut self, len: u64) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.append(len, &mut bytes)?;
        Ok(bytes)
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let mut array = [0; N];
        let mut filled = 0;
        self.consume(N as u64, |bytes| {
            array[filled..][..bytes.len()].copy_from_slice(bytes);
            filled += bytes.len();
            Ok(())
        })?;
        Ok(array)
    }

    fn u32(&mut self) -> Result<u32> {
        self.array().map(u32::from_le_bytes)
    }

    fn u64(&mut self) -> Result<u64> {
        self.array().map(u64::from_le_bytes)
    }

    fn count(&mut self, what: &str, limit: u64) -> Result<u64> {
        match self.u64()? {
            count if count > limit => Err(Error::limit(format!("{}: {what}", self.place), limit)),
            count => Ok(count),
        }
    }

    fn key(&mut self) -> Result<String> {
        let len = self.count("the length of its key", MAX_KEY_BYTES)?;
        let key = String::from_utf8(self.bytes(len)?).ok().filter(|key| !key.is_empty());
        key.ok_or_else(|| self.fail("its key is empty or not UTF-8"))
    }

    /// The type and the number of an array's items.
    fn array_head(&mut self) -> Result<(u32, u64)> {
        Ok((self.u32()?, self.count("the length of the array", MAX_ARRAY_ITEMS)?))
    }

    /// The size in bytes of a number or a boolean.
    fn width(&self, kind: u32) -> Result<u64> {
        match kind {
            U8 | I8 | BOOL => Ok(1),
            U16 | I16 => Ok(2),
            U32 | I32 | F32 => Ok(4),
            U64 | I64 | F64 => Ok(8),
            _ => Err(self.fail(format!("there is no type {kind}"))),
        }
    }

    fn value(&mut self, kind: u32) -> Result<MetadataValue> {
        if kind != ARRAY {
            let len = if kind == STRING { self.u64()? } else { self.width(kind)? };
            return Ok(MetadataValue::Single(kind, self.bytes(len)?));
        }
        match self.array_head()? {
            (ARRAY, count) => self.skip(ARRAY, count, 1).map(|()| MetadataValue::Nested),
            (STRING, count) => {
                let mut list = StringList::default();
                for _ in 0..count {
                    let len = self.u64()?;
                    self.append(len, &mut list.bytes)?;
                    reserve(&mut list.ends, 1)?;
                    list.ends.push(list.bytes.len() as u32);
                }
                Ok(MetadataValue::Strings(list))
            }
            (kind, count) => {
                Ok(MetadataValue::Numbers(kind, self.bytes(self.width(kind)? * count)?))
            }
        }
    }

    /// Passes over `count` values that stand inside `depth` arrays.
    fn skip(&mut self, kind: u32, count: u64, depth: u32) -> Result<()> {
        match kind {
            STRING => (0..count).try_for_each(|_| {
                let len = self.u64()?;
                self.consume(len, |_| Ok(()))
            }),
            ARRAY if depth == MAX_NESTING => {
                Err(Error::limit(format!("{}: the nesting of arrays", self.place), MAX_NESTING))
            }
            ARRAY => (0..count).try_for_each(|_| {
                let (kind, count) = self.array_head()?;
                self.skip(kind, count, depth + 1)
            }),
            _ => self.consume(self.width(kind)? * count, |_| Ok(())),
        }
    }
}
