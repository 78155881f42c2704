//! Many texts, or one long one, on all cores.

use std::ops::Range;

use crate::Result;
use crate::base::memory::{reserve, reserve_large};
use crate::base::parallel::{Control, ordered};
use crate::engine::{CarryOver, Encoder, Options, Order, Part, Sampling, Tokenizer};
use crate::text::Text;

/// Units of text in a task: enough to dwarf handing it over, and few enough that its ids are still
/// in the CPU's cache when they are copied out.
const TASK: usize = 48 << 10;
/// The least work that repays a thread.
const SHARE: usize = 32 << 10;
/// What a text costs before its first byte, in units.
const OVERHEAD: usize = 32;

/// Row `i` is `ids[bounds[i]..bounds[i + 1]]`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Batch {
    pub ids: Vec<u32>,
    pub bounds: Vec<i64>,
}

enum Task<'a> {
    Texts(Range<usize>),
    Part(Part<'a>),
}

#[derive(Default)]
struct Done {
    ids: Vec<u32>,
    /// The number of ids, which are not kept when only counting.
    count: usize,
    /// The count at the end of each text that ends in this task.
    ends: Vec<usize>,
    weight: usize,
}

/// How much work these texts are, in units.
pub fn weight(texts: &[Text]) -> usize {
    texts.iter().map(|text| text.len() + OVERHEAD).sum()
}

impl Tokenizer {
    pub fn encode_batch(
        &self,
        texts: &[Text],
        options: &Options,
        control: Control,
    ) -> Result<Batch> {
        self.run_batch(texts, options, control, true)
    }

    /// The number of ids of each text.
    pub fn count_batch(
        &self,
        texts: &[Text],
        options: &Options,
        control: Control,
    ) -> Result<Vec<i64>> {
        let mut counts = self.run_batch(texts, options, control, false)?.bounds;
        for row in 0..texts.len() {
            counts[row] = counts[row + 1] - counts[row];
        }
        counts.pop();
        Ok(counts)
    }

    fn run_batch(
        &self,
        texts: &[Text],
        options: &Options,
        control: Control,
        keep_ids: bool,
    ) -> Result<Batch> {
        let total = weight(texts);
        let mut batch = Batch { ids: Vec::new(), bounds: Vec::new() };
        reserve(&mut batch.bounds, texts.len() + 1)?;
        batch.bounds.push(0);
        let (mut count, mut weight_done) = (0, 0);
        let consume = |done: &mut Done| {
            weight_done += done.weight;
            batch.bounds.extend(done.ends.iter().map(|end| (count + end) as i64));
            count += done.count;
            if batch.ids.capacity() - batch.ids.len() < done.ids.len() {
                // Guess the whole from the rate so far. Pages that stay unused cost nothing.
                let rest =
                    count as f64 / weight_done as f64 * total.saturating_sub(weight_done) as f64;
                let rows_left = texts.len() + 1 - batch.bounds.len();
                let most = options.max_length.map_or(usize::MAX, |n| n.saturating_mul(rows_left));
                reserve_large(&mut batch.ids, done.ids.len() + most.min((1.5 * rest) as usize));
                reserve(&mut batch.ids, done.ids.len())?;
            }
            batch.ids.extend_from_slice(&done.ids);
            Ok(())
        };
        let encoder = || self.encoder().under(control);
        let work = |encoder: &mut Encoder, task, done: &mut Done| {
            done.ids.clear();
            done.ends.clear();
            (done.count, done.weight) = (0, 0);
            let mut add = |part: Part, options: &Options| {
                let progress = &mut CarryOver::default();
                if keep_ids {
                    encoder.encode_part(part, progress, options, &mut done.ids)?;
                    done.count = done.ids.len();
                } else {
                    done.count += encoder.count_part(part, progress, options)?;
                }
                done.weight += weight(&[part.text]);
                done.ends.extend((!part.edges.open_end).then_some(done.count));
                Ok(())
            };
            match (task, options.sampling) {
                (Task::Part(part), _) => add(part, options),
                (Task::Texts(mut rows), Some(Sampling { alpha, seed })) => {
                    rows.try_for_each(|row| {
                        // Each row has a seed of its own, whichever thread takes it.
                        let seed =
                            seed.wrapping_add((row as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15));
                        add(
                            Part::whole(texts[row]),
                            &Options {
                                sampling: Some(Sampling { alpha, seed }),
                                ..options.clone()
                            },
                        )
                    })
                }
                (Task::Texts(rows), None) if !keep_ids && options.max_length.is_some() => {
                    texts[rows].iter().try_for_each(|&text| add(Part::whole(text), options))
                }
                (Task::Texts(rows), None) => {
                    encoder.encode_rows(
                        &texts[rows.clone()],
                        options,
                        &mut done.ids,
                        &mut done.ends,
                    )?;
                    (done.count, done.weight) = (done.ids.len(), weight(&texts[rows]));
                    done.ids.truncate(if keep_ids { done.count } else { 0 });
                    Ok(())
                }
            }
        };
        // A thread takes a while to start, so a small job is shared out in smaller tasks.
        let control = control.at_most(total / SHARE);
        let size = if control.threads == 1 { TASK } else { TASK.min(total / control.threads / 4) };
        let tasks = self.tasks(texts, size, options).map(Ok);
        ordered(control, tasks, encoder, work, consume)?;
        batch.ids.shrink_to_fit();
        Ok(batch)
    }

    /// Short texts in groups, and long ones in parts.
    fn tasks<'a>(
        &'a self,
        texts: &'a [Text],
        size: usize,
        options: &Options,
    ) -> impl Iterator<Item = Task<'a>> + Send {
        let divisible = options.max_length.is_none()
            && options.sampling.is_none()
            && !matches!(options.special, crate::engine::Special::Within(_));
        let is_long = move |text: Text| divisible && text.len() >= 2 * size;
        let (mut next, mut parts) = (0, None);
        std::iter::from_fn(move || {
            if let Some(part) = parts.as_mut().and_then(Iterator::next) {
                return Some(Task::Part(part));
            }
            let (first, text) = (next, *texts.get(next)?);
            next += 1;
            if is_long(text) {
                return parts
                    .insert(self.parts(Part::whole(text), size, Order::Any))
                    .next()
                    .map(Task::Part);
            }
            let mut taken = weight(&[text]);
            while let Some(&text) = texts.get(next).filter(|&&text| taken < size && !is_long(text))
            {
                (taken, next) = (taken + weight(&[text]), next + 1);
            }
            Some(Task::Texts(first..next))
        })
    }
}
