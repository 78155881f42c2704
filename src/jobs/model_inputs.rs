//! Model inputs: texts or pairs of texts, truncated or cut into windows, framed and padded.
//!
//! Each text's tokens are stored once, and a window is ranges of them. The template's tokens and
//! the padding appear only when a column is written.

use std::iter::repeat_n;
use std::ops::Range;

use crate::base::memory::{self, reserve, reserve_large};
use crate::base::parallel::{Control, ordered};
use crate::engine::{CarryOver, Encoder, Options, Order, Part, Tokenizer};
use crate::jobs::chunk::Side;
use crate::spec::TemplateSlot;
use crate::text::Text;
use crate::text::origins::Origin;
use crate::{Error, Result};

/// Units of text in a task, and what a row costs before its first unit.
const TASK: usize = 32 << 10;
const OVERHEAD: usize = 32;
/// Few texts take more units than this for a token.
const UNITS_PER_TOKEN: usize = 6;
/// A column of this many positions takes 16 GiB.
const MAX_POSITIONS: usize = 1 << 31;

/// Which text of a pair loses tokens.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Truncation {
    #[default]
    LongestFirst,
    /// The first (0) or second (1).
    Only(usize),
}

#[derive(Clone, Debug, Default)]
pub struct InputOptions {
    /// Its `max_length` bounds a whole window.
    pub options: Options,
    pub truncation: Truncation,
    pub truncation_side: Side,
    /// Keep what does not fit, in further windows that overlap by this many tokens.
    pub stride: Option<usize>,
    /// The items of a row are words, which give the word ids.
    pub split_words: bool,
    /// Offsets or word ids will be asked for.
    pub places: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Padding {
    /// Shorter windows are filled up to this length.
    pub length: usize,
    pub side: Side,
    pub id: u32,
    pub type_id: u32,
}

/// What a position has. Word and sequence ids are -1 outside the texts; offsets are two values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Field {
    Ids,
    TypeIds,
    AttentionMask,
    SpecialTokensMask,
    SequenceIds,
    WordIds,
    Offsets,
}

impl Field {
    /// How many values a position has.
    fn width(self) -> usize {
        if self == Self::Offsets { 2 } else { 1 }
    }
}

#[derive(Default)]
pub struct ModelInputs {
    template: Vec<TemplateSlot>,
    ids: Vec<u32>,
    places: Vec<Place>,
    windows: Vec<Window>,
}

#[derive(Clone, Copy)]
struct Place {
    word: u32,
    offsets: Origin,
    /// A window's first token may keep a space that the others lose.
    offsets_if_first: Origin,
}

struct Window {
    row: usize,
    texts: [Range<usize>; 2],
}

/// For each row, its one text or its words.
pub type Rows<'a> = &'a [&'a [Text<'a>]];

impl Tokenizer {
    pub fn inputs(
        &self,
        texts: Rows,
        pairs: Option<Rows>,
        request: &InputOptions,
        control: Control,
    ) -> Result<ModelInputs> {
        let job = Job::new(self, texts, pairs, request)?;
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

struct Job<'a> {
    tokenizer: &'a Tokenizer,
    request: &'a InputOptions,
    texts: [Option<Rows<'a>>; 2],
    template: Vec<TemplateSlot>,
    /// How many tokens the texts of a window may have together.
    room: usize,
    /// No more tokens of one text are needed: one past the room shows that it does not fit.
    most: usize,
}

impl<'a> Job<'a> {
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
        let frame = template.iter().filter_map(TemplateSlot::id).count();
        let room = match (request.options.max_length, request.stride) {
            (None, None) => usize::MAX,
            (None, Some(_)) => Err(Error::Invalid("stride needs a max_length".into()))?,
            (Some(length), _) => length.checked_sub(frame).ok_or_else(|| {
                Error::Invalid(format!(
                    "max_length={length} is less than the template's {frame} special tokens"
                ))
            })?,
        };
        Ok(Self {
            tokenizer,
            request,
            texts: [Some(texts), pairs],
            template,
            room,
            most: request.stride.map_or(room.saturating_add(1), |_| usize::MAX),
        })
    }

    fn items(&self, row: usize) -> [&'a [Text<'a>]; 2] {
        self.texts.map(|rows| rows.map_or(&[][..], |rows| rows[row]))
    }

