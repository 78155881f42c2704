//! Truncation: how many tokens of each text a window takes, and which windows a row has.

use std::ops::Range;

use super::{
    InputWindow, InputsJob, ModelInputs, Side, Truncation, check_positions, text_index, units,
};
use crate::base::memory::reserve;
use crate::engine::Encoder;
use crate::{Error, Result};

impl InputsJob<'_> {
    /// Appends the windows of a row, whose texts have these ranges of `out.ids`.
    pub(super) fn add_windows(
        &self,
        encoder: &mut Encoder,
        row: usize,
        texts: [Range<usize>; 2],
        out: &mut ModelInputs,
    ) -> Result<()> {
        let shares = self.shares(encoder, row, [texts[0].len(), texts[1].len()])?;
        // How far each text moves on from one window to the next, and how many windows it needs.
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
            let Range { start, end } = texts[i];
            let skipped = nth * steps[i];
            let len = shares[i].min(end - start - skipped);
            match self.request.truncation_side {
                Side::Right => start + skipped..start + skipped + len,
                Side::Left => end - skipped - len..end - skipped,
            }
        };
        // The order is that of the tokenizers library. The leader is the text that the template
        // puts first. Both first windows come first; then each later window of the leader with each
        // window of the other; last, the leader's first window with the other's later ones.
        let leader = self.template.iter().find_map(text_index).unwrap_or(0);
        let outer = counts[leader];
        let inner = counts[1 - leader];
        let later = (1..outer).flat_map(|a| (0..inner).map(move |b| [a, b]));
        let order = [[0, 0]].into_iter().chain(later);
        for nth in order.chain((1..inner).map(|b| [0, b])) {
            let texts = [range(0, nth[leader]), range(1, nth[1 - leader])];
            out.windows.push(InputWindow { row, texts });
        }
        Ok(())
    }

    /// Refuses too many windows before memory is spent on them. A pair of long texts has the
    /// product of their counts.
    pub(super) fn check_windows(&self, count: usize) -> Result<()> {
        // A window is taken to be `max_length` long, but a huge `max_length` is seldom filled.
        const USUAL_LENGTH: usize = 1 << 10;
        let length = self.request.stride.and(self.request.options.max_length);
        check_positions(count.saturating_mul(length.unwrap_or(0).min(USUAL_LENGTH)))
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
            // The longer text gets the odd token, but neither has been encoded to its end.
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
        let items = self.items(row);
        let mut counts = [0, 0];
        let small = usize::from(units(items[1]) < units(items[0]));
        for i in [small, 1 - small] {
            let options = self.bare((i != small).then_some(counts[small] + 1));
            for &item in items[i] {
                counts[i] += encoder.count(item, &options)?;
            }
        }
        Ok(usize::from(counts[1] >= counts[0]))
    }
}
