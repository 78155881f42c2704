//! Model inputs: texts or pairs of texts, truncated or cut into windows, framed and padded.
//!
//! A window here is one sequence for the model, of at most `max_length` tokens. Each text's tokens
//! are stored once (`encode`), and a window is ranges of them (`truncate`). The template's tokens
//! and the padding appear only when a column is written (`columns`).

mod columns;
mod encode;
mod truncate;

use std::ops::Range;

pub use columns::{Field, Padding};

use super::chunk::Side;
use super::tasks::{ROW_OVERHEAD, group_rows};
use crate::base::memory::reserve;
use crate::base::parallel::{Control, ordered};
use crate::engine::{Encoder, Options, Tokenizer};
use crate::spec::TemplateSlot;
use crate::text::Text;
use crate::text::origins::Origin;
use crate::{Error, Result};

/// Units of text in a task.
const TASK: usize = 32 << 10;
/// A generous guess at the units of text in a token, for judging how much text a window reads.
const UNITS_PER_TOKEN: usize = 6;
/// The most positions in a batch. A column of this many takes 16 GiB.
const MAX_POSITIONS: usize = 1 << 31;

/// Which text of a pair loses tokens.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Truncation {
    /// Whichever is longer, token by token.
    #[default]
    LongestFirst,
    /// The first (0) or second (1).
    Only(usize),
}

/// How texts become model inputs.
#[derive(Clone, Debug, Default)]
pub struct InputOptions {
    /// Its `max_length` bounds a whole window.
    pub options: Options,
    /// Which text of a pair loses tokens.
    pub truncation: Truncation,
    /// The end of a text that loses tokens.
    pub truncation_side: Side,
    /// Keep what does not fit, in further windows that overlap by this many tokens.
    pub stride: Option<usize>,
    /// The items of a row are words, which give the word ids.
    pub split_words: bool,
    /// Offsets or word ids will be asked for.
    pub places: bool,
}

/// The tokens of a batch and its windows, from which columns are written.
#[derive(Default)]
pub struct ModelInputs {
    template: Vec<TemplateSlot>,
    ids: Vec<u32>,
    /// One for each of `ids` if [`InputOptions::places`] is set, and else none.
    places: Vec<TokenPlace>,
    windows: Vec<InputWindow>,
}

/// Where a token stands in its text.
#[derive(Clone, Copy)]
struct TokenPlace {
    word: u32,
    offsets: Origin,
    /// A window's first token may keep a space that the others lose.
    offsets_if_first: Origin,
}

/// One sequence for the model.
struct InputWindow {
    row: usize,
    /// The tokens that it takes from each text, as ranges of [`ModelInputs::ids`].
    texts: [Range<usize>; 2],
}

/// For each row, its one text or its words.
pub type Rows<'a> = &'a [&'a [Text<'a>]];

impl Tokenizer {
    /// Encodes each text, with its partner in `pairs` if there are any, on all cores.
    pub fn inputs(
        &self,
        texts: Rows,
        pairs: Option<Rows>,
        request: &InputOptions,
        control: Control,
    ) -> Result<ModelInputs> {
        let job = InputsJob::new(self, texts, pairs, request)?;
        let tasks = job.tasks();
        let mut all = ModelInputs { template: job.template.clone(), ..ModelInputs::default() };
        let work = |encoder: &mut Encoder, mut rows: Range<usize>, done: &mut ModelInputs| {
            rows.try_for_each(|row| job.add_row(encoder, row, done))
        };
        ordered(
            // A thread starts with cold caches, which one task would not repay.
            control.at_most(tasks.len() / 2),
            tasks.into_iter().map(Ok),
            || self.encoder().under(control),
            work,
            |done| {
                all.take_from(done)?;
                job.check_windows(all.windows.len())
            },
        )?;
        Ok(all)
    }

    /// The pad id that the tokenizer's files declare.
    pub fn pad_id(&self) -> Option<u32> {
        let metadata = &self.spec().metadata;
        let stored = || metadata.padding.as_ref()?["pad_id"].as_u64()?.try_into().ok();
        metadata.roles.get("pad").copied().or_else(stored)
    }
}

/// One call of [`Tokenizer::inputs`].
struct InputsJob<'a> {
    tokenizer: &'a Tokenizer,
    request: &'a InputOptions,
    texts: [Option<Rows<'a>>; 2],
    template: Vec<TemplateSlot>,
    /// How many tokens the texts of a window may have together.
    room: usize,
    /// The most tokens of one text that are needed: one past the room shows that it does not fit.
    most: usize,
}

