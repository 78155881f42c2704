//! The one reader of corpus files, for sharding, training and the command line.
//!
//! Files are read in order into [`RecordBlock`]s of whole records, which threads then parse on their own.

mod content;
mod count;
mod json;
mod reader;

use std::borrow::Cow;
use std::path::PathBuf;
use std::sync::Arc;

use crc32fast::Hasher;
use serde::{Deserialize, Serialize};

pub use content::container;
pub use reader::BlockReader;
use reader::Buffer;

use crate::base::parallel::Control;
use crate::engine::{Cut, Part};
use crate::text::edges::{Edges, Start};
use crate::{Error, Result};

/// What a document is in a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileKind {
    /// The whole file.
    Text,
    /// A line that is not blank, without its ending.
    Lines,
    /// A field of the JSON object on a line.
    Jsonl,
    /// A cell of a column.
    Parquet,
}

/// A file, or the records that start in part of one.
#[derive(Clone, Debug)]
pub struct FileRange {
    pub path: PathBuf,
    pub kind: FileKind,
    /// The kind comes from the file's name, so content that belies it is refused.
    pub guessed: bool,
    /// In bytes of an uncompressed file, or in Parquet's row groups.
    pub start: u64,
    pub end: Option<u64>,
    /// The bytes on disk that it stands for.
    pub size: u64,
}

/// A batch of a table's cells.
pub trait Column: Send + Sync {
    fn rows(&self) -> usize;
    /// `None` for a null.
    fn cell(&self, row: usize) -> Option<&[u8]>;
}

/// Each batch comes with the share of the file's bytes that it stands for.
pub type Columns = Box<dyn Iterator<Item = Result<(Arc<dyn Column>, u64)>> + Send>;

pub struct Corpus {
    pub spans: Vec<FileRange>,
    /// The JSON field or Parquet column that holds the text.
    pub field: String,
    /// Parquet is decoded by a library of the caller's.
    pub open_parquet: fn(&FileRange, &str) -> Result<Columns>,
}

/// The last place at which the start of a long text may be parted from what follows.
pub type Cutter<'a> = &'a (dyn Fn(&str) -> Option<Cut> + Sync);

/// A place between two blocks.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Position {
    pub span: usize,
    /// Bytes of decompressed text, or rows, since the span's start.
    pub offset: u64,
    /// Lines or rows since the span's start.
    pub lines: u64,
}

impl Corpus {
    /// With `cut`, a long text file comes in several blocks rather than being held whole.
    pub fn blocks<'a>(self: &Arc<Self>, cut: Option<Cutter<'a>>) -> BlockReader<'a> {
        BlockReader::new(self.clone(), Position::default(), cut)
    }

    /// Fails unless the checksums of the blocks, or of those before `end`, combine to `crc32`.
    pub fn verify(
        self: &Arc<Self>,
        end: Option<Position>,
        crc32: u32,
        control: Control,
    ) -> Result<()> {
        let anywhere = |text: &str| Some(Cut { at: text.len(), start: Start::Segment });
        let mut hasher = Hasher::new();
        for block in self.blocks(Some(&anywhere)) {
            control.check()?;
            let block = block?;
            let left = match end {
                Some(end) if end.span < block.start.span => 0,
                Some(end) if end.span == block.start.span => end.offset - block.start.offset,
                _ => u64::MAX,
            };
            hasher.combine(&block.checksum(left));
            if left <= block.end.offset - block.start.offset {
                break;
            }
        }
        let Some(first) = self.spans.first().filter(|_| hasher.finalize() != crc32) else {
            return Ok(());
        };
        let (first, or) =
            (first.path.display(), if self.spans.len() > 1 { ", or a later one," } else { "" });
        Err(Error::Invalid(format!(
            "the input {first}{or} has changed since the last run: choose another output folder, or delete that run's"
        )))
    }
}

enum Content {
    Bytes(Buffer),
    Cells(Arc<dyn Column>),
}

pub struct RecordBlock {
    corpus: Arc<Corpus>,
    content: Content,
    pub start: Position,
    pub end: Position,
    /// Bytes on disk, for progress.
    pub consumed: u64,
    /// The block's one document began in an earlier block.
    pub continued: bool,
    /// The block's one document goes on in the next block.
    pub continues: bool,
    /// How the block's text starts, according to the cut before it.
    text_start: Start,
}

