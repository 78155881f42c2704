//! The hot loop: each span's ids, from the cache or else from the model.
//!
//! Each span gets one slot on a stage. Passes with no branch on the text make the keys, hash them
//! and copy each key's entry there. A miss leaves a hole, and holes are filled when enough have
//! gathered, over several texts if need be, for the model to overlap its lookups. The stage is then
//! unpacked into the sink.

use std::ops::Range;

use super::Tokenizer;
use super::cache::{Cache, Key};
use super::miss::{Context, Misses, Run};
use super::packed::{self, BLOCK, Packed, Reference, Width};
use super::sink::Sink;
use crate::Result;
use crate::base::memory::{append, reserve};
use crate::base::simd::{Backend, GROUP, Kernel, Vector, ones, prefetch};
use crate::pipeline::pretokenize::fast::Spans;
use crate::spec::ModelSpec;

/// How many spans go through a pass together.
const BATCH: usize = 512;
/// How many groups ahead of its entries a group is hashed.
const AHEAD: usize = 8;
/// How many spans are staged before the long ones among them are looked up.
const CHUNK: usize = 2 * BATCH;
/// The stage is emptied at this many slots, or when enough misses have gathered.
const STAGE: usize = 8 << 10;

pub struct Lookup {
    cache: Cache,
    batch: Batch,
    /// A group is written whole, so slots past `staged` hold anything.
    stage: Vec<Packed>,
    staged: usize,
    /// The spans of this chunk that are too long for a key, with their hashes.
    long: Vec<(usize, Key, Option<Packed>)>,
    /// A slot, and the number of the answer that it waits for.
    holes: Vec<[u32; 2]>,
    pub misses: Misses,
    pub upcoming: Upcoming,
    /// Where each row ends in the sink, once that is known.
    pub row_ends: Vec<usize>,
}

#[repr(align(64))]
struct Batch {
    keys: [[Key; GROUP]; BATCH / GROUP],
    sets: [[u32; GROUP]; BATCH / GROUP],
    /// A bit for each span that is not in front in its set.
    absent: [u64; BATCH / 64],
}

impl Default for Lookup {
    fn default() -> Self {
        Self {
            cache: Cache::default(),
            batch: Batch { keys: [[[0; 2]; _]; _], sets: [[0; _]; _], absent: [0; _] },
            stage: Vec::new(),
            staged: 0,
            long: Vec::new(),
            holes: Vec::new(),
            misses: Misses::default(),
            upcoming: Upcoming::default(),
            row_ends: Vec::new(),
        }
    }
}

/// The addresses of the text that comes next. Fetching it bit by bit hides the wait behind other work.
#[derive(Default)]
pub struct Upcoming(pub Range<usize>);

impl Upcoming {
    #[inline(always)]
    fn fetch_some(&mut self) {
        if !self.0.is_empty() {
            for line in 0..2 {
                prefetch(std::ptr::without_provenance::<u8>(self.0.start + 64 * line));
            }
            self.0.start += 128;
        }
    }
}

/// Stages a chunk of spans.
struct Probe<'a> {
    back: &'a mut Lookup,
    tokenizer: &'a Tokenizer,
    spans: &'a Spans,
    chunk: Range<usize>,
}

