//! One thread's use of a tokenizer.

use std::sync::MutexGuard;

use super::encode_loop::{CarryOver, EncodeLoop, WINDOW};
use super::miss::Context;
use super::prepare::{Event, Request, check_positions};
use super::sink::{Encoding, Offsets};
use super::{Mark, Options, Order, Part, Special, Tokenizer};
use crate::Result;
use crate::base::memory::reserve;
use crate::base::parallel::Control;
use crate::text::Text;

/// The most ids that a worker keeps room for between calls.
const KEPT_IDS: usize = 1 << 18;

#[derive(Default)]
pub(super) struct Worker {
    encode_loop: EncodeLoop,
    /// For ids that the caller does not keep.
    ids: Vec<u32>,
}

/// Borrows a cache and scratch space from its tokenizer.
pub struct Encoder<'t> {
    tokenizer: &'t Tokenizer,
    pooled: Option<MutexGuard<'t, Option<Box<Worker>>>>,
    own: Option<Box<Worker>>,
    interrupted: &'t (dyn Fn() -> bool + Sync),
}

impl Tokenizer {
    /// Never waits: a lock that was held at a `fork` stays held for ever in the child.
    #[inline(always)]
    pub fn encoder(&self) -> Encoder<'_> {
        let pooled = self.workers.iter().find_map(|slot| slot.try_lock().ok());
        Encoder { tokenizer: self, pooled, own: None, interrupted: &|| false }
    }
}

impl Drop for Encoder<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some(Some(worker)) = self.pooled.as_deref_mut() {
            worker.encode_loop.shed();
            if worker.ids.capacity() > KEPT_IDS {
                worker.ids = Vec::new();
            }
        }
    }
}

impl<'t> Encoder<'t> {
    /// Makes this encoder ask, after each window, whether to give up.
    pub fn under(mut self, control: Control<'t>) -> Self {
        self.interrupted = control.interrupted;
        self
    }

    /// Appends the ids of `text`.
    pub fn encode(&mut self, text: Text, options: &Options, out: &mut Vec<u32>) -> Result<()> {
        self.encode_part(Part::whole(text), &mut CarryOver::default(), options, out)
    }

    /// The ids of `text`, in a buffer that is kept for the next call.
    #[inline(always)]
    pub fn ids(&mut self, text: Text, options: &Options) -> Result<&[u32]> {
        let (context, Worker { encode_loop, ids }) = (self.context(options), self.worker());
        ids.clear();
        encode_loop.encode(context, Part::whole(text), &mut CarryOver::default(), ids)?;
        Ok(ids)
    }

    /// Appends the ids of a part, with the template's if it starts or ends its text.
    pub fn encode_part(
        &mut self,
        part: Part,
        progress: &mut CarryOver,
        options: &Options,
        out: &mut Vec<u32>,
    ) -> Result<()> {
        let context = self.context(options);
        self.worker().encode_loop.encode(context, part, progress, out)
    }

    /// Appends the ids of `text`, in which each of `marks` is its token, whatever stands beside it.
    pub fn encode_marked(
        &mut self,
        text: Text,
        marks: &[Mark],
        options: &Options,
        out: &mut Vec<u32>,
    ) -> Result<()> {
        let context = self.context(options);
        self.worker().encode_loop.encode_marked(context, text, marks, out)
    }

    /// Appends the ids of each text, and sets `ends` to where each text's end. Quicker than one call
    /// for each, since their misses are settled together.
    pub fn encode_rows(
        &mut self,
        texts: &[Text],
        options: &Options,
        out: &mut Vec<u32>,
        ends: &mut Vec<usize>,
    ) -> Result<()> {
        ends.clear();
        if options.max_length.is_some() {
            return texts.iter().try_for_each(|&text| {
                self.encode(text, options, out).map(|()| ends.push(out.len()))
            });
        }
        let context = self.context(options);
        self.worker().encode_loop.encode_rows(context, texts, out, ends)
    }