/// A record that holds no document.
pub struct Bad<'a> {
    pub span: &'a FileRange,
    /// Counted from 1 at the span's start.
    pub line: u64,
    pub problem: Cow<'static, str>,
    pub record: &'a [u8],
}

impl From<Bad<'_>> for Error {
    fn from(bad: Bad) -> Self {
        let path = bad.span.path.display();
        let place = match (bad.span.kind, bad.span.start) {
            (FileKind::Parquet, 0) => format!("{path}, row {}", bad.line),
            (FileKind::Parquet, group) => {
                format!("{path}, row {} from row group {group}", bad.line)
            }
            _ => match reader::lines_before(bad.span) {
                Ok(before) => format!("{path}, line {}", before + bad.line),
                Err(error) => return error,
            },
        };
        Error::format(place, bad.problem)
    }
}

const BOM: &[u8] = "\u{feff}".as_bytes();
const NOT_UTF8: &str = "the text is not UTF-8";

fn utf8(bytes: &[u8]) -> Result<&str, Cow<'static, str>> {
    simdutf8::basic::from_utf8(bytes).map_err(|_| NOT_UTF8.into())
}

fn newlines(bytes: &[u8]) -> u64 {
    memchr::memchr_iter(b'\n', bytes).count() as u64
}

impl RecordBlock {
    pub fn span(&self) -> &FileRange {
        &self.corpus.spans[self.start.span]
    }

    /// A document of this block, as the encoder must see it if it was cut from a longer one.
    pub fn part<'t>(&self, text: &'t str) -> Part<'t> {
        let edges = Edges { start: self.text_start, open_end: self.continues };
        Part { text: text.into(), edges }
    }

    /// Over at most the first `most` bytes or rows. Each cell is preceded by its length.
    pub fn checksum(&self, most: u64) -> Hasher {
        let (mut hasher, most) = (Hasher::new(), most.try_into().unwrap_or(usize::MAX));
        match &self.content {
            Content::Bytes(Buffer { bytes, .. }) => hasher.update(&bytes[..most.min(bytes.len())]),
            Content::Cells(column) => {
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

    pub fn records(
        &self,
        scratch: &mut Vec<u8>,
        mut each: impl FnMut(Result<&str, Bad>) -> Result<()>,
    ) -> Result<()> {
        let span = self.span();
        let mut emit = |index: u64, record: &[u8], text: Result<&str, Cow<'static, str>>| {
            each(text.map_err(|problem| Bad {
                span,
                line: self.start.lines + index + 1,
                problem,
                record,
            }))
        };
        match &self.content {
            Content::Cells(column) => (0..column.rows()).try_for_each(|row| {
                let cell = column.cell(row);
                let text = cell.map_or(Err("the text is null".into()), utf8);
                emit(row as u64, cell.unwrap_or_default(), text)
            }),
            Content::Bytes(Buffer { bytes, .. }) if span.kind == FileKind::Text => {
                let unmarked = bytes.strip_prefix(BOM).filter(|_| !self.continued);
                let bytes = unmarked.unwrap_or(bytes);
                if span.guessed
                    && !self.continued
                    && let Some(problem) = content::not_prose(&span.path, bytes, &self.corpus.field)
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
            Content::Bytes(Buffer { bytes, .. }) => {
                let mut start = 0;
                for (index, end) in
                    (0..).zip(memchr::memchr_iter(b'\n', bytes).chain([bytes.len()]))
                {
                    let line = &bytes[start..end];
                    start = end + 1;
                    // Files joined with `cat` have marks after their first line too.
                    let line = line.strip_prefix(BOM).unwrap_or(line);
                    let line = line.strip_suffix(b"\r").unwrap_or(line);
                    let filled = |line: &&[u8]| !line.trim_ascii_start().is_empty();
                    if span.kind == FileKind::Lines {
                        // A lone CR ends a line too, as in Python's text files.
                        for line in line.split(|&byte| byte == b'\r').filter(filled) {
                            emit(index, line, utf8(line))?;
                        }
                    } else if filled(&line) {
                        let text = json::field(line, &self.corpus.field, scratch);
                        emit(index, line, text.and_then(utf8))?;
                    }
                }
                Ok(())
            }
        }
    }
}
