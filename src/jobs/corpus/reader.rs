//! Reads and decompresses files into blocks. This is the serial part, so it only looks for line ends.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use super::content::{Compression, container};
use super::{
    Columns, Content, Corpus, Cutter, FileKind, FileRange, Position, RecordBlock, newlines,
};
use crate::engine::Cut;
use crate::text::edges::Start;
use crate::{Error, Result};

/// Small enough that a block, its text and its ids stay in a core's cache.
const BLOCK: usize = 256 << 10;
/// A text file up to this size is one block, and so can be rejected as a whole.
const WHOLE_TEXT: usize = 4 << 20;
const MAX_RECORD: usize = 1 << 30;

pub struct BlockReader<'a> {
    corpus: Arc<Corpus>,
    cut: Option<Cutter<'a>>,
    position: Position,
    source: Option<Source>,
    pool: Arc<Mutex<Vec<Vec<u8>>>>,
}

/// A block's bytes. They are reused, so that each long record does not grow fresh memory.
pub(super) struct Buffer {
    pub bytes: Vec<u8>,
    pool: Arc<Mutex<Vec<Vec<u8>>>>,
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if let Ok(mut pool) = self.pool.lock() {
            pool.push(std::mem::take(&mut self.bytes));
        }
    }
}

enum Source {
    Stream(Stream),
    Table(Columns),
}

impl<'a> BlockReader<'a> {
    /// The blocks from `position`, which must lie between documents.
    pub fn new(corpus: Arc<Corpus>, position: Position, cut: Option<Cutter<'a>>) -> Self {
        Self { corpus, cut, position, source: None, pool: Arc::default() }
    }

    fn open(&self, span: &FileRange) -> Result<Source> {
        if span.kind != FileKind::Parquet {
            let stream = Stream::open(span, self.position.offset);
            return stream.map(Source::Stream).map_err(unreadable(span));
        }
        let (skip, mut rows) = (self.position.offset, 0);
        let columns = (self.corpus.open_parquet)(span, &self.corpus.field)?;
        Ok(Source::Table(Box::new(columns.skip_while(move |batch| {
            batch.as_ref().is_ok_and(|(column, _)| {
                rows += column.rows() as u64;
                rows <= skip
            })
        }))))
    }

    fn read(&mut self) -> Result<Option<RecordBlock>> {
        while let Some(span) = self.corpus.spans.get(self.position.span) {
            let mut source = match self.source.take() {
                Some(source) => source,
                None => self.open(span)?,
            };
            let start = self.position;
            let text_start = match &source {
                Source::Stream(stream) => stream.text_start,
                Source::Table(_) => Start::Segment,
            };
            let read = match &mut source {
                Source::Table(columns) => columns.next().transpose()?.map(|(column, consumed)| {
                    self.position.offset += column.rows() as u64;
                    self.position.lines = self.position.offset;
                    (Content::Cells(column), consumed, false)
                }),
                Source::Stream(stream) => {
                    let spare = self.pool.lock().ok().and_then(|mut pool| pool.pop());
                    let mut buffer =
                        Buffer { bytes: spare.unwrap_or_default(), pool: self.pool.clone() };
                    stream.next(span, self.cut, &mut buffer.bytes)?.then(|| {
                        let len = buffer.bytes.len() as u64;
                        self.position.offset += len;
                        self.position.lines += newlines(&buffer.bytes);
                        let consumed =
                            stream.compressed.as_ref().map_or(len, |read| read.swap(0, Relaxed));
                        (
                            Content::Bytes(buffer),
                            consumed,
                            span.kind == FileKind::Text && !stream.finished,
                        )
                    })
                }
            };
            let Some((content, consumed, continues)) = read else {
                self.position = Position { span: start.span + 1, ..Position::default() };
                continue;
            };
            self.source = Some(source);
            return Ok(Some(RecordBlock {
                corpus: self.corpus.clone(),
                content,
                start,
                end: self.position,
                consumed,
                continued: span.kind == FileKind::Text && start.offset > 0,
                continues,
                text_start,
            }));
        }
        Ok(None)
    }
}

impl Iterator for BlockReader<'_> {
    type Item = Result<RecordBlock>;

    fn next(&mut self) -> Option<Self::Item> {
        let block = self.read();
        if block.is_err() {
            self.position.span = self.corpus.spans.len();
        }
        block.transpose()
    }
}

/// An error that is not the system's comes from a decompressor.
fn unreadable(span: &FileRange) -> impl Fn(io::Error) -> Error + '_ {
    |error| match error.raw_os_error() {
        Some(_) => Error::io(&span.path)(error),
        None => Error::format(span.path.display(), format!("damaged or cut short ({error})")),
    }
}

/// A file that lacks the compression of its suffix is damaged, as the decompressor will say.
fn promised_compression(path: &Path) -> Option<Compression> {
    match path.extension()?.to_ascii_lowercase().to_str()? {
        "gz" => Some(Compression::Gzip),
        "zst" | "zstd" => Some(Compression::Zstd),
        _ => None,
    }
}

/// The start of the first line that starts at or after `offset`.
fn line_start(file: &mut File, offset: u64) -> io::Result<u64> {
    let Some(before) = offset.checked_sub(1) else {
        return Ok(0);
    };
    file.seek(SeekFrom::Start(before))?;
    Ok(before + BufReader::new(file).skip_until(b'\n')? as u64)
}

/// Counted only to report a bad record, since it means reading all that precedes the span.
pub(super) fn lines_before(span: &FileRange) -> Result<u64> {
    if span.start == 0 {
        return Ok(0);
    }
    let before = FileRange { start: 0, end: Some(span.start), ..span.clone() };
    let mut stream = Stream::open(&before, 0).map_err(unreadable(span))?;
    let (mut lines, mut bytes) = (0, Vec::new());
    while stream.next(&before, None, &mut bytes)? {
        lines += newlines(&bytes);
    }
    Ok(lines)
}