impl Kernel for Probe<'_> {
    type Output = ();

    #[inline(always)]
    fn run<B: Vector>(self) {
        let Self { back, tokenizer, spans, chunk } = self;
        let Lookup { cache, batch, stage, staged, long, holes, misses, upcoming, .. } = back;
        let (first_slot, slots) = (*staged, &mut stage[*staged..]);
        let mut miss = |span: usize, key, set| {
            let answer = misses.add(tokenizer, spans, span, key, set);
            holes.push([(first_slot + span - chunk.start) as u32, answer as u32]);
        };
        long.clear();
        for first in chunk.clone().step_by(BATCH) {
            let count = (chunk.end - first).min(BATCH);
            let groups = count.div_ceil(GROUP);
            let (starts, ends) = spans.groups(first, groups);
            let slots = &mut slots[first - chunk.start..][..groups * GROUP];
            let (ahead, rows) = (if groups > 2 { AHEAD } else { 1 }, slots.as_chunks_mut().0);
            for step in 0..groups + ahead {
                if step < groups {
                    let keys = &mut batch.keys[step];
                    B::cut(spans.padded().as_bytes(), &starts[step], &ends[step], keys);
                    cache.sets::<B>(keys, &mut batch.sets[step]);
                    upcoming.fetch_some();
                }
                if ahead > 1 && (1..=groups).contains(&step) {
                    batch.sets[step - 1].iter().for_each(|&set| cache.prefetch(set));
                }
                if let Some(group) = step.checked_sub(ahead) {
                    let absent =
                        cache.fetch::<B>(&batch.sets[group], &batch.keys[group], &mut rows[group]);
                    let (row, shift) = (&mut batch.absent[group * GROUP / 64], group * GROUP % 64);
                    *row = *row & !(u64::MAX << shift) | (absent as u64) << shift;
                }
            }
            let (keys, sets) = (batch.keys.as_flattened(), batch.sets.as_flattened());
            for (row, absent) in batch.absent[..count.div_ceil(64)].iter().enumerate() {
                let wanted = u64::MAX >> 64usize.saturating_sub(count - 64 * row);
                for i in ones(absent & wanted).map(|i| 64 * row + i) {
                    if keys[i] == Key::default() {
                        // Too long for a key.
                        let key = cache.hashed(spans.bytes(first + i));
                        cache.prefetch(cache.set(key));
                        long.push((first + i, key, None));
                    } else if let Some(ids) = cache.recall(sets[i], keys[i]) {
                        slots[i] = ids;
                    } else {
                        miss(first + i, keys[i], sets[i]);
                    }
                }
            }
        }
        for (_, key, found) in long.iter_mut() {
            *found = cache.recall(cache.set(*key), *key);
            found.inspect(|&ids| cache.prefetch_arena(ids));
        }
        for &(span, key, found) in long.iter() {
            match found.filter(|&ids| cache.confirms(ids, spans.bytes(span))) {
                Some(ids) => slots[span - chunk.start] = ids,
                None => miss(span, key, key[0] as u32),
            }
        }
        *staged += chunk.len();
    }
}

/// Moves the stage, whose holes are filled, to the sink.
struct Drain<'a, 'r, S> {
    back: &'a mut Lookup,
    run: Option<&'a mut Run<'r>>,
    first_span: usize,
    width: Width,
    sink: &'a mut S,
}

impl<S: Sink> Kernel for Drain<'_, '_, S> {
    type Output = Result<()>;

    #[inline(always)]
    fn run<B: Vector>(self) -> Result<()> {
        let Self { back, run, first_span, width, sink } = self;
        match (run, width) {
            (Some(run), _) if S::OFFSETS || run.context.tokenizer.model.summing().is_some() => {
                back.place::<B>(run, first_span, sink)
            }
            (run, Width::Narrow) => back.unpack::<B>(Width::Narrow, run, sink),
            (run, Width::Wide) => back.unpack::<B>(Width::Wide, run, sink),
        }
    }
}

impl Lookup {
    /// Forgets what an earlier call left when it failed.
    #[inline(always)]
    pub fn clear(&mut self) {
        self.staged = 0;
        self.holes.clear();
        self.misses.clear();
    }

    /// Whether a long word, or a long run of added tokens, has grown the buffers.
    #[inline(always)]
    pub fn is_swollen(&self) -> bool {
        self.stage.len() > 8 * STAGE || self.misses.is_swollen()
    }

    /// Frees all but the cache.
    pub fn shed(&mut self) {
        self.stage = Vec::new();
        self.misses = Misses::default();
    }

    /// Takes ids that come from no span.
    #[inline(always)]
    pub fn push(&mut self, ids: &[u32], sink: &mut impl Sink) -> Result<()> {
        if self.staged == 0 {
            reserve(sink.ids(), ids.len())?;
            sink.ids().extend_from_slice(ids);
        } else if !ids.is_empty() {
            let aside = self.misses.put_aside(ids)?;
            reserve(&mut self.stage, 1)?;
            self.hold(aside);
        }
        Ok(())
    }

    pub fn end_row(&mut self, sink: &mut impl Sink) {
        match self.staged {
            0 => self.row_ends.push(sink.ids().len()),
            _ => self.hold(Reference::RowEnd),
        }
    }

    fn hold(&mut self, reference: Reference) {
        self.make_room(1);
        self.stage[self.staged] = reference.into();
        self.staged += 1;
    }

    #[inline(always)]
    fn make_room(&mut self, slots: usize) {
        if self.stage.len() < self.staged + slots {
            self.stage.resize(self.staged + slots, Packed::default());
        }
    }

    /// Takes the spans of a run. Their tokens are in the sink by the next [`Lookup::flush`].
    #[inline(always)]
    pub fn run<S: Sink>(&mut self, run: &mut Run, sink: &mut S) -> Result<()> {
        let (tokenizer, spans) = (run.context.tokenizer, run.spans);
        if run.context.is_uncached() {
            for index in 0..spans.len() {
                sink.tokens(spans, index, self.misses.in_context(run, index)?)?;
            }
            return Ok(());
        }
        let needs_spans = S::OFFSETS || matches!(tokenizer.spec.model, ModelSpec::Unigram(_));
        for first in (0..spans.len()).step_by(CHUNK) {
            let chunk = first..spans.len().min(first + CHUNK);
            let end = chunk.end;
            self.cache.maintain();
            self.make_room(chunk.len() + GROUP);
            self.misses.reserve(tokenizer, spans, chunk.clone())?;
            Backend::chosen().run(Probe { back: self, tokenizer, spans, chunk });
            if self.staged >= STAGE || self.misses.are_enough() || needs_spans && end == spans.len()
            {
                self.empty(run.context, Some((run, end)), sink)?;
            }
        }
        Ok(())
    }