    fn tasks(&self) -> Vec<Range<usize>> {
        let count = self.texts[0].map_or(0, <[_]>::len);
        let enough = self.most.saturating_mul(UNITS_PER_TOKEN);
        let (mut tasks, mut first, mut weight) = (Vec::new(), 0, 0);
        for row in 0..count {
            let sizes = self.items(row).map(|items| units(items).min(enough));
            weight += OVERHEAD + sizes[0] + sizes[1];
            if weight >= TASK || row + 1 == count {
                tasks.push(first..row + 1);
                (first, weight) = (row + 1, 0);
            }
        }
        tasks
    }

    fn add_row(&self, encoder: &mut Encoder, row: usize, out: &mut ModelInputs) -> Result<()> {
        let (items, side) = (self.items(row), self.request.truncation_side);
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
        let shares = self.shares(encoder, row, [texts[0].len(), texts[1].len()])?;
        let steps = [0, 1].map(|i| shares[i].saturating_sub(self.request.stride.unwrap_or(0)));
        let mut counts = [1, 1];
        for i in 0..2 {
            if let (Some(stride), rest @ 1..) = (self.request.stride, texts[i].len() - shares[i]) {
                if steps[i] == 0 {
                    return Err(Error::Invalid(format!(
                        "stride={stride} is not less than the {} tokens that a window has room \
                         for in row {row}",
                        shares[i]
                    )));
                }
                counts[i] += rest.div_ceil(steps[i]);
            }
        }
        let count = counts[0].saturating_mul(counts[1]);
        self.check_windows(count.saturating_add(out.windows.len()))?;
        reserve(&mut out.windows, count)?;
        let range = |i: usize, nth: usize| {
            let (Range { start, end }, skipped) = (texts[i].clone(), nth * steps[i]);
            let len = shares[i].min(end - start - skipped);
            match side {
                Side::Right => start + skipped..start + skipped + len,
                Side::Left => end - skipped - len..end - skipped,
            }
        };
        // tokenizers' order: the leading text's first window meets the other's later ones last.
        let leader = self.template.iter().find_map(text_index).unwrap_or(0);
        let (outer, inner) = (counts[leader], counts[1 - leader]);
        let later = (1..outer).flat_map(|a| (0..inner).map(move |b| [a, b]));
        let order = [[0, 0]].into_iter().chain(later);
        for nth in order.chain((1..inner).map(|b| [0, b])) {
            let texts = [range(0, nth[leader]), range(1, nth[1 - leader])];
            out.windows.push(Window { row, texts });
        }
        Ok(())
    }

    /// Two long texts have as many windows as the product of their own.
    fn check_windows(&self, count: usize) -> Result<()> {
        // Each is charged its `max_length`, up to a common one, before memory is spent on it.
        let length = self.request.stride.and(self.request.options.max_length);
        check_positions(count.saturating_mul(length.unwrap_or(0).min(1 << 10)))
    }

    /// How many tokens of each text a window takes, given how many were encoded.
    fn shares(&self, encoder: &mut Encoder, row: usize, lens: [usize; 2]) -> Result<[usize; 2]> {
        let room = self.room;
        let cut = match self.request.truncation {
            _ if lens[0] + lens[1] <= room => return Ok(lens),
            _ if room == 0 => return Ok([0, 0]),
            Truncation::Only(i) if lens[1 - i] < room => i,
            Truncation::Only(i) => Err(Error::Invalid(format!(
                "row {row} cannot fit max_length by cutting only its {} text",
                ["first", "second"][i]
            )))?,
            // The longer text gets the odd token, and both were given up on before their ends.
            _ if lens == [self.most; 2] && room % 2 == 1 => self.longer(encoder, row)?,
            _ => usize::from(lens[1] >= lens[0]),
        };
        let other = match self.request.truncation {
            Truncation::LongestFirst => lens[1 - cut].min(room / 2),
            Truncation::Only(_) => lens[1 - cut],
        };
        Ok([0, 1].map(|i| if i == cut { room - other } else { other }))
    }

