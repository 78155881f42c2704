//! Text from ids that arrive a few at a time.

use super::{Decoder, Options, State};
use crate::{Error, Result, Spec};

/// The text that it returns, joined, is that of one call on the same ids.
pub struct DecodeStream {
    state: State,
    /// The bytes last returned, then bytes that are not yet a whole character.
    bytes: Vec<u8>,
    sent: usize,
    /// The prompt's text that the decoder still held, last character first. It is not returned.
    owed: Vec<char>,
    stops: Vec<String>,
    /// The text last returned, then text that may be the start of a stop string.
    text: String,
    returned: usize,
    stopped: bool,
}

impl DecodeStream {
    /// A stream that goes on from `prompt`, and ends before the first of `stops` to be completed.
    pub fn new(
        decoder: &Decoder,
        spec: &Spec,
        prompt: &[i64],
        stops: Vec<String>,
        options: Options,
    ) -> Result<Self> {
        if stops.iter().any(String::is_empty) {
            return Err(Error::Invalid("a stop string is empty".into()));
        }
        let (mut state, mut bytes) = (decoder.start(options), Vec::new());
        decoder.feed(spec, &mut state, prompt, &mut bytes)?;
        bytes.drain(..whole_len(&bytes));
        let (mut rest, mut held) = (state.clone(), bytes.clone());
        rest.options.raw = true;
        decoder.finish(rest, &mut held)?;
        let owed = String::from_utf8_lossy(&held[..whole_len(&held)]);
        Ok(Self {
            state,
            bytes,
            sent: 0,
            owed: owed.chars().rev().collect(),
            stops,
            text: String::new(),
            returned: 0,
            stopped: false,
        })
    }

    /// Whether a stop string has come. Nothing is returned after that.
    pub fn stopped(&self) -> bool {
        self.stopped
    }

    /// The text that `ids` complete, to be read as UTF-8 with U+FFFD for each broken sequence.
    /// After an error, the text of the ids before it is still to come.
    #[inline(always)]
    pub fn feed(&mut self, decoder: &Decoder, spec: &Spec, ids: &[i64]) -> Result<&[u8]> {
        if self.stopped {
            return Ok(&[]);
        }
        self.drop_sent();
        match *ids {
            [id] => decoder.feed_one(spec, &mut self.state, id, &mut self.bytes)?,
            _ => decoder.feed(spec, &mut self.state, ids, &mut self.bytes)?,
        }
        if !(self.stops.is_empty() && self.owed.is_empty()) {
            return Ok(self.release(false).as_bytes());
        }
        self.sent = whole_len(&self.bytes);
        Ok(&self.bytes[..self.sent])
    }

    #[inline(always)]
    fn drop_sent(&mut self) {
        match std::mem::take(&mut self.sent) {
            0 => {}
            sent if sent == self.bytes.len() => self.bytes.clear(),
            sent => drop(self.bytes.drain(..sent)),
        }
    }

    /// All that was held back. The next id starts a new text.
    pub fn finish(&mut self, decoder: &Decoder) -> Result<&str> {
        if self.stopped {
            return Ok("");
        }
        self.drop_sent();
        let fresh = decoder.start(self.state.options);
        decoder.finish(std::mem::replace(&mut self.state, fresh), &mut self.bytes)?;
        Ok(self.release(true))
    }

    fn release(&mut self, all: bool) -> &str {
        let whole = if all { self.bytes.len() } else { whole_len(&self.bytes) };
        let decoded = String::from_utf8_lossy(&self.bytes[..whole]);
        let mut fresh = &decoded[..];
        while !fresh.is_empty()
            && let Some(owed) = self.owed.pop()
        {
            match fresh.strip_prefix(owed) {
                Some(rest) => fresh = rest,
                None => self.owed.clear(),
            }
        }
        self.text.drain(..self.returned);
        self.text.push_str(fresh);
        self.bytes.drain(..whole);
        self.returned = self.text.len();
        if !self.stops.is_empty() {
            self.hold_for_stops(all);
        }
        &self.text[..self.returned]
    }

    fn hold_for_stops(&mut self, all: bool) {
        let (text, stops) = (&self.text, self.stops.iter());
        // The one that ends first wins, so that it does not matter how the ids were grouped.
        let found =
            stops.clone().filter_map(|stop| text.find(stop).map(|at| (at + stop.len(), at)));
        if let Some((_, start)) = found.min() {
            (self.returned, self.stopped) = (start, true);
        } else if !all {
            let begun = stops.filter_map(|stop| {
                (text.len().saturating_sub(stop.len())..text.len())
                    .find(|&at| text.get(at..).is_some_and(|tail| stop.starts_with(tail)))
            });
            self.returned = begun.min().unwrap_or(text.len());
        }
    }
}

/// The length of `bytes` without an end that more bytes could make a character.
#[inline(always)]
fn whole_len(bytes: &[u8]) -> usize {
    let unfinished = match bytes {
        [.., 0..0x80] => 0,
        [.., 0xC2..=0xF4] => 1,
        // The pairs that UTF-8 forbids: overlong forms, surrogates, and what is past U+10FFFF.
        [.., 0xE0, 0x80..0xA0] | [.., 0xED, 0xA0..0xC0] => 0,
        [.., 0xF0, 0x80..0x90] | [.., 0xF0, 0x80..0x90, _] => 0,
        [.., 0xF4, 0x90..0xC0] | [.., 0xF4, 0x90..0xC0, _] => 0,
        [.., 0xE0..=0xF4, 0x80..0xC0] => 2,
        [.., 0xF0..=0xF4, 0x80..0xC0, 0x80..0xC0] => 3,
        _ => 0,
    };
    bytes.len() - unfinished
}
