//! Reads and decompresses one file, in blocks that end after a line or at a safe cut.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::content::{Compression, container};
use super::{Cutter, FileKind, FileRange, newlines};
use crate::base::memory::{self, reserve};
use crate::engine::Cut;
use crate::text::edges::Start;
use crate::{Error, Result};

/// Small enough that a block, its text and its ids stay in a core's cache.
const BLOCK: usize = 256 << 10;
/// A text file up to this size is one block, and so can be rejected as a whole.
const WHOLE_TEXT: usize = 4 << 20;
const MAX_RECORD: usize = 1 << 30;
/// With less spare capacity than this, `read_to_end` grows its buffer, and aborts if it cannot.
const PROBE: usize = 32;

/// For `map_err`. An error that is not the system's comes from a decompressor, and means damage.
fn unreadable(range: &FileRange) -> impl Fn(io::Error) -> Error + '_ {
    |error| match error.raw_os_error() {
        Some(_) => Error::io(&range.path)(error),
        None => Error::format(range.path.display(), format!("damaged or cut short ({error})")),
    }
}

/// The compression that a file's suffix names. If the content lacks it, the decompressor reports
/// damage.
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

/// The lines of the file before `range`. It reads them all, so it is only for reporting a bad
/// record.
pub(super) fn lines_before(range: &FileRange) -> Result<u64> {
    if range.start == 0 {
        return Ok(0);
    }
    let before = FileRange { start: 0, end: Some(range.start), ..range.clone() };
    let mut stream = ByteStream::open(&before, 0)?;
    let mut lines = 0;
    let mut bytes = Vec::new();
    while stream.next(&before, None, &mut bytes)? {
        lines += newlines(&bytes);
    }
    Ok(lines)
}

/// Counts the bytes that a decompressor takes from a file.
struct CountingReader<R> {
    inner: R,
    count: Arc<AtomicU64>,
}

impl<R: Read> Read for CountingReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        self.count.fetch_add(count as u64, Relaxed);
        Ok(count)
    }
}

/// The decompressed bytes of a [`FileRange`].
pub(super) struct ByteStream {
    reader: Box<dyn Read + Send>,
    /// Bytes that the decompressor, if there is one, has taken since the last block.
    compressed: Option<Arc<AtomicU64>>,
    /// Bytes that an earlier run has dealt with, in a stream that cannot seek past them.
    unwanted: u64,
    /// Read, but after the end of the last block.
    carry: Vec<u8>,
    /// The last block has been handed out.
    pub finished: bool,
    /// Nothing of the file has been read yet.
    at_start: bool,
    /// How the text after the last cut in a text file starts.
    pub text_start: Start,
    /// How much to read before looking for a place to end the block.
    wanted: usize,
}

impl ByteStream {
    /// Opens `range`, less the first `skip` bytes of its decompressed text.
    pub fn open(range: &FileRange, skip: u64) -> Result<Self> {
        Self::open_file(range, skip).map_err(unreadable(range))
    }

    fn open_file(range: &FileRange, skip: u64) -> io::Result<Self> {
        let mut file = File::open(&range.path)?;
        let mut head = Vec::new();
        file.by_ref().take(Compression::HEAD).read_to_end(&mut head)?;
        let compression = Compression::of(&head).or_else(|| promised_compression(&range.path));
        let compressed = compression.is_some();
        let (start, end) = if compressed {
            // A file whose name hides its compression may have been divided into ranges.
            // The first of them reads it all.
            (0, u64::MAX)
        } else {
            let end = range.end.map_or(Ok(u64::MAX), |end| line_start(&mut file, end))?;
            (line_start(&mut file, range.start)? + skip, end)
        };
        // A pipe can be read, though it cannot seek.
        if start > 0 || range.end.is_some() {
            file.seek(SeekFrom::Start(start))?;
            head.clear();
        }
        let consumed = Arc::new(AtomicU64::new(0));
        let file = io::Cursor::new(head).chain(file).take(end.saturating_sub(start));
        let counted = |file| CountingReader { inner: file, count: consumed.clone() };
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
        let text = range.kind == FileKind::Text;
        Ok(Self {
            reader,
            compressed: compressed.then_some(consumed),
            unwanted: if compressed { skip } else { 0 },
            carry: Vec::new(),
            finished: (text && skip > 0) || (compressed && range.start > 0),
            at_start: range.start == 0 && skip == 0,
            text_start: Start::Segment,
            wanted: if text { WHOLE_TEXT } else { BLOCK },
        })
    }

