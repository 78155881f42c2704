//! Encoding a text that arrives in feeds. Only what follows the last safe cut is held back.

use crate::Result;
use crate::base::memory::reserve;
use crate::base::parallel::Control;
use crate::base::unicode::is_continuation;
use crate::engine::{CarryOver, Cut, Options, Order, Part, Tokenizer};
use crate::text::Text;
use crate::text::edges::{Edges, Start};
use crate::vocab::dictionary::{Dictionary, SHORT, Scan, Strategy, Tally};

/// The state of one stream. It is used with one tokenizer throughout, and is cheap to copy.
#[derive(Clone, Debug, Default)]
pub struct EncodeStream {
    options: Options,
    /// The text after the last cut, as UTF-8.
    held: HeldBytes,
    /// A feed of a Python string ended in the first half of a surrogate pair.
    high_surrogate: Option<u16>,
    /// How many bytes of `held` have been searched for a cut in vain.
    searched: usize,
    /// How the text in `held` starts.
    start: Start,
    carry: CarryOver,
    /// How many ids `feed` has given, and the last of them.
    emitted: usize,
    last_id: Option<u32>,
    /// What a dictionary has learned of `held`, for cutting it and for counting it.
    scan: Scan,
    tally: Tally,
}

impl EncodeStream {
    /// `options.max_length` does not apply to a stream.
    pub fn new(options: Options) -> Self {
        let options = Options { max_length: None, ..options };
        Self { options, ..Self::default() }
    }

    /// Takes more text, and appends the ids that no later text can change. After an error the
    /// stream is as it was.
    pub fn feed(
        &mut self,
        tokenizer: &Tokenizer,
        feed: Text,
        control: Control,
        out: &mut Vec<u32>,
    ) -> Result<()> {
        // A cut is judged by three characters, of up to four bytes each.
        const JUDGED: usize = 12;
        let held_before = self.held.len();
        let surrogate_before = self.high_surrogate;
        self.hold(feed)?;
        let mut scan = self.scan;
        let cut = match tokenizer.dictionary() {
            Some(dictionary) => self.settle(dictionary, &mut scan),
            None => {
                tokenizer.last_cut(Text::Bytes(self.held.bytes()), self.searched, Order::InTurn)
            }
        };
        if let Some(cut) = cut {
            let head = self.part(self.held.bytes()).split_at(cut).0;
            let mut encoder = tokenizer.encoder().under(control);
            let first = out.len();
            let mut carry = self.carry.clone();
            if let Err(error) = encoder.encode_part(head, &mut carry, &self.options, out) {
                self.held.truncate(held_before);
                self.high_surrogate = surrogate_before;
                return Err(error);
            }
            self.carry = carry;
            self.start = cut.start;
            self.emitted += out.len() - first;
            self.last_id = out[first..].last().copied().or(self.last_id);
            self.held.advance(cut.at);
            self.tally = Tally::default();
        }
        self.scan = scan;
        self.searched = self.held.len().saturating_sub(JUDGED);
        Ok(())
    }

    /// The cut up to which a dictionary's words are decided, whatever follows.
    fn settle(&mut self, dictionary: &Dictionary, scan: &mut Scan) -> Option<Cut> {
        let at = match self.held.characters() {
            Some(text) => dictionary.settle(text, scan),
            // Encoding it all reports the bytes that are not UTF-8.
            None => self.held.len(),
        };
        (at > 0).then_some(Cut { at, start: Start::InsidePiece })
    }

    /// Appends the ids that are still to come if the text ends here. The stream does not change.
    pub fn rest(&self, tokenizer: &Tokenizer, control: Control, out: &mut Vec<u32>) -> Result<()> {
        let mut held = Vec::new();
        reserve(&mut held, self.held.len() + '\u{FFFD}'.len_utf8())?;
        held.extend_from_slice(self.held.bytes());
        held.extend(self.high_surrogate.map_or("", |_| "\u{FFFD}").bytes());
        let mut encoder = tokenizer.encoder().under(control);
        encoder.encode_part(self.part(&held), &mut self.carry.clone(), &self.options, out)
    }

