//! The hot loop: each span's ids, from the cache or else from the model.
//!
//! Spans go in batches, through passes that have no branch on the text: make their keys, hash them,
//! and copy the ids of plain hits to a stage. Any other span leaves a hole there. Holes are filled
//! when enough misses have gathered, over several texts if need be, for the model to overlap their
//! lookups.

use std::ops::Range;

use super::Tokenizer;
use super::cache::{Cache, Recalled, WIDEST};
use super::miss::{Context, Misses, Run};
use super::sink::Sink;
use crate::key::{INLINE, Key};
use crate::spec::Model;
use crate::split::Spans;
use crate::{Result, simd};

const BATCH: usize = 512;
/// How many spans ahead a cache line is asked for.
const AHEAD: usize = 48;
/// The stage is emptied at this many ids, or this many misses.
const STAGE: usize = 16 << 10;
const MISSES: usize = 160;
/// Ids are copied in blocks of this many, so that a short run's length is no branch.
pub const BLOCK: usize = 16;

pub struct Back {
    cache: Cache,
    batch: Batch,
    /// Longer than `staged` by at least what one batch can write.
    stage: Vec<u32>,
    staged: usize,
    /// For offsets: the first span on the stage, and how many ids each span has there.
    first_span: usize,
    counts: Vec<u8>,
    holes: Vec<Hole>,
    /// Ids that wait for their hole.
    aside: Vec<u32>,
    pub misses: Misses,
    /// Where each row ends in the sink, once that is known.
    pub row_ends: Vec<usize>,
}

struct Batch {
    /// The two halves of each key, apart so that vector instructions can take them.
    keys: [[u64; BATCH]; 2],
    sets: [u32; BATCH + AHEAD],
    /// Each span that is not a plain hit, and how many ids the batch has staged before it.
    listed: [[u16; 2]; BATCH],
    /// How many ids each span staged, if the sink wants offsets.
    counts: [u8; BATCH],
}

struct Hole {
    /// How many staged ids come before it.
    at: usize,
    span: usize,
    content: Content,
}

enum Content {
    Aside(Range<usize>),
    InArena(Range<usize>),
    Missed(usize),
    RowEnd,
}

impl Default for Back {
    fn default() -> Self {
        Self {
            cache: Cache::default(),
            batch: Batch { keys: [[0; _]; 2], sets: [0; _], listed: [[0; 2]; _], counts: [0; _] },
            stage: vec![0; STAGE + (BATCH + 1) * WIDEST + BLOCK],
            staged: 0,
            first_span: 0,
            counts: Vec::new(),
            holes: Vec::new(),
            aside: Vec::new(),
            misses: Misses::default(),
            row_ends: Vec::new(),
        }
    }
}

impl Batch {
    #[inline(always)]
    fn key(&self, i: usize) -> Key {
        Key([self.keys[0][i % BATCH], self.keys[1][i % BATCH]])
    }

    #[inline(always)]
    fn locate(&mut self, cache: &Cache, padded: &[u8], starts: &[u32], ends: &[u32]) {
        let (count, locator) = (starts.len().min(BATCH), cache.locator());
        let ([lows, highs], starts, ends) = (&mut self.keys, &starts[..count], &ends[..count]);
        if count <= AHEAD {
            // Too few to repay vectors. Each line is asked for as soon as it is known.
            for i in 0..count {
                let key =
                    cache.hasher.key_within(padded, starts[i] as usize..ends[i] as usize, INLINE);
                ([lows[i], highs[i]], self.sets[i]) = (key.0, locator.set(key));
                cache.prefetch(self.sets[i]);
            }
            return;
        }
        let last = padded.len().checked_sub(16).expect("padded");
        for i in 0..count {
            let start = starts[i] as usize;
            assert!(start <= last);
            [lows[i], highs[i]] = bytemuck::pod_read_unaligned(&padded[start..start + 16]);
        }
        // Whole vectors, with no scalar tail. Keys past the last are not used.
        let mut lens = [0; BATCH];
        (0..count)
            .for_each(|i| lens[i] = ends[i].wrapping_sub(starts[i]).min(INLINE as u32 + 1) as u8);
        for group in (0..count.div_ceil(16)).map(|group| group % (BATCH / 16) * 16) {
            for i in group..group + 16 {
                let key = Key::cut([lows[i], highs[i]], lens[i] as u64);
                ([lows[i], highs[i]], self.sets[i]) = (key.0, locator.set(key));
            }
        }
        for &set in &self.sets[..AHEAD] {
            cache.prefetch(set);
        }
        for i in memchr::memchr_iter(INLINE as u8 + 1, &lens[..count]) {
            let key = cache.hasher.hashed(&padded[starts[i] as usize..ends[i] as usize]);
            ([lows[i], highs[i]], self.sets[i]) = (key.0, locator.set(key));
        }
    }

