//! Normalizers.

mod charsmap;
mod forms;
mod local;
mod sentencepiece;

use std::mem;

use unicode_normalization_alignments::char::is_combining_mark;

use crate::Result;
use crate::base::memory::check_room;
use crate::spec::{AddedToken, NormalizerSpec};
use crate::text::edges::{Edges, Start};
use crate::text::origins::{Origin, TrackedStr, TrackedString, check_growth};
use crate::text::regex::{Matcher, Pattern};
use charsmap::Precompiled;
use forms::{Bert, Form, PerChar};
use local::{Local, Rule};
use sentencepiece::SentencePiece;

pub struct Normalizers {
    steps: Vec<Step>,
    /// Origins must start where they do in tokenizers, even if they then miss their source.
    reference_starts: bool,
}

/// Steps allocate unchecked, so memory is asked for first if a text has more bytes than this.
const SLICE: usize = 96 << 10;

#[derive(Default)]
pub struct NormalizeScratch {
    done: TrackedString,
    next: TrackedString,
    spare: TrackedString,
}

enum Step {
    Local(Local),
    Precompiled(Local),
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

struct Replace {
    matcher: Matcher,
    content: String,
}

#[derive(Clone, Copy)]
struct Call {
    edges: Edges,
    /// The length of the text before the first step.
    source_len: usize,
    reference_starts: bool,
}

/// The characters at a cut, `a | b c`, as far as they are known.
#[derive(Clone, Copy, PartialEq)]
struct Around {
    a: char,
    b: char,
    c: Option<char>,
}

impl Normalizers {
    pub fn new(normalizers: &[NormalizerSpec]) -> Result<Self> {
        fn local(rule: impl Rule + 'static) -> Step {
            Step::Local(Local::new(Box::new(rule)))
        }
        let mut steps = Vec::new();
        for normalizer in normalizers {
            let step = match *normalizer {
                NormalizerSpec::Bert {
                    clean_text,
                    handle_chinese_chars,
                    strip_accents,
                    lowercase,
                } => local(Bert {
                    clean_text,
                    pad_ideographs: handle_chinese_chars,
                    strip_accents: strip_accents.unwrap_or(lowercase),
                    lowercase,
                }),
                NormalizerSpec::Nfc => local(Form::Nfc),
                NormalizerSpec::Nfd => local(Form::Nfd),
                NormalizerSpec::Nfkc => local(Form::Nfkc),
                NormalizerSpec::Nfkd => local(Form::Nfkd),
                NormalizerSpec::Lowercase => local(PerChar::Lowercase),
                NormalizerSpec::StripAccents => local(PerChar::StripAccents),
                NormalizerSpec::Nmt => local(PerChar::Nmt),
                NormalizerSpec::ByteLevel => Step::Spell,
                NormalizerSpec::Strip { strip_left: left, strip_right: right } => {
                    Step::Strip { left, right }
                }
                NormalizerSpec::Prepend { ref prepend } => Step::Prepend(prepend.clone()),
                NormalizerSpec::Replace { ref pattern, ref content } => {
                    match (pattern, content.parse()) {
                        (Pattern::Literal(text), Ok(c)) if text == " " => Step::SpacesAs(c),
                        _ => Step::Replace(Replace {
                            matcher: Matcher::new(pattern)?,
                            content: content.clone(),
                        }),
                    }
                }
                NormalizerSpec::Precompiled { precompiled_charsmap: ref blob } => {
                    Step::Precompiled(Local::new(Box::new(Precompiled::new(blob)?)))
                }
                NormalizerSpec::SentencePiece(ref options) => {
                    Step::SentencePiece(SentencePiece::new(options)?)
                }
            };
            steps.push(step);
        }
        Ok(Self { steps, reference_starts: false })
    }

    /// For a `Metaspace` that prepends only to a piece whose origin is the first character: there
    /// the origins that tokenizers gives to replacements decide ids.
    pub fn before_first_metaspace(self) -> Self {
        Self { reference_starts: true, ..self }
    }

    /// The normalized text: `view` itself where nothing changes.
    #[inline]
    pub fn apply<'a>(
        &self,
        view: TrackedStr<'a>,
        edges: Edges,
        scratch: &'a mut NormalizeScratch,
    ) -> Result<TrackedStr<'a>> {
        let (mut done, mut next) = (&mut scratch.done, &mut scratch.next);
        let mut changed = false;
        let call =
            Call { edges, source_len: view.text.len(), reference_starts: self.reference_starts };
        for step in &self.steps {
            let input = if changed { done.view() } else { view };
            next.clear();
            if input.text.len() > SLICE {
                step.make_room(input, call, next)?;
            }
            if !input.text.is_empty() && step.apply(input, call, &mut scratch.spare, next)? {
                check_growth(view.text.len(), next.text.len())?;
                mem::swap(&mut done, &mut next);
                changed = true;
            }
        }
        Ok(if changed { done.view() } else { view })
    }

    /// The text by which an added token is matched, and to which it decodes.
    pub fn spelling(&self, token: &AddedToken) -> Result<String> {
        if !token.normalized {
            return Ok(token.content.clone());
        }
        let start = if token.inline { Start::NEW_PIECE } else { Start::Segment };
        let edges = Edges { start, open_end: token.inline };
        Ok(self
            .apply(TrackedStr::untracked(&token.content), edges, &mut NormalizeScratch::default())?
            .text
            .into())
    }

    /// Whether the halves of any text with `a | b c` in it normalize apart as they do together.
    /// If so, every pair of characters that can then stand on the two sides of the cut.
    pub fn judge_cut(&self, a: char, b: char, c: char) -> Option<Vec<[char; 2]>> {
        let mut cases = vec![Around { a, b, c: Some(c) }];
        for step in &self.steps {
            for case in mem::take(&mut cases) {
                step.judge_cut(case, &mut |after| {
                    if !cases.contains(&after) {
                        cases.push(after);
                    }
                })?;
            }
        }
        Some(cases.iter().map(|case| [case.a, case.b]).collect())
    }
}

