//! Encoding no more of a text than its windows can use.

use super::{InputsJob, ModelInputs, Side, TokenPlace, UNITS_PER_TOKEN};
use crate::Result;
use crate::base::memory;
use crate::engine::{CarryOver, Encoder, Options, Order, Part};
use crate::text::Text;

impl InputsJob<'_> {
    /// The caller's options without the template, which is applied when columns are written.
    pub(super) fn bare(&self, max_length: Option<usize>) -> Options {
        Options { add_special_tokens: false, max_length, ..self.request.options.clone() }
    }

    /// Appends the first `most` tokens of a text or, to truncate on the left, at least its last.
    pub(super) fn encode(
        &self,
        encoder: &mut Encoder,
        items: &[Text],
        out: &mut ModelInputs,
    ) -> Result<()> {
        let start = out.ids.len();
        let from_end = self.request.truncation_side == Side::Left;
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
                let places = (0..tokens.ids.len()).map(|i| TokenPlace {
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
        let start = ids.len();
        let whole = Part::whole(text);
        // How far from the end to look for a cut. It grows while that gives too few tokens.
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