    /// The number of ids in all, if the text ends here.
    pub fn count(&mut self, tokenizer: &Tokenizer, control: Control) -> Result<usize> {
        let pending = self.held.len();
        if let Some(dictionary) = tokenizer.dictionary()
            && dictionary.rules().strategy != Strategy::Longest
            && pending > SHORT
            && self.high_surrogate.is_none()
            && let Some(text) = self.held.characters().filter(|text| text.len() == pending)
        {
            let in_unk = self.last_id == Some(dictionary.unk());
            let rest = dictionary.count_best(text, in_unk, &mut self.tally);
            return Ok(self.emitted + rest);
        }
        let mut rest = Vec::new();
        self.rest(tokenizer, control, &mut rest)?;
        Ok(self.emitted + rest.len())
    }

    /// The number of ids that `feed` has given.
    pub fn emitted(&self) -> usize {
        self.emitted
    }

    /// The number of bytes that are held back.
    pub fn pending(&self) -> usize {
        self.held.len()
    }

    /// Forgets the text, and keeps the options.
    pub fn reset(&mut self) {
        *self = Self::new(std::mem::take(&mut self.options));
    }

    fn part<'a>(&self, bytes: &'a [u8]) -> Part<'a> {
        let edges = Edges { start: self.start, open_end: false };
        Part { text: Text::Bytes(bytes), edges }
    }

    /// Appends `feed` to the held text. A surrogate pair that two feeds share is put together.
    fn hold(&mut self, mut feed: Text) -> Result<()> {
        // All the room comes first, so that a failure changes nothing.
        let mut utf8 = Vec::new();
        feed.reserve_utf8(&mut utf8)?;
        reserve(&mut self.held.buffer, utf8.capacity().max(feed.len()) + char::MAX.len_utf8())?;
        // The unit at `at`, if it is in the block of surrogates that starts at `first`.
        let surrogate = |text: Text, at: usize, first: u32| {
            let unit = match text {
                Text::Ucs2(units) => *units.get(at)? as u32,
                Text::Ucs4(units) => *units.get(at)?,
                _ => return None,
            };
            (unit & !0x3FF == first).then_some(unit as u16)
        };
        if let Some(high) = self.high_surrogate.take_if(|_| !feed.is_empty()) {
            let low = surrogate(feed, 0, 0xDC00);
            let pair: Vec<_> = [high].into_iter().chain(low).collect();
            self.held.push(String::from_utf16_lossy(&pair).as_bytes());
            feed = feed.slice(pair.len() - 1..feed.len());
        }
        if let Some(high) = surrogate(feed, feed.len().wrapping_sub(1), 0xD800) {
            self.high_surrogate = Some(high);
            feed = feed.slice(0..feed.len() - 1);
        }
        match feed {
            Text::Bytes(bytes) => self.held.push(bytes),
            text => {
                self.held.push(text.to_str(&mut utf8).map_or_else(|bytes| bytes, str::as_bytes))
            }
        }
        Ok(())
    }
}

/// A queue of bytes, each of which is moved and checked as UTF-8 only a few times.
#[derive(Clone, Debug, Default)]
struct HeldBytes {
    buffer: Vec<u8>,
    /// The bytes of `buffer` before this have been dropped.
    start: usize,
    /// The first this many of `bytes()` are known to be UTF-8.
    valid: usize,
}

impl HeldBytes {
    fn bytes(&self) -> &[u8] {
        &self.buffer[self.start..]
    }

    fn len(&self) -> usize {
        self.bytes().len()
    }

    fn push(&mut self, bytes: &[u8]) {
        self.buffer.extend_from_slice(bytes);
    }

    fn truncate(&mut self, len: usize) {
        self.buffer.truncate(self.start + len);
        self.valid = 0;
    }

    /// Drops the first `len` bytes.
    fn advance(&mut self, len: usize) {
        let known = &self.bytes()[..self.valid];
        let is_boundary = known.get(len).is_some_and(|&byte| !is_continuation(byte));
        self.valid = if is_boundary { self.valid - len } else { 0 };
        self.start += len;
        if self.start >= self.len() {
            self.buffer.drain(..std::mem::take(&mut self.start));
        }
    }

    /// The bytes without an unfinished last character, or `None` if they can never be UTF-8.
    #[allow(unsafe_code)]
    fn characters(&mut self) -> Option<&str> {
        self.valid += match simdutf8::compat::from_utf8(&self.bytes()[self.valid..]) {
            Ok(text) => text.len(),
            Err(error) if error.error_len().is_none() => error.valid_up_to(),
            Err(_) => return None,
        };
        // SAFETY: `valid` grows only here, by checked text, and shrinks only by whole characters.
        Some(unsafe { str::from_utf8_unchecked(&self.bytes()[..self.valid]) })
    }
}
