//! Tells from a file's first bytes that it is not the text which its name suggests.

use std::path::Path;

use super::{BOM, json};
use crate::Result;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Compression {
    Gzip,
    Zstd,
}

impl Compression {
    /// How many bytes `of` needs.
    pub const HEAD: u64 = 4;

    /// The compression whose magic number `head` starts with.
    pub fn of(head: &[u8]) -> Option<Self> {
        match head {
            [0x1f, 0x8b, 0x08, ..] => Some(Self::Gzip),
            // The second is a skippable frame, with which `pzstd` starts.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Some(Self::Zstd),
            _ => None,
        }
    }
}

/// The archive, compression, table or wide encoding that `head` starts, if any, and what to do
/// about it. No real text starts like one of these.
pub fn container(head: &[u8]) -> Option<String> {
    const UNPACK: &str = "unpack it first";
    const CONVERT: &str = "convert it first";
    let has = |at: usize, magic: &[u8]| head.get(at..).is_some_and(|rest| rest.starts_with(magic));
    let starts = |magic: &[u8]| has(0, magic);
    let (what, remedy) = match Compression::of(head) {
        Some(Compression::Gzip) => ("gzip data", UNPACK),
        Some(Compression::Zstd) => ("zstd data", UNPACK),
        _ if has(257, b"ustar\0") || has(257, b"ustar  \0") => ("a tar archive", UNPACK),
        _ if starts(b"PK\x03\x04") || starts(b"PK\x05\x06") => ("a zip archive", UNPACK),
        _ if starts(b"7z\xbc\xaf\x27\x1c") => ("a 7z archive", UNPACK),
        _ if starts(b"Rar!\x1a\x07") => ("a RAR archive", UNPACK),
        _ if starts(b"!<arch>\n") => ("an ar archive", UNPACK),
        _ if starts(b"\xfd7zXZ\0") || starts(b"\x5d\0\0") => ("xz or LZMA data", UNPACK),
        _ if starts(b"BZh") && has(4, b"1AY&SY") => ("bzip2 data", UNPACK),
        _ if starts(b"\x04\x22\x4d\x18") => ("LZ4 data", UNPACK),
        _ if starts(b"PAR1\x15") => ("Parquet", "say so (read_as='parquet', --read-as parquet)"),
        _ if starts(b"ARROW1\0") => ("an Arrow table", CONVERT),
        _ if starts(b"SQLite format 3\0") => ("an SQLite database", CONVERT),
        _ if starts(b"\xff\xfe\0\0") || starts(b"\0\0\xfe\xff") => ("UTF-32", CONVERT),
        _ if starts(b"\xff\xfe") || starts(b"\xfe\xff") => ("UTF-16", CONVERT),
        _ => return None,
    };
    Some(format!("this is {what}, not UTF-8 text: {remedy}"))
}

/// If a file that starts with `head` is not prose, though it may be valid UTF-8: what it is, and
/// what to do about it.
pub fn not_prose(path: &Path, head: &[u8], field: &str) -> Result<Option<String>> {
    const INSIST: &str = "(read_as='text', --read-as text)";
    let head = head.strip_prefix(BOM).unwrap_or(head);
    let what = match () {
        _ if is_binary(head) => "binary data or UTF-16, not UTF-8 text",
        _ if head.starts_with(b"%PDF-") => "a PDF",
        _ if head.starts_with(b"WARC/1.") => "a web archive",
        _ if head.starts_with(b"version https://git-lfs") => "a Git LFS pointer to the real file",
        _ if !is_named_as_text(path) && is_json_lines(head, field)? => {
            return Ok(Some(format!(
                "this looks like JSON Lines: read its records (read_as='jsonl', --read-as jsonl), \
                 or take it as text {INSIST}"
            )));
        }
        _ => return Ok(None),
    };
    Ok(Some(format!("this looks like {what}: leave it out, or take it as text {INSIST}")))
}

/// Whether the suffix, under any compression, is `.txt`. JSON in such a file is taken as text.
fn is_named_as_text(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let mut suffixes = name.rsplit('.');
    suffixes.find(|suffix| !matches!(*suffix, "gz" | "zst" | "zstd")) == Some("txt")
}

/// Goes by the share of NULs: scraped text has a stray one now and then, while UTF-16 has one in
/// each space and line end.
fn is_binary(head: &[u8]) -> bool {
    let sample = &head[..head.len().min(4096)];
    memchr::memchr_iter(0, sample).count() > (sample.len() / 32).max(1)
}

/// Whether the first line is an object with `field`, or the first two lines are objects.
fn is_json_lines(head: &[u8], field: &str) -> Result<bool> {
    if !head.trim_ascii_start().starts_with(b"{") {
        return Ok(false);
    }
    let lines = head.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii);
    let first_two: Vec<_> = lines.filter(|line| !line.is_empty()).take(2).collect();
    let is_object = |line: &&[u8]| {
        line.starts_with(b"{") && serde_json::from_slice::<serde::de::IgnoredAny>(line).is_ok()
    };
    let mut scratch = Vec::new();
    json::reserve_scratch(first_two[0], &mut scratch)?;
    let has_field = json::field(first_two[0], field, &mut scratch).is_ok();
    Ok(has_field || (first_two.len() == 2 && first_two.iter().all(is_object)))
}