impl<'a> InputsJob<'a> {
    fn new(
        tokenizer: &'a Tokenizer,
        texts: Rows<'a>,
        pairs: Option<Rows<'a>>,
        request: &'a InputOptions,
    ) -> Result<Self> {
        let template = &tokenizer.spec().template;
        let mut template = match pairs.map(<[_]>::len) {
            None => template.single.clone(),
            Some(count) if count == texts.len() => template.pair.clone(),
            Some(count) => {
                Err(Error::Invalid(format!("there are {} texts, but {count} pairs", texts.len())))?
            }
        };
        template.retain(|slot| request.options.add_special_tokens || slot.id().is_none());
        if request.stride.is_some() && request.options.max_length.is_none() {
            return Err(Error::Invalid("stride needs a max_length".into()));
        }
        let room = request.options.room(template.iter().filter_map(TemplateSlot::id).count())?;
        Ok(Self {
            tokenizer,
            request,
            texts: [Some(texts), pairs],
            template,
            room,
            most: request.stride.map_or(room.saturating_add(1), |_| usize::MAX),
        })
    }

    /// The text or words of a row, and those of its partner.
    fn items(&self, row: usize) -> [&'a [Text<'a>]; 2] {
        self.texts.map(|rows| rows.map_or(&[][..], |rows| rows[row]))
    }

    fn tasks(&self) -> Vec<Range<usize>> {
        let count = self.texts[0].map_or(0, <[_]>::len);
        let enough = self.most.saturating_mul(UNITS_PER_TOKEN);
        let weight = |row| {
            let [first, second] = self.items(row).map(|items| units(items).min(enough));
            ROW_OVERHEAD + first + second
        };
        group_rows(count, TASK, weight).collect()
    }

    /// Appends the tokens and the windows of a row.
    fn add_row(&self, encoder: &mut Encoder, row: usize, out: &mut ModelInputs) -> Result<()> {
        let items = self.items(row);
        let side = self.request.truncation_side;
        let mut texts = [0..0, 0..0];
        for (text, items) in texts.iter_mut().zip(items) {
            let start = out.ids.len();
            self.encode(encoder, items, out)?;
            let surplus = (out.ids.len() - start).saturating_sub(self.most);
            if side == Side::Left && surplus > 0 {
                out.ids.drain(start..start + surplus);
                if self.request.places {
                    out.places.drain(start..start + surplus);
                }
            }
            *text = start..out.ids.len();
        }
        self.add_windows(encoder, row, texts, out)
    }
}

impl ModelInputs {
    /// The row that each window came from.
    pub fn rows(&self) -> impl Iterator<Item = usize> {
        self.windows.iter().map(|window| window.row)
    }

    /// The length of each window, before padding.
    pub fn lengths(&self) -> impl Iterator<Item = usize> {
        self.windows.iter().map(|window| self.length(window))
    }

    fn length(&self, window: &InputWindow) -> usize {
        let len = |slot| text_index(slot).map_or(1, |i| window.texts[i].len());
        self.template.iter().map(len).sum()
    }

    /// Appends the rows of `other`, and leaves it empty for its next task.
    fn take_from(&mut self, other: &mut Self) -> Result<()> {
        reserve(&mut self.windows, other.windows.len())?;
        reserve(&mut self.ids, other.ids.len())?;
        reserve(&mut self.places, other.places.len())?;
        let shift = |range: Range<usize>| range.start + self.ids.len()..range.end + self.ids.len();
        self.windows.extend(
            other
                .windows
                .drain(..)
                .map(|window| InputWindow { texts: window.texts.map(shift), ..window }),
        );
        self.ids.append(&mut other.ids);
        self.places.append(&mut other.places);
        Ok(())
    }
}

/// Which text a slot of the template stands for, if not for a special token.
fn text_index(slot: &TemplateSlot) -> Option<usize> {
    match *slot {
        TemplateSlot::Text { index, .. } => Some(index.into()),
        TemplateSlot::Token { .. } => None,
    }
}

fn units(items: &[Text]) -> usize {
    items.iter().map(|item| item.len()).sum()
}

/// Refuses a batch that is too large to write out.
fn check_positions(count: usize) -> Result<()> {
    match count <= MAX_POSITIONS {
        true => Ok(()),
        false => Err(Error::limit(format!("a batch of {count} positions"), MAX_POSITIONS)),
    }
}