    /// Sends all that has been taken to the sink.
    #[inline(always)]
    pub fn flush(&mut self, context: Context, sink: &mut impl Sink) -> Result<()> {
        if self.staged == 0 { Ok(()) } else { self.empty(context, None, sink) }
    }

    /// If the sink or the model needs spans, then `run` has those of the last slots, and says with
    /// which span they end.
    fn empty<S: Sink>(
        &mut self,
        context: Context,
        run: Option<(&mut Run, usize)>,
        sink: &mut S,
    ) -> Result<()> {
        let width = context.tokenizer.width();
        let (run, end) = run.unzip();
        // Slots that are not this run's may come first, so this can be below zero.
        let first_span = end.unwrap_or(0).wrapping_sub(self.staged);
        if !self.holes.is_empty() {
            self.misses.encode(context)?;
            for &[slot, answer] in &self.holes {
                let in_context = Reference::InContext(first_span.wrapping_add(slot as usize));
                self.stage[slot as usize] = self.misses.answer(answer).unwrap_or(in_context.into());
            }
        }
        Backend::chosen().run(Drain { back: self, run, first_span, width, sink })?;
        self.misses.teach(&mut self.cache);
        self.clear();
        Ok(())
    }

    #[inline(always)]
    fn unpack<B: Vector>(
        &mut self,
        width: Width,
        mut run: Option<&mut Run>,
        sink: &mut impl Sink,
    ) -> Result<()> {
        let mut rest = &self.stage[..self.staged];
        loop {
            reserve(sink.ids(), rest.len() * BLOCK)?;
            rest = &rest[packed::unpack::<B>(width, rest, sink.ids())..];
            match rest.split_off_first().and_then(Packed::reference) {
                None => return Ok(()),
                Some(Reference::InArena(ids, _)) => copy(sink.ids(), &self.cache.arena, ids)?,
                Some(Reference::Aside(ids)) => copy(sink.ids(), &self.misses.ids, ids)?,
                Some(Reference::RowEnd) => self.row_ends.push(sink.ids().len()),
                Some(Reference::InContext(span)) => {
                    let run = run.as_deref_mut().expect("Unigram's holes are filled in their run");
                    sink.tokens(run.spans, span, self.misses.in_context(run, span)?)?;
                }
            }
        }
    }

    /// Hands the sink one span at a time.
    #[inline(always)]
    fn place<B: Vector>(
        &mut self,
        run: &mut Run,
        first_span: usize,
        sink: &mut impl Sink,
    ) -> Result<()> {
        let (spans, tokenizer) = (run.spans, run.context.tokenizer);
        let (width, summing) = (tokenizer.width(), tokenizer.model.summing());
        for (slot, span) in self.stage[..self.staged].iter().zip(first_span..) {
            let inline = slot.ids::<B>(width);
            let mut known = match (&inline, slot.reference()) {
                (Some((block, count)), _) => Some((&block[..], 0..*count)),
                (_, Some(Reference::InArena(ids, _))) => Some((&self.cache.arena[..], ids)),
                (_, Some(Reference::Aside(ids))) => Some((&self.misses.ids[..], ids)),
                _ => None,
            };
            let mut score = None;
            if let (Some(model), Some((list, ids))) = (summing, &known) {
                let before =
                    if spans.starts_piece(spans.range(span).start) { 0.0 } else { run.score };
                score = model.advance(before, &list[ids.clone()], spans.bytes(span));
                known = known.filter(|_| score.is_some());
            }
            sink.reserve(known.as_ref().map_or(0, |(_, ids)| ids.len()))?;
            if !known.is_some_and(|(list, ids)| sink.place(spans, span, list, ids)) {
                sink.tokens(spans, span, self.misses.in_context(run, span)?)?;
            } else if let Some(score) = score {
                (run.score, run.scored) = (score, span + 1);
            }
        }
        Ok(())
    }
}

/// Appends `list[ids]`.
#[inline(always)]
fn copy(out: &mut Vec<u32>, list: &[u32], ids: Range<usize>) -> Result<()> {
    const AT_ONCE: usize = 16;
    reserve(out, ids.len() + AT_ONCE).map(|()| append::<_, AT_ONCE>(out, list, ids))
}
