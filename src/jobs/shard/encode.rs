//! The parallel half of a task: a block of records becomes ids, as they are stored.

use std::ops::Range;

use base64::prelude::*;

use super::Settings;
use crate::Result;
use crate::base::memory::{reserve, reserve_large};
use crate::base::parallel::Control;
use crate::engine::{CarryOver, Encoder, Options, Order, Tokenizer};
use crate::jobs::corpus::{Bad, Position, RecordBlock};
use crate::text::Text;

/// Text is encoded about this many bytes at a time, so that its ids are narrowed while cached.
const PART: usize = 64 << 10;
/// Documents shorter than this are encoded together.
const SHORT: usize = 16 << 10;
/// Many results can wait at once, so none keeps the room that a long document took.
const KEPT_BYTES: usize = 2 << 20;

/// What a thread makes of a block.
#[derive(Default)]
pub struct Encoded {
    pub splits: [Documents; 2],
    pub rejects: Vec<u8>,
    pub rejected: u64,
    pub end: Position,
    pub consumed: u64,
    pub input: crc32fast::Hasher,
    pub continued: bool,
    pub continues: bool,
}

#[derive(Default)]
pub struct Documents {
    /// Ids as they are stored.
    pub bytes: Vec<u8>,
    /// Where in `bytes` each document ends.
    pub ends: Vec<usize>,
}

impl Encoded {
    /// Makes this ready for another block, and returns how many bytes of ids it held.
    pub fn clear(&mut self) -> usize {
        let held = self.splits.iter().map(|split| split.bytes.len()).sum();
        for split in &mut self.splits {
            split.ends.clear();
            split.bytes.clear();
            if split.bytes.capacity() > KEPT_BYTES {
                split.bytes = Vec::new();
            }
        }
        self.rejects = Vec::new();
        self.rejected = 0;
        held
    }
}

pub struct Worker<'a> {
    tokenizer: &'a Tokenizer,
    settings: &'a Settings,
    encoder: Encoder<'a>,
    options: Options,
    scratch: Vec<u8>,
    ids: Vec<u32>,
    /// Short documents that wait to be encoded, and for each its place there and its split.
    short: String,
    rows: Vec<(Range<usize>, usize)>,
}

impl<'a> Worker<'a> {
    pub fn new(tokenizer: &'a Tokenizer, settings: &'a Settings, control: Control<'a>) -> Self {
        Self {
            tokenizer,
            settings,
            encoder: tokenizer.encoder().under(control),
            options: Options { add_special_tokens: false, ..Options::default() },
            scratch: Vec::new(),
            ids: Vec::new(),
            short: String::new(),
            rows: Vec::new(),
        }
    }

    /// `out` must be clear.
    pub fn encode(&mut self, block: &RecordBlock, out: &mut Encoded) -> Result<()> {
        (out.end, out.consumed, out.input) = (block.end, block.consumed, block.checksum(u64::MAX));
        (out.continued, out.continues) = (block.continued, block.continues);
        let whole = !block.continued && !block.continues;
        let mut scratch = std::mem::take(&mut self.scratch);
        block.records(&mut scratch, |record| {
            let text = match record {
                Ok(text) => text,
                Err(bad) if self.settings.skip_bad && whole => {
                    out.rejected += 1;
                    reject(&bad, block.start.span, &mut out.rejects);
                    return Ok(());
                }
                Err(bad) => return Err(bad.into()),
            };
            let split =
                usize::from(!block.continued && is_held_out(text, self.settings.validation));
            let is_short = whole && text.len() < SHORT;
            if !is_short || self.short.len() > PART {
                self.encode_short(out)?;
            }
            if !is_short {
                return self.encode_long(text, block, &mut out.splits[split]);
            }
            self.rows.push((self.short.len()..self.short.len() + text.len(), split));
            self.short.push_str(text);
            Ok(())
        })?;
        self.scratch = scratch;
        self.encode_short(out)
    }

    fn encode_short(&mut self, out: &mut Encoded) -> Result<()> {
        let texts: Vec<Text> =
            self.rows.iter().map(|(place, _)| self.short[place.clone()].into()).collect();
        let (mut start, mut ends) = (0, Vec::new());
        self.ids.clear();
        self.encoder.encode_rows(&texts, &self.options, &mut self.ids, &mut ends)?;
        let Settings { dtype, bod, eod, .. } = *self.settings;
        for ((_, split), end) in self.rows.drain(..).zip(ends) {
            let split = &mut out.splits[split];
            for ids in [bod.as_slice(), &self.ids[start..end], eod.as_slice()] {
                dtype.append(ids, &mut split.bytes);
            }
            split.ends.push(split.bytes.len());
            start = end;
        }
        self.short.clear();
        Ok(())
    }

    fn encode_long(&mut self, text: &str, block: &RecordBlock, out: &mut Documents) -> Result<()> {
        let Settings { dtype, bod, eod, .. } = *self.settings;
        if text.len() > KEPT_BYTES {
            reserve_large(&mut out.bytes, text.len() * dtype.width());
        }
        dtype.append(bod.filter(|_| !block.continued).as_slice(), &mut out.bytes);
        let progress = &mut CarryOver::default();
        for part in self.tokenizer.parts(block.part(text), PART, Order::InTurn) {
            self.ids.clear();
            self.encoder.encode_part(part, progress, &self.options, &mut self.ids)?;
            // One more, for the id that ends the document.
            reserve(&mut out.bytes, (self.ids.len() + 1) * dtype.width())?;
            dtype.append(&self.ids, &mut out.bytes);
        }
        dtype.append(eod.filter(|_| !block.continues).as_slice(), &mut out.bytes);
        out.ends.push(out.bytes.len());
        Ok(())
    }
}

/// Decided by content, so that equal documents never land on both sides of the split.
fn is_held_out(text: &str, share: f64) -> bool {
    // A CRC is linear; multiplying by 2^32 / φ spreads similar texts evenly.
    let hash = || crc32fast::hash(text.as_bytes()).wrapping_add(1).wrapping_mul(0x9e37_79b9);
    share > 0.0 && f64::from(hash()) < share * 2f64.powi(32)
}

fn reject(bad: &Bad, span: usize, out: &mut Vec<u8>) {
    let (key, record) = match std::str::from_utf8(bad.record) {
        Ok(text) => ("record", text.to_owned()),
        Err(_) => ("record_base64", BASE64_STANDARD.encode(bad.record)),
    };
    let line =
        serde_json::json!({"span": span, "line": bad.line, "problem": bad.problem, key: record});
    out.extend_from_slice(format!("{line}\n").as_bytes());
}
