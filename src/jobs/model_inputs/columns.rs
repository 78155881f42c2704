//! Writing windows out as the columns that a model takes, with the template and the padding.

use std::iter::repeat_n;

use super::{ModelInputs, Side, check_positions};
use crate::Result;
use crate::base::memory::{reserve, reserve_large};
use crate::base::parallel::{Control, ordered};
use crate::spec::TemplateSlot;

/// The fewest positions that repay starting a thread.
const POSITIONS_PER_THREAD: usize = 1 << 16;

/// How windows are filled up to one length.
#[derive(Clone, Copy, Debug, Default)]
pub struct Padding {
    /// Shorter windows are filled up to this length.
    pub length: usize,
    pub side: Side,
    pub id: u32,
    pub type_id: u32,
}

/// A column of the inputs. Word and sequence ids are -1 outside the texts; offsets are two values.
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

impl ModelInputs {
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
        let positions = self.positions(padding)?;
        let mut columns = Vec::new();
        let write = |(): &mut (), field: Field, out: &mut Vec<i64>| {
            reserve_large(out, positions * field.width());
            reserve(out, positions * field.width())?;
            (0..self.windows.len()).try_for_each(|nth| self.write(nth, field, padding, out))
        };
        let threads = fields.len().min(positions / POSITIONS_PER_THREAD);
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
        // Writes `count` positions that belong to no text: special tokens, or padding.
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
}
