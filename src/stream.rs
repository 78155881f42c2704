//! Encoding a text that arrives in feeds. Only what follows the last safe cut is held back.

use crate::aligned::Edges;
use crate::engine::{Cut, Order, Progress};
use crate::parallel::Control;
use crate::spec::Model;
use crate::{Options, Part, Result, Text, Tokenizer};

/// The state of one stream. It is used with one tokenizer throughout, and is cheap to copy.
#[derive(Clone, Debug, Default)]
pub struct EncodeStream {
    options: Options,
    held: Vec<u8>,
    /// A feed of a Python string ended in the first half of a surrogate pair.
    half: Option<u16>,
    /// No cut follows a character that starts before this in `held`.
    searched: usize,
    continues: u8,
    progress: Progress,
    emitted: usize,
}

impl EncodeStream {
    /// `options.max_length` does not apply to a stream.
    pub fn new(options: Options) -> Self {
        let options = Options { max_length: None, ..options };
        Self { options, ..Self::default() }
    }

    /// Appends the ids that `feed` decides. After an error the stream is as it was.
    pub fn feed(
        &mut self,
        tokenizer: &Tokenizer,
        feed: Text,
        control: Control,
        out: &mut Vec<u32>,
    ) -> Result<()> {
        // A cut is judged by three characters, of up to four bytes each.
        const JUDGED: usize = 12;
        let before = (self.held.len(), self.half);
        self.hold(feed);
        let cut = match &tokenizer.spec().model {
            Model::Dictionary(dictionary) => {
                let (text, invalid) = whole_characters(&self.held);
                let at = if invalid { self.held.len() } else { dictionary.settled(text) };
                (at > 0).then_some(Cut { at, continues: Edges::IN_PIECE })
            }
            _ => tokenizer.last_cut(Text::Bytes(&self.held), self.searched, Order::InTurn),
        };
        if let Some(cut) = cut {
            let head = self.part(&self.held).split_at(cut).0;
            let (mut encoder, first) = (tokenizer.encoder().under(control), out.len());
            let mut progress = self.progress.clone();
            if let Err(error) = encoder.encode_part(head, &mut progress, &self.options, out) {
                self.held.truncate(before.0);
                self.half = before.1;
                return Err(error);
            }
            (self.progress, self.continues) = (progress, cut.continues);
            self.emitted += out.len() - first;
            self.held.drain(..cut.at);
        }
        self.searched = self.held.len().saturating_sub(JUDGED);
        Ok(())
    }

    /// Appends the ids that are still to come if the text ends here. The stream does not change.
    pub fn rest(&self, tokenizer: &Tokenizer, control: Control, out: &mut Vec<u32>) -> Result<()> {
        let mut held = self.held.clone();
        held.extend(self.half.map_or("", |_| "\u{FFFD}").bytes());
        let mut encoder = tokenizer.encoder().under(control);
        encoder.encode_part(self.part(&held), &mut self.progress.clone(), &self.options, out)
    }

    /// The number of ids that `feed` has given.
    pub fn emitted(&self) -> usize {
        self.emitted
    }

    /// The number of bytes that are held back.
    pub fn pending(&self) -> usize {
        self.held.len()
    }

    pub fn reset(&mut self) {
        *self = Self::new(std::mem::take(&mut self.options));
    }

    fn part<'a>(&self, bytes: &'a [u8]) -> Part<'a> {
        let edges = Edges { continues: self.continues, open_end: false };
        Part { text: Text::Bytes(bytes), edges }
    }

    fn hold(&mut self, mut feed: Text) {
        let surrogate = |text: Text, at: usize, first: u32| {
            let unit = match text {
                Text::Ucs2(units) => *units.get(at)? as u32,
                Text::Ucs4(units) => *units.get(at)?,
                _ => return None,
            };
            (unit & !0x3FF == first).then_some(unit as u16)
        };
        if let Some(high) = self.half.take_if(|_| !feed.is_empty()) {
            let low = surrogate(feed, 0, 0xDC00);
            let pair: Vec<_> = [high].into_iter().chain(low).collect();
            self.held.extend(String::from_utf16_lossy(&pair).bytes());
            feed = feed.slice(pair.len() - 1..feed.len());
        }
        if let Some(high) = surrogate(feed, feed.len().wrapping_sub(1), 0xD800) {
            self.half = Some(high);
            feed = feed.slice(0..feed.len() - 1);
        }
        match feed {
            Text::Bytes(bytes) => self.held.extend_from_slice(bytes),
            text => self.held.extend_from_slice(
                text.to_str(&mut Vec::new()).map_or_else(|bytes| bytes, str::as_bytes),
            ),
        }
    }
}

/// The valid start of `bytes`, and whether what follows can never become a character.
fn whole_characters(bytes: &[u8]) -> (&str, bool) {
    match simdutf8::compat::from_utf8(bytes) {
        Ok(text) => (text, false),
        Err(error) => {
            (whole_characters(&bytes[..error.valid_up_to()]).0, error.error_len().is_some())
        }
    }
}