    /// The text with more tokens, or the second of equals. Reads little more than the shorter.
    fn longer(&self, encoder: &mut Encoder, row: usize) -> Result<usize> {
        let (items, mut counts) = (self.items(row), [0, 0]);
        let small = usize::from(units(items[1]) < units(items[0]));
        for i in [small, 1 - small] {
            let options = self.bare((i != small).then_some(counts[small] + 1));
            for &item in items[i] {
                counts[i] += encoder.count(item, &options)?;
            }
        }
        Ok(usize::from(counts[1] >= counts[0]))
    }

    fn bare(&self, max_length: Option<usize>) -> Options {
        Options { add_special_tokens: false, max_length, ..self.request.options.clone() }
    }

    /// Appends the first `most` tokens of a text or, to truncate on the left, at least its last.
    fn encode(&self, encoder: &mut Encoder, items: &[Text], out: &mut ModelInputs) -> Result<()> {
        let (start, from_end) = (out.ids.len(), self.request.truncation_side == Side::Left);
        let mut options = self.bare(None);
        for (number, &item) in items.iter().enumerate() {
            let most = match from_end {
                true => usize::MAX,
                false => self.most - (out.ids.len() - start),
            };
            if most == 0 {
                break;
            } else if self.request.places {
                let tokens = encoder.tokenize_bare(item, &options, most)?;
                let word = self.request.split_words.then_some(number as u32);
                let places = (0..tokens.ids.len()).map(|i| Place {
                    word: word.unwrap_or(tokens.words[i]),
                    offsets: tokens.trimmed(self.tokenizer, i, false),
                    offsets_if_first: tokens.trimmed(self.tokenizer, i, true),
                });
                memory::extend(&mut out.places, places)?;
                memory::extend(&mut out.ids, tokens.ids.into_iter())?;
            } else if from_end {
                self.encode_end(encoder, item, &options, &mut out.ids)?;
            } else {
                options.max_length = Some(most);
                encoder.encode(item, &options, &mut out.ids)?;
            }
        }
        Ok(())
    }