impl Step {
    /// Fails unless there is memory to apply this step to a long text.
    #[cold]
    fn make_room(&self, view: TrackedStr, call: Call, out: &mut TrackedString) -> Result<()> {
        /// Bytes of scratch space for each byte of a run of combining marks, which is sorted whole.
        const SORTING: usize = 32;
        let width = if view.origins.is_empty() { 1 } else { 1 + size_of::<Origin>() };
        // The most that `check_growth` allows, in a buffer that may double.
        if check_room(view.text.len().saturating_mul(128 * width)).is_ok() {
            return Ok(());
        }
        // Slices grow about as the whole does.
        let (mut rest, mut bytes, mut marks) = (view.text, 0, 0);
        let (mut spare, mut made) = (TrackedString::default(), TrackedString::default());
        while !rest.is_empty() {
            let end = (SLICE / 8..rest.len()).find(|&at| rest.is_char_boundary(at));
            let (slice, after) = rest.split_at(end.unwrap_or(rest.len()));
            let call = Call { source_len: slice.len(), ..call };
            made.clear();
            self.apply(TrackedStr::untracked(slice), call, &mut spare, &mut made)?;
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
    fn apply(
        &self,
        view: TrackedStr,
        call: Call,
        spare: &mut TrackedString,
        out: &mut TrackedString,
    ) -> Result<bool> {
        let edges = call.edges;
        match *self {
            Self::Precompiled(ref local) if call.reference_starts => {
                let changed = local.apply(view, out);
                // tokenizers does not notice what is deleted at the start.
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
            Self::Replace(ref replace) => return replace.apply(view, call, out),
            Self::SentencePiece(ref step) => return Ok(step.apply(view, edges, spare, out)),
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
    fn judge_cut(&self, around: Around, report: &mut dyn FnMut(Around)) -> Option<()> {
        let Around { a, b, c } = around;
        let per_char = |map: &dyn Fn(char) -> String| {
            let mut right = map(b);
            right.extend(c.map(map));
            Around::of(&map(a), &right)
        };
        report(match *self {
            Self::Local(ref local) | Self::Precompiled(ref local) => local.judge_cut(around)?,
            Self::Replace(ref replace) => return replace.judge_cut(around, report),
            Self::SentencePiece(ref step) => step.judge_cut(around)?,
            Self::Spell => {
                per_char(&|c| crate::text::byte_spelling::spell(c.to_string().as_bytes()))?
            }
            Self::SpacesAs(space) => per_char(&|c| if c == ' ' { space } else { c }.into())?,
            Self::Prepend(_) => around,
            // Stripping must stop before the cut. From the right it may do so at `a`: an added token
            // can start at `c`, and `b` is then stripped with all of its half.
            Self::Strip { left, right } => {
                let c = c.filter(|c| !right || !c.is_whitespace());
                let b_may_go = right && b.is_whitespace();
                if (left || b_may_go) && a.is_whitespace() || b_may_go && c.is_none() {
                    return None;
                }
                Around { a, b, c }
            }
        });
        Some(())
    }
}

impl Around {
    /// From text that surely ends the left half and text that surely starts the right.
    fn of(left: &str, right: &str) -> Option<Self> {
        let mut right = right.chars();
        Some(Self { a: left.chars().next_back()?, b: right.next()?, c: right.next() })
    }
}

impl Replace {
    fn apply(&self, view: TrackedStr, call: Call, out: &mut TrackedString) -> Result<bool> {
        let (mut copied, mut changed) = (0, false);
        self.matcher.each(view.text, |found| {
            // Of a run of spaces, only the last counts as a source.
            let origin = match found.end.checked_sub(1) {
                _ if view.origins.is_empty() => None,
                None => view.origin_before(),
                Some(last) if call.reference_starts => view.origin(last..found.end),
                Some(last) => {
                    let solid = view.text[found.clone()].trim_start().len();
                    view.origin(last.min(found.end - solid)..found.end)
                }
            };
            out.push(view.slice(copied..found.start));
            out.push_str(&self.content, origin);
            (copied, changed) = (found.end, true);
            check_growth(call.source_len, out.text.len())
        })?;
        if changed {
            out.push(view.slice(copied..view.text.len()));
        }
        Ok(changed)
    }

    fn judge_cut(&self, Around { a, b, c }: Around, report: &mut dyn FnMut(Around)) -> Option<()> {
        self.matcher.is_safe_cut(a, b).then_some(())?;
        let written = |c: char, matched| {
            if matched { self.content.clone() } else { c.into() }
        };
        let c = c.filter(|&c| self.matcher.covers(c) == [false]);
        for &left in self.matcher.covers(a) {
            for &right in self.matcher.covers(b) {
                let mut after = Around::of(&written(a, left), &written(b, right))?;
                after.c = after.c.or(c);
                report(after);
            }
        }
        Some(())
    }
}
