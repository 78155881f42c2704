//! The `Replace` normalizer: writes a fixed text for each match of a pattern.

use super::around_cut::AroundCut;
use super::step::StepContext;
use crate::Result;
use crate::text::origins::{TrackedStr, TrackedString, check_growth};
use crate::text::regex::Matcher;

pub(super) struct Replace {
    pub(super) matcher: Matcher,
    pub(super) content: String,
}

impl Replace {
    pub(super) fn apply(
        &self,
        view: TrackedStr,
        context: StepContext,
        out: &mut TrackedString,
    ) -> Result<bool> {
        let mut copied = 0;
        let mut changed = false;
        self.matcher.each(view.text, |found| {
            // The replacement comes from the match without its leading white space, or from its
            // last character if it is all white space. In tokenizers it is always the last.
            let origin = match found.end.checked_sub(1) {
                _ if view.origins.is_empty() => None,
                None => view.origin_before(),
                Some(last) if context.exact_starts => view.origin(last..found.end),
                Some(last) => {
                    let trimmed_len = view.text[found.clone()].trim_start().len();
                    view.origin(last.min(found.end - trimmed_len)..found.end)
                }
            };
            out.push(view.slice(copied..found.start));
            out.push_str(&self.content, origin);
            copied = found.end;
            changed = true;
            check_growth(context.source_len, out.text.len())
        })?;
        if changed {
            out.push(view.slice(copied..view.text.len()));
        }
        Ok(changed)
    }

    pub(super) fn judge_cut(
        &self,
        AroundCut { a, b, c }: AroundCut,
        report: &mut dyn FnMut(AroundCut),
    ) -> Option<()> {
        self.matcher.is_safe_cut(a, b).then_some(())?;
        let written = |c: char, matched| {
            if matched { self.content.clone() } else { c.into() }
        };
        let c = c.filter(|&c| self.matcher.covers(c) == [false]);
        for &left in self.matcher.covers(a) {
            for &right in self.matcher.covers(b) {
                let mut after = AroundCut::of(&written(a, left), &written(b, right))?;
                after.c = after.c.or(c);
                report(after);
            }
        }
        Some(())
    }
}