    /// The bytes of the file that the last block, of `len` bytes, stands for.
    pub fn take_consumed(&self, len: u64) -> u64 {
        self.compressed.as_ref().map_or(len, |count| count.swap(0, Relaxed))
    }

    /// Appends `wanted` bytes. False if the file ended first.
    fn read_more(
        &mut self,
        range: &FileRange,
        mut wanted: usize,
        bytes: &mut Vec<u8>,
    ) -> Result<bool> {
        while wanted > 0 {
            // In steps, so that a small file takes little memory however much is wanted.
            let step = wanted.min(BLOCK);
            reserve(bytes, step + PROBE)?;
            let read = self.reader.by_ref().take(step as u64).read_to_end(bytes);
            if read.map_err(unreadable(range))? < step {
                return Ok(false);
            }
            wanted -= step;
        }
        Ok(true)
    }

    /// Replaces `bytes` by the next block's, if there is one.
    pub fn next(
        &mut self,
        range: &FileRange,
        cut: Option<Cutter>,
        bytes: &mut Vec<u8>,
    ) -> Result<bool> {
        bytes.clear();
        if self.finished {
            return Ok(false);
        }
        // Skipping may take minutes. Empty blocks on the way let the caller answer Ctrl-C.
        if self.unwanted > 0 {
            let step = self.unwanted.min(BLOCK as u64);
            io::copy(&mut self.reader.by_ref().take(step), &mut io::sink())
                .map_err(unreadable(range))?;
            self.unwanted -= step;
            self.compressed.iter().for_each(|read| read.store(0, Relaxed));
            return Ok(true);
        }
        reserve(bytes, self.carry.len() + BLOCK + PROBE)?;
        bytes.append(&mut self.carry);
        let mut wanted = std::mem::replace(&mut self.wanted, BLOCK);
        loop {
            let searched = bytes.len();
            self.finished = !self.read_more(range, wanted, bytes)?;
            if std::mem::take(&mut self.at_start)
                && let Some(problem) = container(bytes)
            {
                return Err(Error::format(range.path.display(), problem));
            }
            let end = match (range.kind, cut) {
                _ if self.finished => return Ok(true),
                (FileKind::Text, None) => 0,
                (FileKind::Text, Some(cut)) => cut_text(bytes, cut).map_or(0, |cut| {
                    self.text_start = cut.start;
                    cut.at
                }),
                _ => memchr::memrchr(b'\n', &bytes[searched..]).map_or(0, |at| searched + at + 1),
            };
            if end > 0 {
                memory::extend_from_slice(&mut self.carry, &bytes[end..])?;
                bytes.truncate(end);
                return Ok(true);
            }
            if bytes.len() > MAX_RECORD {
                let what = format!("a record of {}", range.path.display());
                return Err(Error::limit(what, "1 GiB"));
            }
            // A text is searched from its start each time. Geometric growth keeps that linear.
            if range.kind == FileKind::Text {
                wanted = (bytes.len() / 2).min(MAX_RECORD + 1 - bytes.len());
            }
        }
    }
}

/// The last safe cut in `bytes`. Invalid UTF-8 is cut at its end, for the parser to report.
fn cut_text(bytes: &[u8], cut: Cutter) -> Option<Cut> {
    match simdutf8::compat::from_utf8(bytes) {
        Ok(text) => cut(text),
        Err(error) if error.error_len().is_none() => cut_text(&bytes[..error.valid_up_to()], cut),
        Err(_) => Some(Cut { at: bytes.len(), start: Start::Segment }),
    }
}
