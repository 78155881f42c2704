//! One normalizer, compiled: how it rewrites a text, and what it does to a cut.

use unicode_normalization_alignments::char::is_combining_mark;

use super::around_cut::AroundCut;
use super::forms::{Bert, Form, GgufBert, PerChar};
use super::local::{Local, LocalRule};
use super::precompiled::Precompiled;
use super::replace::Replace;
use super::sentencepiece::SentencePiece;
use crate::Result;
use crate::base::memory::check_room;
use crate::spec::NormalizerSpec;
use crate::text::byte_spelling;
use crate::text::edges::Edges;
use crate::text::origins::{Origin, TrackedStr, TrackedString};
use crate::text::regex::table::Marks;
use crate::text::regex::{Matcher, Pattern};

/// Steps grow their output without checking for memory. For a text of more bytes than this, the
/// memory is checked first.
pub(super) const LONG_TEXT: usize = 96 << 10;

pub(super) enum NormalizeStep {
    Local(Local),
    /// A `Local` whose origins need a correction for `exact_starts`.
    Precompiled(Local),
    /// Writes each byte in the byte-level alphabet.
    Spell,
    Strip {
        left: bool,
        right: bool,
    },
    Prepend(String),
    /// The usual `Replace`, of a space by one character.
    SpacesAs(char),
    Replace(Replace),
    SentencePiece(SentencePiece),
}

/// What a step knows of the text besides its characters.
#[derive(Clone, Copy)]
pub(super) struct StepContext {
    pub(super) edges: Edges,
    /// The length of the text before the first step.
    pub(super) source_len: usize,
    /// See [`super::Normalizers::before_first_metaspace`].
    pub(super) exact_starts: bool,
}

/// Buffers that a step needs besides its output.
#[derive(Default)]
pub(super) struct StepScratch {
    /// For a step that works in two passes.
    spare: TrackedString,
    matches: Marks,
}

impl NormalizeStep {
    pub(super) fn new(normalizer: &NormalizerSpec) -> Result<Self> {
        fn local(rule: impl LocalRule + 'static) -> NormalizeStep {
            NormalizeStep::Local(Local::new(Box::new(rule)))
        }
        Ok(match *normalizer {
            NormalizerSpec::Bert { clean_text, handle_chinese_chars, strip_accents, lowercase } => {
                local(Bert {
                    clean_text,
                    pad_ideographs: handle_chinese_chars,
                    strip_accents: strip_accents.unwrap_or(lowercase),
                    lowercase,
                })
            }
            NormalizerSpec::GgufBert { lowercase, strip_accents } => {
                local(GgufBert { lowercase, strip_accents })
            }
            NormalizerSpec::Nfc => local(Form::Nfc),
            NormalizerSpec::Nfd => local(Form::Nfd),
            NormalizerSpec::Nfkc => local(Form::Nfkc),
            NormalizerSpec::Nfkd => local(Form::Nfkd),
            NormalizerSpec::Lowercase => local(PerChar::Lowercase),
            NormalizerSpec::StripAccents => local(PerChar::StripAccents),
            NormalizerSpec::Nmt => local(PerChar::Nmt),
            NormalizerSpec::ByteLevel => Self::Spell,
            NormalizerSpec::Strip { strip_left: left, strip_right: right } => {
                Self::Strip { left, right }
            }
            NormalizerSpec::Prepend { ref prepend } => Self::Prepend(prepend.clone()),
            NormalizerSpec::Replace { ref pattern, ref content } => {
                match (pattern, content.parse()) {
                    (Pattern::Literal(text), Ok(c)) if text == " " => Self::SpacesAs(c),
                    _ => Self::Replace(Replace::new(Matcher::new(pattern)?, content.clone())),
                }
            }
            NormalizerSpec::Precompiled { precompiled_charsmap: ref blob } => {
                Self::Precompiled(Local::new(Box::new(Precompiled::new(blob)?)))
            }
            NormalizerSpec::SentencePiece(ref options) => {
                Self::SentencePiece(SentencePiece::new(options)?)
            }
        })
    }
    /// Fails unless there is memory to apply this step to a long text.
    #[cold]
    pub(super) fn make_room(
        &self,
        view: TrackedStr,
        context: StepContext,
        out: &mut TrackedString,
    ) -> Result<()> {
        /// Bytes of scratch space for each byte of a run of combining marks, which is sorted whole.
        const SORTING: usize = 32;
        let width = if view.origins.is_empty() { 1 } else { 1 + size_of::<Origin>() };
        // Usually there is room for the most that `check_growth` allows, in a buffer that doubles.
        if check_room(view.text.len().saturating_mul(128 * width)).is_ok() {
            return Ok(());
        }
        // Otherwise measure the output, by applying the step to one short slice at a time.
        let mut rest = view.text;
        let mut bytes = 0;
        let mut marks = 0;
        let mut scratch = StepScratch::default();
        let mut made = TrackedString::default();
        while !rest.is_empty() {
            let end = (LONG_TEXT / 8..rest.len()).find(|&at| rest.is_char_boundary(at));
            let (slice, after) = rest.split_at(end.unwrap_or(rest.len()));
            let context = StepContext { source_len: slice.len(), ..context };
            made.clear();
            self.apply(TrackedStr::untracked(slice), context, &mut scratch, &mut made)?;
            bytes += made.text.len().max(slice.len());
            if slice.chars().all(is_combining_mark) {
                marks += slice.len();
            }
            rest = after;
        }
        out.reserve(bytes + bytes / 64, view)?;
        // SentencePiece's step first writes its character map's output to a buffer that may double.
        let spare = if matches!(self, Self::SentencePiece(_)) { 2 * bytes * width } else { 0 };
        check_room(spare + marks * SORTING)
    }