struct Counted<R>(R, Arc<AtomicU64>);

impl<R: Read> Read for Counted<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read(buffer)?;
        self.1.fetch_add(count as u64, Relaxed);
        Ok(count)
    }
}

struct Stream {
    reader: Box<dyn Read + Send>,
    /// Bytes that the decompressor, if there is one, has taken since the last block.
    compressed: Option<Arc<AtomicU64>>,
    /// Bytes that an earlier run has dealt with, in a stream that cannot seek past them.
    unwanted: u64,
    /// Read, but after the end of the last block.
    carry: Vec<u8>,
    finished: bool,
    /// Nothing of the file has been read yet.
    at_start: bool,
    /// How the text after the last cut in a text file starts.
    text_start: Start,
    /// How much to read before looking for a place to end the block.
    wanted: usize,
}

impl Stream {
    fn open(span: &FileRange, skip: u64) -> io::Result<Self> {
        let mut file = File::open(&span.path)?;
        let mut head = Vec::new();
        file.by_ref().take(Compression::HEAD).read_to_end(&mut head)?;
        let compression = Compression::of(&head).or_else(|| promised_compression(&span.path));
        let compressed = compression.is_some();
        let (start, end) = if compressed {
            // A file whose name hides its compression may have been divided. Its first span takes it all.
            (0, u64::MAX)
        } else {
            let end = span.end.map_or(Ok(u64::MAX), |end| line_start(&mut file, end))?;
            (line_start(&mut file, span.start)? + skip, end)
        };
        // A pipe can be read, though it cannot seek.
        if start > 0 || span.end.is_some() {
            file.seek(SeekFrom::Start(start))?;
            head.clear();
        }
        let consumed = Arc::new(AtomicU64::new(0));
        let file = io::Cursor::new(head).chain(file).take(end.saturating_sub(start));
        let counted = |file| Counted(file, consumed.clone());
        let reader: Box<dyn Read + Send> = match compression {
            Some(Compression::Gzip) => Box::new(flate2::read::MultiGzDecoder::new(counted(file))),
            Some(Compression::Zstd) => {
                let mut decoder = zstd::Decoder::new(counted(file))?;
                // Large corpora are often packed with `zstd --long=31`.
                decoder.window_log_max(31)?;
                Box::new(decoder)
            }
            None => Box::new(file),
        };
        let text = span.kind == FileKind::Text;
        Ok(Self {
            reader,
            compressed: compressed.then_some(consumed),
            unwanted: if compressed { skip } else { 0 },
            carry: Vec::new(),
            finished: (text && skip > 0) || (compressed && span.start > 0),
            at_start: span.start == 0 && skip == 0,
            text_start: Start::Segment,
            wanted: if text { WHOLE_TEXT } else { BLOCK },
        })
    }

    /// Replaces `bytes` by the next block's, if there is one.
    fn next(&mut self, span: &FileRange, cut: Option<Cutter>, bytes: &mut Vec<u8>) -> Result<bool> {
        bytes.clear();
        if self.finished {
            return Ok(false);
        }
        // Skipping may take minutes. Empty blocks on the way let the caller answer Ctrl-C.
        if self.unwanted > 0 {
            let step = self.unwanted.min(BLOCK as u64);
            io::copy(&mut self.reader.by_ref().take(step), &mut io::sink())
                .map_err(unreadable(span))?;
            self.unwanted -= step;
            self.compressed.iter().for_each(|read| read.store(0, Relaxed));
            return Ok(true);
        }
        bytes.reserve(self.carry.len() + BLOCK);
        bytes.append(&mut self.carry);
        let mut wanted = std::mem::replace(&mut self.wanted, BLOCK);
        loop {
            let searched = bytes.len();
            let mut more = self.reader.by_ref().take(wanted as u64);
            self.finished = more.read_to_end(bytes).map_err(unreadable(span))? < wanted;
            if std::mem::take(&mut self.at_start)
                && let Some(problem) = container(bytes)
            {
                return Err(Error::format(span.path.display(), problem));
            }
            let end = match (span.kind, cut) {
                _ if self.finished => return Ok(true),
                (FileKind::Text, None) => 0,
                (FileKind::Text, Some(cut)) => cut_text(bytes, cut).map_or(0, |cut| {
                    self.text_start = cut.start;
                    cut.at
                }),
                _ => memchr::memrchr(b'\n', &bytes[searched..]).map_or(0, |at| searched + at + 1),
            };
            if end > 0 {
                self.carry.extend_from_slice(&bytes[end..]);
                bytes.truncate(end);
                return Ok(true);
            }
            if bytes.len() > MAX_RECORD {
                let what = format!("a record of {}", span.path.display());
                return Err(Error::limit(what, "1 GiB"));
            }
            // A text is searched from its start each time, which growing by a share keeps linear.
            if span.kind == FileKind::Text {
                wanted = (bytes.len() / 2).min(MAX_RECORD + 1 - bytes.len());
            }
        }
    }
}

/// Damaged text is passed on whole, for the parser to report.
fn cut_text(bytes: &[u8], cut: Cutter) -> Option<Cut> {
    match simdutf8::compat::from_utf8(bytes) {
        Ok(text) => cut(text),
        Err(error) if error.error_len().is_none() => cut_text(&bytes[..error.valid_up_to()], cut),
        Err(_) => Some(Cut { at: bytes.len(), start: Start::Segment }),
    }
}