    /// Appends at least the last `most` ids, starting from a safe cut near the end.
    fn encode_end(
        &self,
        encoder: &mut Encoder,
        text: Text,
        options: &Options,
        ids: &mut Vec<u32>,
    ) -> Result<()> {
        let (start, whole) = (ids.len(), Part::whole(text));
        let mut reach = self.most.saturating_mul(UNITS_PER_TOKEN);
        while reach < text.len() / 2 {
            let mut head = text.len() - reach;
            while matches!(text, Text::Utf8(text) if !text.is_char_boundary(head)) {
                head -= 1;
            }
            let Some(cut) = self.tokenizer.last_cut(text.slice(0..head), 0, Order::Any) else {
                break;
            };

            encoder.encode_part(whole.split_at(cut).1, &mut CarryOver::default(), options, ids)?;
            if ids.len() - start >= self.most {
                return Ok(());
            }
            ids.truncate(start);
            reach = 4 * (text.len() - cut.at);
        }
        encoder.encode(text, options, ids)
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

    fn length(&self, window: &Window) -> usize {
        let len = |slot| text_index(slot).map_or(1, |i| window.texts[i].len());
        self.template.iter().map(len).sum()
    }

    /// The length of all the windows together, once padded. Too great a length is refused.
    fn positions(&self, padding: Padding) -> Result<usize> {
        let lengths = self.lengths().map(|len| len.max(padding.length));
        let positions = lengths.fold(0, usize::saturating_add);
        check_positions(positions).map(|()| positions)
    }

    /// For each field, its values in one window after another.
    pub fn columns(
        &self,
        fields: &[Field],
        padding: Padding,
        control: Control,
    ) -> Result<Vec<Vec<i64>>> {
        let (positions, mut columns) = (self.positions(padding)?, Vec::new());
        let write = |(): &mut (), field: Field, out: &mut Vec<i64>| {
            reserve_large(out, positions * field.width());
            reserve(out, positions * field.width())?;
            (0..self.windows.len()).try_for_each(|nth| self.write(nth, field, padding, out))
        };
        let threads = fields.len().min(positions >> 16);
        let tasks = fields.iter().copied().map(Ok);
        ordered(control.at_most(threads), tasks, <()>::default, write, |out| {
            columns.push(std::mem::take(out));
            Ok(())
        })?;
        Ok(columns)
    }

    /// Appends a field's values in the `nth` window.
    pub fn write(&self, nth: usize, field: Field, pad: Padding, out: &mut Vec<i64>) -> Result<()> {
        let window = &self.windows[nth];
        let length = self.length(window);
        reserve(out, length.max(pad.length) * field.width())?;
        // A dictionary's ids are signed, and no other id reaches the sign bit.
        let signed = |id: u32| i64::from(id as i32);
        let outside = |out: &mut Vec<i64>, count: usize, id, type_id: u32, attended: bool| {
            out.extend(match field {
                Field::Ids => repeat_n(signed(id), count),
                Field::TypeIds => repeat_n(type_id.into(), count),
                Field::AttentionMask => repeat_n(attended.into(), count),
                Field::SpecialTokensMask => repeat_n(1, count),
                Field::SequenceIds | Field::WordIds => repeat_n(-1, count),
                Field::Offsets => repeat_n(0, 2 * count),
            })
        };
        let gap = pad.length.saturating_sub(length);
        let before = if pad.side == Side::Left { gap } else { 0 };
        outside(out, before, pad.id, pad.type_id, false);
        for &slot in &self.template {
            let (index, type_id) = match slot {
                TemplateSlot::Text { index, type_id } => (index, type_id),
                TemplateSlot::Token { id, type_id } => {
                    outside(out, 1, id, type_id, true);
                    continue;
                }
            };
            let range = window.texts[index as usize].clone();
            match field {
                Field::Ids => out.extend(self.ids[range].iter().map(|&id| signed(id))),
                Field::TypeIds => out.extend(range.map(|_| i64::from(type_id))),
                Field::AttentionMask => out.extend(range.map(|_| 1)),
                Field::SpecialTokensMask => out.extend(range.map(|_| 0)),
                Field::SequenceIds => out.extend(range.map(|_| i64::from(index))),
                Field::WordIds => {
                    out.extend(self.places[range].iter().map(|at| i64::from(at.word)))
                }
                Field::Offsets => {
                    if let Some((first, rest)) = self.places[range].split_first() {
                        out.extend(first.offsets_if_first.map(i64::from));
                        out.extend(rest.iter().flat_map(|at| at.offsets.map(i64::from)));
                    }
                }
            }
        }
        outside(out, gap - before, pad.id, pad.type_id, false);
        Ok(())
    }

    /// Leaves `other` empty, for its next task.
    fn take_from(&mut self, other: &mut Self) -> Result<()> {
        reserve(&mut self.windows, other.windows.len())?;
        reserve(&mut self.ids, other.ids.len())?;
        reserve(&mut self.places, other.places.len())?;
        let shift = |range: Range<usize>| range.start + self.ids.len()..range.end + self.ids.len();
        self.windows.extend(
            other
                .windows
                .drain(..)
                .map(|window| Window { texts: window.texts.map(shift), ..window }),
        );
        self.ids.append(&mut other.ids);
        self.places.append(&mut other.places);
        Ok(())
    }
}

fn text_index(slot: &TemplateSlot) -> Option<usize> {
    match *slot {
        TemplateSlot::Text { index, .. } => Some(index.into()),
        TemplateSlot::Token { .. } => None,
    }
}

fn units(items: &[Text]) -> usize {
    items.iter().map(|item| item.len()).sum()
}

fn check_positions(count: usize) -> Result<()> {
    match count <= MAX_POSITIONS {
        true => Ok(()),
        false => Err(Error::limit(format!("a batch of {count} positions"), MAX_POSITIONS)),
    }
}
