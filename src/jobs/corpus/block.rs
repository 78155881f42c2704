//! A block of whole records, and how a thread takes the documents out of it.

use std::borrow::Cow;
use std::sync::Arc;

use crc32fast::Hasher;

use super::reader::PooledBuffer;
use super::{
    BOM, Column, Corpus, FileKind, FileRange, Position, byte_stream, content, json, newlines,
};
use crate::engine::Part;
use crate::text::edges::{Edges, Start};
use crate::{Error, Result};

pub(super) enum BlockContent {
    Bytes(PooledBuffer),
    Cells(Arc<dyn Column>),
}

/// A thread's task: whole records of one file, or a part of one long text.
pub struct RecordBlock {
    pub(super) corpus: Arc<Corpus>,
    pub(super) content: BlockContent,
    pub start: Position,
    pub end: Position,
    /// Bytes on disk, for progress.
    pub consumed: u64,
    /// The block's one document began in an earlier block.
    pub continued: bool,
    /// The block's one document goes on in the next block.
    pub continues: bool,
    /// How the block's text starts, according to the cut before it.
    pub(super) text_start: Start,
}

/// A record that holds no document.
pub struct BadRecord<'a> {
    pub range: &'a FileRange,
    /// Counted from 1 at the range's start.
    pub line: u64,
    pub problem: Cow<'static, str>,
    pub record: &'a [u8],
}

impl From<BadRecord<'_>> for Error {
    fn from(bad: BadRecord) -> Self {
        let path = bad.range.path.display();
        let place = match (bad.range.kind, bad.range.start) {
            (FileKind::Parquet, 0) => format!("{path}, row {}", bad.line),
            (FileKind::Parquet, group) => {
                format!("{path}, row {} from row group {group}", bad.line)
            }
            _ => match byte_stream::lines_before(bad.range) {
                Ok(before) => format!("{path}, line {}", before + bad.line),
                Err(error) => return error,
            },
        };
        Error::format(place, bad.problem)
    }
}

const NOT_UTF8: &str = "the text is not UTF-8";

fn utf8(bytes: &[u8]) -> Result<&str, Cow<'static, str>> {
    simdutf8::basic::from_utf8(bytes).map_err(|_| NOT_UTF8.into())
}

impl RecordBlock {
    /// The file, or the range of a file, that the block comes from.
    pub fn file_range(&self) -> &FileRange {
        &self.corpus.spans[self.start.range_index]
    }

    /// A document of this block, as the encoder must see it if it was cut from a longer one.
    pub fn part<'t>(&self, text: &'t str) -> Part<'t> {
        let edges = Edges { start: self.text_start, open_end: self.continues };
        Part { text: text.into(), edges }
    }

    /// The CRC of at most the first `most` bytes or rows. In a table it covers each cell's length
    /// too.
    pub fn checksum(&self, most: u64) -> Hasher {
        let mut hasher = Hasher::new();
        let most = most.try_into().unwrap_or(usize::MAX);
        match &self.content {
            BlockContent::Bytes(PooledBuffer { bytes, .. }) => {
                hasher.update(&bytes[..most.min(bytes.len())])
            }
            BlockContent::Cells(column) => {
                for cell in (0..most.min(column.rows())).map(|row| column.cell(row)) {
                    hasher.update(&cell.map_or(-1, |cell| cell.len() as i64).to_le_bytes());
                    hasher.update(cell.unwrap_or_default());
                }
            }
        }
        hasher
    }

    /// Hands on each document, stopping at a bad record. Keep `scratch` from block to block.
    pub fn documents(
        &self,
        scratch: &mut Vec<u8>,
        mut each: impl FnMut(&str) -> Result<()>,
    ) -> Result<()> {
        self.records(scratch, |record| each(record?))
    }

    /// Hands on each record: its document, or what is wrong with it.
    pub fn records(
        &self,
        scratch: &mut Vec<u8>,
        mut each: impl FnMut(Result<&str, BadRecord>) -> Result<()>,
    ) -> Result<()> {
        let range = self.file_range();
        let mut emit = |index: u64, record: &[u8], text: Result<&str, Cow<'static, str>>| {
            each(text.map_err(|problem| BadRecord {
                range,
                line: self.start.lines + index + 1,
                problem,
                record,
            }))
        };
        match &self.content {
            BlockContent::Cells(column) => (0..column.rows()).try_for_each(|row| {
                let cell = column.cell(row);
                let text = cell.map_or(Err("the text is null".into()), utf8);
                emit(row as u64, cell.unwrap_or_default(), text)
            }),
            BlockContent::Bytes(PooledBuffer { bytes, .. }) if range.kind == FileKind::Text => {
                let unmarked = bytes.strip_prefix(BOM).filter(|_| !self.continued);
                let bytes = unmarked.unwrap_or(bytes);
                if range.guessed
                    && !self.continued
                    && let Some(problem) =
                        content::not_prose(&range.path, bytes, &self.corpus.field)?
                {
                    return emit(0, bytes, Err(problem.into()));
                }
                match simdutf8::compat::from_utf8(bytes) {
                    Ok("") if !self.continued && !self.continues => Ok(()),
                    Ok(text) => emit(0, bytes, Ok(text)),
                    Err(error) => {
                        let index = newlines(&bytes[..error.valid_up_to()]);
                        emit(index, bytes, Err(NOT_UTF8.into()))
                    }
                }
            }
            BlockContent::Bytes(PooledBuffer { bytes, .. }) => {
                let mut start = 0;
                let ends = memchr::memchr_iter(b'\n', bytes).chain([bytes.len()]);
                for (index, end) in (0..).zip(ends) {
                    let line = &bytes[start..end];
                    start = end + 1;
                    // Files joined with `cat` have byte order marks after their first line too.
                    let line = line.strip_prefix(BOM).unwrap_or(line);
                    let line = line.strip_suffix(b"\r").unwrap_or(line);
                    let filled = |line: &&[u8]| !line.trim_ascii_start().is_empty();
                    if range.kind == FileKind::Lines {
                        // A lone CR ends a line too, as in Python's text files.
                        for line in line.split(|&byte| byte == b'\r').filter(filled) {
                            emit(index, line, utf8(line))?;
                        }
                    } else if filled(&line) {
                        json::reserve_scratch(line, scratch)?;
                        let text = json::field(line, &self.corpus.field, scratch);
                        emit(index, line, text.and_then(utf8))?;
                    }
                }
                Ok(())
            }
        }
    }
}