    /// Returns how many ids were staged, and how many spans were listed. Every span's entry is
    /// copied, and only a plain hit's ids are counted.
    #[inline(always)]
    fn stage<const NARROW: bool, S: Sink>(
        &mut self,
        cache: &Cache,
        count: usize,
        stage: &mut [u32],
    ) -> (usize, usize) {
        let (table, stage) = (&cache.sets[..], &mut stage[..(BATCH + 1) * WIDEST]);
        let (mut staged, mut listed) = (0, 0);
        for i in 0..count.min(BATCH) {
            if count > AHEAD {
                simd::prefetch(table.as_ptr().wrapping_add(self.sets[i + AHEAD] as usize));
            }
            self.listed[listed % BATCH] = [i as u16, staged as u16];
            let set = &table[self.sets[i] as usize];
            let ids = set.copy::<NARROW>(self.key(i), &mut stage[staged % (BATCH * WIDEST)..]);
            if S::OFFSETS {
                self.counts[i] = ids as u8;
            }
            staged += ids;
            listed += (ids == 0) as usize;
        }
        (staged, listed)
    }
}

impl Back {
    /// Forgets what an earlier call left when it failed.
    #[inline(always)]
    pub fn clear(&mut self) {
        self.staged = 0;
        self.counts.clear();
        self.holes.clear();
        self.aside.clear();
        self.misses.clear();
    }

    /// Whether all that has been taken is in the sink.
    #[inline(always)]
    pub fn is_idle(&self) -> bool {
        self.staged == 0 && self.holes.is_empty()
    }

    /// Takes ids that come from no span.
    #[inline(always)]
    pub fn push(&mut self, ids: &[u32], sink: &mut impl Sink) {
        if self.is_idle() {
            sink.ids().extend_from_slice(ids);
        } else if !ids.is_empty() {
            self.hold(Content::Aside(self.aside.len()..self.aside.len() + ids.len()));
            self.aside.extend_from_slice(ids);
        }
    }

    pub fn end_row(&mut self, sink: &mut impl Sink) {
        match self.is_idle() {
            true => self.row_ends.push(sink.ids().len()),
            false => self.hold(Content::RowEnd),
        }
    }

    fn hold(&mut self, content: Content) {
        self.holes.push(Hole { at: self.staged, span: 0, content });
    }