    /// The number of ids that `encode` gives. With `max_length`, it too stops early.
    pub fn count(&mut self, text: Text, options: &Options) -> Result<usize> {
        self.count_part(Part::whole(text), &mut CarryOver::default(), options)
    }

    pub fn count_part(
        &mut self,
        part: Part,
        progress: &mut CarryOver,
        options: &Options,
    ) -> Result<usize> {
        let (room, [before, after]) =
            (self.tokenizer.room(options)?, self.tokenizer.frame_of(part, options));
        let (context, Worker { encode_loop, ids }, mut count) =
            (self.context(options), self.worker(), 0);
        let context = Context { counted_to: (room < usize::MAX).then_some(room), ..context };
        ids.clear();
        encode_loop.walk(context, part, progress, room, ids, |ids| {
            count += ids.drain(..).len();
            count < room
        })?;
        Ok(before.len() + count.min(room) + after.len())
    }

    /// The ids of `text` with their offsets and word numbers.
    pub fn tokenize(&mut self, text: Text, options: &Options) -> Result<Encoding> {
        let mut encoding = self.tokenize_bare(text, options, self.tokenizer.room(options)?)?;
        encoding.finish(self.tokenizer, self.tokenizer.frame(options))?;
        Ok(encoding)
    }

    /// The first `most` tokens of `text`, with no template and their offsets not yet trimmed.
    pub fn tokenize_bare(
        &mut self,
        text: Text,
        options: &Options,
        most: usize,
    ) -> Result<Encoding> {
        if most > i32::MAX as usize {
            check_positions(text.len())?;
        }
        let mut sink = Offsets::new(self.tokenizer, most.min(text.len().min(1 << 20) * 2 + 8));
        let (context, progress) = (self.context(options), &mut CarryOver::default());
        // One token more, since an UNK at the end of a window may yet grow.
        let more = |sink: &mut Offsets| sink.out.ids.len() <= most;
        self.worker().encode_loop.walk(
            context,
            Part::whole(text),
            progress,
            most,
            &mut sink,
            more,
        )?;
        sink.out.truncate(most);
        Ok(sink.out)
    }

    /// Visits the pieces that the model would be given, and no added token. Each comes as bytes
    /// that start with it, mostly with some to spare, and its length.
    pub fn pieces(
        &mut self,
        part: Part,
        special: &Special,
        mut visit: impl FnMut(&[u8], usize) -> Result<()>,
    ) -> Result<()> {
        let tokenizer = self.tokenizer;
        let request = Request { tokenizer, special, adjacency: None, gap: None, offsets: false };
        let markers = tokenizer.spaces_are_markers();
        let (front, mut marked) = (&mut self.worker().encode_loop.front, Vec::new());
        for window in tokenizer.parts(part, WINDOW, Order::Any) {
            front.run(request, window, &mut 0, &mut |event| {
                match event {
                    Event::Spans(spans, _) => {
                        let padded = spans.padded().as_bytes();
                        for piece in (0..spans.len()).map(|index| spans.range(index)) {
                            if markers {
                                marked.clear();
                                reserve(&mut marked, "▁".len() * piece.len() + 32)?;
                                crate::pipeline::pretokenize::fast::push_with_markers(
                                    padded,
                                    piece,
                                    &mut marked,
                                );
                                visit(&marked, marked.len())?;
                            } else {
                                visit(&padded[piece.start..], piece.len())?;
                            }
                        }
                    }
                    Event::Invalid(bytes) => visit(bytes, bytes.len())?,
                    Event::Added(..) | Event::Unsplit(_) => {}
                }
                Ok(())
            })?;
        }
        Ok(())
    }

    #[inline(always)]
    fn context<'a>(&self, options: &'a Options) -> Context<'a>
    where
        't: 'a,
    {
        Context {
            tokenizer: self.tokenizer,
            options,
            interrupted: self.interrupted,
            counted_to: None,
            gap: None,
        }
    }

    #[inline(always)]
    fn worker(&mut self) -> &mut Worker {
        match self.pooled.as_deref_mut().unwrap_or(&mut self.own) {
            Some(worker) => worker,
            slot => slot.insert(Box::default()),
        }
    }
}
