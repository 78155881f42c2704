//! The `Replace` normalizer: writes a fixed text for each match of a pattern.

use std::ops::Range;

use super::around_cut::AroundCut;
use super::step::StepContext;
use crate::Result;
use crate::base::lazy::Once;
use crate::base::simd::{Backend, Kernel, Vector};
use crate::text::origins::{TrackedStr, TrackedString, check_growth};
use crate::text::regex::Matcher;
use crate::text::regex::table::{Marks, Obstacle, SplitBy, SplitTable};

pub(super) struct Replace {
    matcher: Matcher,
    content: String,
    /// Makes a piece of each match. There is none where a search for a literal start is quicker.
    table: Once<Result<Option<Box<SplitTable>>, Obstacle>>,
}

impl Replace {
    pub(super) fn new(matcher: Matcher, content: String) -> Self {
        Self { matcher, content, table: Once::new() }
    }

    #[inline]
    pub(super) fn table(&self) -> Result<Option<&SplitTable>, Obstacle> {
        let build = || match self.matcher.tree()? {
            tree if tree.may_be_empty() => Err("a pattern that can match the empty string"),
            tree if tree.starts_with_literal() && !self.matcher.backtracks() => Ok(None),
            tree => Ok(Some(Box::new(SplitTable::new(&[SplitBy::matches_of(tree)], false)?))),
        };
        self.table.get_or_init(build).as_ref().map(Option::as_deref).map_err(|obstacle| *obstacle)
    }

    pub(super) fn apply(
        &self,
        view: TrackedStr,
        context: StepContext,
        matches: &mut Marks,
        out: &mut TrackedString,
    ) -> Result<bool> {
        let mut copied = 0;
        let mut changed = false;
        let replace = |found: Range<usize>| {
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
        };
        if let Ok(Some(table)) = self.table() {
            table.mark(view.text, &[], matches)?;
            if let &[content] = self.content.as_bytes() {
                Backend::chosen().run(UnmarkUnchanged { text: view.text, content, matches });
            }
            matches.pieces().try_for_each(replace)?;
        } else {
            self.matcher.each(view.text, replace)?;
        }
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
        let table = self.table().ok().flatten();
        let is_parted = |table: &SplitTable| table.outcomes(a, b).is_some_and(|can| !can.joined);
        (self.matcher.is_safe_cut(a, b) || table.is_some_and(is_parted)).then_some(())?;
        let covers = |c: char| match (self.matcher.covers(c), table) {
            ([_, _], Some(table)) => table.keeps(c),
            (answers, _) => answers,
        };
        let written = |c: char, matched| {
            if matched { self.content.clone() } else { c.into() }
        };
        let c = c.filter(|&c| covers(c) == [false]);
        for &left in covers(a) {
            for &right in covers(b) {
                let mut after = AroundCut::of(&written(a, left), &written(b, right))?;
                after.c = after.c.or(c);
                report(after);
            }
        }
        Some(())
    }
}

/// Takes away the matches that are just the byte `content`. Where `\s+` becomes a space, nearly all
/// are.
struct UnmarkUnchanged<'a> {
    text: &'a str,
    content: u8,
    matches: &'a mut Marks,
}

impl Kernel for UnmarkUnchanged<'_> {
    type Output = ();

    #[inline(always)]
    fn run<B: Vector>(self) {
        let Marks { starts, ends, .. } = self.matches;
        let words = starts.words_mut().iter_mut().zip(ends.words_mut());
        // One that ends in the next block stays, and is replaced by itself.
        for ((starts, ends), block) in words.zip(self.text.as_bytes().as_chunks().0) {
            let unchanged = *starts & *ends >> 1 & B::load(block).equal(self.content);
            *starts &= !unchanged;
            *ends &= !(unchanged << 1);
        }
    }
}