    /// Takes the spans of a run. Their tokens are in the sink by the next [`Back::flush`].
    #[inline(always)]
    pub fn run<S: Sink>(&mut self, run: &mut Run, sink: &mut S) -> Result<()> {
        let (tokenizer, spans) = (run.context.tokenizer, run.spans);
        let (starts, ends) = spans.bounds();
        if !tokenizer.is_cached(run.sampler.is_some()) {
            for index in 0..starts.len() {
                sink.tokens(spans, index, self.misses.in_context(run, index)?);
            }
            return Ok(());
        }
        let needs_spans = S::OFFSETS || matches!(tokenizer.spec.model, Model::Unigram(_));
        for first in (0..starts.len()).step_by(BATCH) {
            let range = first..starts.len().min(first + BATCH);
            let (starts, is_last) = (&starts[range.clone()], range.end == ends.len());
            self.cache.maintain();
            simd::widened(
                #[inline(always)]
                || {
                    self.batch.locate(
                        &self.cache,
                        spans.padded().as_bytes(),
                        starts,
                        &ends[range.clone()],
                    );
                    match tokenizer.has_narrow_ids() {
                        true => self.probe::<true, S>(tokenizer, spans, range),
                        false => self.probe::<false, S>(tokenizer, spans, range),
                    }
                },
            );
            if self.staged + self.holes.len() >= STAGE
                || self.misses.len() >= MISSES
                || needs_spans && is_last
            {
                self.fill(run.context, Some(run), sink)?;
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn probe<const NARROW: bool, S: Sink>(
        &mut self,
        tokenizer: &Tokenizer,
        spans: &Spans,
        range: Range<usize>,
    ) {
        let (staged, listed) =
            self.batch.stage::<NARROW, S>(&self.cache, range.len(), &mut self.stage[self.staged..]);
        if S::OFFSETS {
            self.first_span = range.start - self.counts.len();
            self.counts.extend_from_slice(&self.batch.counts[..range.len()]);
        }
        let (batch, listed) = (&self.batch, &self.batch.listed[..listed]);
        for i in listed.iter().map(|entry| entry[0] as usize) {
            self.cache.promote(batch.sets[i], batch.key(i));
        }
        for &[i, before] in listed {
            let (span, key, from) =
                (range.start + i as usize, batch.key(i as usize), self.aside.len());
            let mut ids = [0; BLOCK];
            let content = match self.cache.recall::<NARROW>(
                batch.sets[i as usize],
                key,
                spans.bytes(span),
                &mut ids,
            ) {
                Recalled::Inline(count) => {
                    append(&mut self.aside, &ids, 0..count);
                    Content::Aside(from..from + count)
                }
                Recalled::InArena(range) => Content::InArena(range),
                Recalled::Absent => Content::Missed(self.misses.add(
                    tokenizer,
                    spans,
                    span,
                    key,
                    batch.sets[i as usize],
                )),
            };
            self.holes.push(Hole { at: self.staged + before as usize, span, content });
        }
        self.staged += staged;
    }

    /// Sends all that has been taken to the sink.
    #[inline(always)]
    pub fn flush(&mut self, context: Context, sink: &mut impl Sink) -> Result<()> {
        if self.holes.is_empty() {
            append(sink.ids(), &self.stage, 0..std::mem::take(&mut self.staged));
            return Ok(());
        }
        self.fill(context, None, sink)
    }

    /// `run` has the spans of every hole, if the sink or the model needs them.
    fn fill<S: Sink>(
        &mut self,
        context: Context,
        run: Option<&mut Run>,
        sink: &mut S,
    ) -> Result<()> {
        self.misses.encode(context)?;
        self.aside.extend([0; BLOCK]);
        simd::widened(
            #[inline(always)]
            || match run {
                Some(run) if S::OFFSETS => self.place_spans(run, sink),
                _ => self.splice(run, sink),
            },
        )?;
        for (key, bytes, ids) in self.misses.reusable() {
            match context.tokenizer.has_narrow_ids() {
                true => self.cache.insert::<true>(key, bytes, ids),
                false => self.cache.insert::<false>(key, bytes, ids),
            }
        }
        self.clear();
        Ok(())
    }

    /// A hole's ids, as a range of a list, unless they depend on its span's place.
    #[inline(always)]
    fn ids(&self, content: &Content) -> Option<(&[u32], Range<usize>)> {
        match content {
            Content::Aside(range) => Some((&self.aside, range.clone())),
            Content::InArena(range) => Some((&self.cache.arena, range.clone())),
            Content::Missed(nth) => self.misses.ids(*nth),
            Content::RowEnd => None,
        }
    }

    /// Copies the stage to the sink in long runs, with each hole's ids between them.
    #[inline(always)]
    fn splice(&mut self, mut run: Option<&mut Run>, sink: &mut impl Sink) -> Result<()> {
        let mut done = 0;
        for hole in &self.holes {
            append(sink.ids(), &self.stage, done..hole.at);
            done = hole.at;
            match (self.ids(&hole.content), &hole.content) {
                (Some((ids, range)), _) => append(sink.ids(), ids, range),
                (None, Content::RowEnd) => self.row_ends.push(sink.ids().len()),
                (None, _) => {
                    let run = run.as_deref_mut().expect("Unigram's holes are filled in their run");
                    sink.tokens(run.spans, hole.span, self.misses.in_context(run, hole.span)?);
                }
            }
        }
        append(sink.ids(), &self.stage, done..self.staged);
        Ok(())
    }

    /// Hands the sink one span at a time.
    #[inline(always)]
    fn place_spans(&mut self, run: &mut Run, sink: &mut impl Sink) -> Result<()> {
        let (mut done, mut holes) = (0, self.holes.iter());
        for (&count, span) in self.counts.iter().zip(self.first_span..) {
            let found = match count as usize {
                0 => holes.next().and_then(|hole| self.ids(&hole.content)),
                count => Some((&self.stage[..], done..done + count)),
            };
            done += count as usize;
            if !found.is_some_and(|(ids, range)| sink.place(run.spans, span, &ids[range])) {
                sink.tokens(run.spans, span, self.misses.in_context(run, span)?);
            }
        }
        Ok(())
    }
}

impl Tokenizer {
    fn has_narrow_ids(&self) -> bool {
        self.spec.vocab.id_bound() <= 1 << 16
    }
}

#[inline(always)]
fn append(out: &mut Vec<u32>, ids: &[u32], range: Range<usize>) {
    match ids[range.start..].first_chunk::<BLOCK>() {
        Some(block) if range.len() <= BLOCK => {
            let len = out.len() + range.len();
            out.extend_from_slice(block);
            out.truncate(len);
        }
        _ => out.extend_from_slice(&ids[range]),
    }
}