    /// Writes to `out`, which is empty, unless it returns false: then nothing changes.
    #[inline]
    pub(super) fn apply(
        &self,
        view: TrackedStr,
        context: StepContext,
        scratch: &mut StepScratch,
        out: &mut TrackedString,
    ) -> Result<bool> {
        let edges = context.edges;
        match *self {
            Self::Precompiled(ref local) if context.exact_starts => {
                let changed = local.apply(view, out);
                // tokenizers counts text that is deleted at the start as part of the first
                // character.
                if let (Some(&[start, _]), Some(&first)) =
                    (view.origins.first(), out.origins.first())
                {
                    out.origins
                        .iter_mut()
                        .take_while(|origin| **origin == first)
                        .for_each(|origin| origin[0] = start);
                }
                return Ok(changed);
            }
            Self::Local(ref local) | Self::Precompiled(ref local) => {
                return Ok(local.apply(view, out));
            }
            Self::Replace(ref replace) => {
                return replace.apply(view, context, &mut scratch.matches, out);
            }
            Self::SentencePiece(ref step) => {
                return Ok(step.apply(view, edges, &mut scratch.spare, out));
            }
            Self::Spell => out.push_spelled(view),
            Self::SpacesAs(c) => out.push_with_spaces_as(view, c),
            Self::Prepend(_) if !edges.start.starts_segment() => return Ok(false),
            Self::Prepend(ref prefix) => {
                out.push_str(prefix, view.origin_before());
                out.push(view);
            }
            Self::Strip { left, right } => {
                let mut kept = 0..view.text.len();
                if right && !edges.open_end {
                    kept.end = view.text.trim_end().len();
                }
                if left && edges.start.starts_segment() {
                    kept.start = kept.end - view.text[..kept.end].trim_start().len();
                }
                if kept.len() == view.text.len() {
                    return Ok(false);
                }
                out.push(view.slice(kept));
            }
        }
        Ok(true)
    }

    /// Reports what can stand at a cut after this step; `None` if the cut is unsafe.
    pub(super) fn judge_cut(
        &self,
        around: AroundCut,
        report: &mut dyn FnMut(AroundCut),
    ) -> Option<()> {
        let AroundCut { a, b, c } = around;
        let per_char = |map: &dyn Fn(char) -> String| {
            let mut right = map(b);
            right.extend(c.map(map));
            AroundCut::of(&map(a), &right)
        };
        report(match *self {
            Self::Local(ref local) | Self::Precompiled(ref local) => local.judge_cut(around)?,
            Self::Replace(ref replace) => return replace.judge_cut(around, report),
            Self::SentencePiece(ref step) => step.judge_cut(around)?,
            Self::Spell => per_char(&|c| byte_spelling::spell(c.to_string().as_bytes()))?,
            Self::SpacesAs(space) => per_char(&|c| if c == ' ' { space } else { c }.into())?,
            Self::Prepend(_) => around,
            // Stripping must stop before the cut. From the right it may stop at `a`: an added
            // token can start at `c`, and `b` is then stripped with all of its half.
            Self::Strip { left, right } => {
                let c = c.filter(|c| !right || !c.is_whitespace());
                let b_may_go = right && b.is_whitespace();
                if (left || b_may_go) && a.is_whitespace() || b_may_go && c.is_none() {
                    return None;
                }
                AroundCut { a, b, c }
            }
        });
        Some(())
    }
}
