//! One fast driver for every normalizer whose work on a character depends only on those near it.
//!
//! A [`LocalRule`] is exact and slow. The driver, [`Local`], asks it once about each character and
//! remembers the answer. It then scans a text 64 bytes at a time, copies what does not change, and
//! looks up what changes on its own. It calls the rule only for a *cluster* of characters that
//! affect each other, such as `e` and a combining accent under NFC. A *boundary* is a place between
//! clusters.

use std::ops::Range;

use super::around_cut::AroundCut;
use crate::base::lazy::Once;
use crate::base::simd::{Backend, Kernel, Vector, ones};
use crate::base::unicode::CharMemo;
use crate::text::origins::{TrackedStr, TrackedString};

/// A normalizer in its exact form, with what the driver must know to take shortcuts.
pub trait LocalRule: Send + Sync {
    /// Appends the normal form of `view[range]`, whose ends are boundaries. It may go on to a later
    /// boundary, and returns where it stopped.
    fn rewrite(&self, view: TrackedStr, range: Range<usize>, out: &mut TrackedString) -> usize;

    /// How `c` behaves among other characters.
    fn role(&self, c: char) -> Role;

    /// Whether there is a boundary between these neighbours in any text.
    fn is_safe_cut(&self, _a: char, b: char) -> bool {
        self.role(b) == Role::Free
    }

    /// Whether the rule's replacements contain any of these ASCII characters. The driver then
    /// cannot map them in a pass over its whole output.
    fn may_write(&self, _ascii: &dyn Fn(u8) -> bool) -> bool {
        false
    }

    /// Whether `c` comes out as it does alone wherever a boundary follows it.
    fn is_stable(&self, c: char) -> bool {
        self.role(c) == Role::Free
    }

    /// What later text can do to a character.
    fn reach(&self) -> Reach;
}

/// When a character comes out as it would alone. The numbers are bits of a class.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// Always, unless a neighbour that is not free interferes.
    Free = 1,
    /// If it follows a free character that the rule leaves unchanged.
    Mark = 2,
    /// If it follows a character of three bytes or more.
    AfterWide = 4,
    /// Only the rule can tell.
    Contextual = 8,
}

/// What the text after a character can do to it.
#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    None,
    /// Reorder its marks, but not change how it starts.
    Reorders,
    /// Combine with it into something else.
    Composes,
}

/// A character's class is its [`Role`], with this bit if the character changes when alone.
const CHANGES: u8 = 16;
/// The class of a character that can simply be copied.
const PLAIN: u8 = Role::Free as u8;
pub const BLOCK: usize = 64;

/// The number of characters in a page of [`Local::outputs`].
const PAGE: usize = 256;

/// An array whose entries are each computed on first use.
type LazyArray<T> = Box<[Once<T>]>;

fn lazy_array<T>(count: usize) -> LazyArray<T> {
    (0..count).map(|_| Once::new()).collect()
}

/// A rule, and what has been learned from it so far.
pub struct Local {
    rule: Box<dyn LocalRule>,
    classes: CharMemo,
    /// What characters that change become, in pages that are made on first use.
    outputs: Once<LazyArray<LazyArray<Box<str>>>>,
    ascii: Once<Ascii>,
}

/// What happens to ASCII. The two usual maps are applied to the whole output in one pass.
#[derive(Clone, Copy)]
struct Ascii {
    lowercase: bool,
    /// Tabs and line feeds become spaces.
    flatten: bool,
    /// Those maps are all that happens to tabs, line feeds and printable characters.
    plain: bool,
}

/// Whether `byte` is a tab or a line feed.
#[inline(always)]
fn is_flattened(byte: u8) -> bool {
    byte.wrapping_sub(b'\t') < 2
}

impl Ascii {
    #[inline(always)]
    fn map(self, byte: u8) -> u8 {
        // Arithmetic rather than branches, so that a loop over this is vectorised.
        let upper = (byte.wrapping_sub(b'A') < 26) & self.lowercase;
        let flat = is_flattened(byte) & self.flatten;
        (byte | (upper as u8) << 5).max((flat as u8) * b' ')
    }
}

/// The first block of `bytes`, padded with bytes that start no character.
#[inline(always)]
pub fn load<B: Vector>(bytes: &[u8]) -> B {
    if let Some(block) = bytes.first_chunk() {
        return B::load(block);
    }
    let mut padded = [0x80; BLOCK];
    padded[..bytes.len()].copy_from_slice(bytes);
    B::load(&padded)
}

struct ApplyKernel<'a> {
    local: &'a Local,
    view: TrackedStr<'a>,
    out: &'a mut TrackedString,
}

impl Kernel for ApplyKernel<'_> {
    type Output = bool;

    #[inline(always)]
    fn run<B: Vector>(self) -> bool {
        let Self { local, view, out } = self;
        let ascii = local.ascii();
        let bytes = view.text.as_bytes();
        let mut progress = Progress::default();
        let mut maps_ascii = false;
        for base in (0..bytes.len()).step_by(BLOCK) {
            let block: B = load(&bytes[base..]);
            maps_ascii |= ascii.lowercase & (block.within(b'A', b'Z') != 0)
                | ascii.flatten & (block.within(b'\t', b'\n') != 0);
            for at in ones(local.suspects(block, &bytes[base..], ascii)) {
                if base + at >= progress.written {
                    local.edit(view, base + at, &mut progress, out);
                }
            }
        }
        if progress.written == 0 && !maps_ascii {
            return false;
        }
        out.push(view.slice(progress.written..bytes.len()));
        if maps_ascii {
            #[allow(unsafe_code)]
            // SAFETY: only ASCII is added, changed (to ASCII) and removed, so the text stays UTF-8.
            let written = unsafe { out.text.as_mut_vec() };
            // Padding spares the last bytes a scalar loop.
            let len = written.len();
            written.extend_from_slice(&[0; BLOCK]);
            for block in written.as_chunks_mut::<BLOCK>().0 {
                for byte in block {
                    *byte = ascii.map(*byte);
                }
            }
            written.truncate(len);
        }
        true
    }
}

/// How far the driver has come in the text.
#[derive(Default)]
struct Progress {
    /// The output stands for the text up to here.
    written: usize,
    /// The last boundary at which the rule stopped.
    boundary: usize,
}

impl Local {
    pub fn new(rule: Box<dyn LocalRule>) -> Self {
        Self { rule, classes: CharMemo::default(), outputs: Once::new(), ascii: Once::new() }
    }

    pub fn rule(&self) -> &dyn LocalRule {
        &*self.rule
    }

    /// Writes to `out`, which is empty, unless it returns false: then nothing changes.
    pub fn apply(&self, view: TrackedStr, out: &mut TrackedString) -> bool {
        Backend::chosen().run(ApplyKernel { local: self, view, out })
    }

    /// A bit for the first byte of each character in `block` that may need an edit. `block` is the
    /// start of `bytes`.
    #[inline(always)]
    fn suspects<B: Vector>(&self, block: B, bytes: &[u8], ascii: Ascii) -> u64 {
        let unusual = match ascii.plain {
            true => block.within(0, 0x1F) & !block.within(b'\t', b'\n') | block.equal(0x7F),
            false => block.within(0, 0x7F),
        };
        if block.within(0xC0, 0xFF) == 0 {
            return unusual;
        }
        // One loop for each length, so that nothing in them is hard to predict.
        let mut classes = [PLAIN; BLOCK];
        let wide = block.within(0xE0, 0xEF);
        let bits = |at: usize, mask: u8| (bytes[at] & mask) as u32;
        for at in ones(block.within(0xC0, 0xDF)) {
            classes[at % BLOCK] = self.class(bits(at + 1, 0x3F) | bits(at, 0x1F) << 6);
        }
        for at in ones(wide) {
            let code = bits(at + 2, 0x3F) | bits(at + 1, 0x3F) << 6 | bits(at, 0x0F) << 12;
            classes[at % BLOCK] = self.class(code);
        }
        let classes = B::load(&classes);
        let plain = classes.equal(PLAIN);
        // The usual marks after a character of three bytes, as in Hindi, need no edit either.
        let harmless_marks = classes.equal(Role::AfterWide as u8) & wide << 3
            | classes.equal(Role::Mark as u8) & (wide & plain) << 3;
        unusual | block.within(0xF0, 0xFF) | !(plain | harmless_marks)
    }

    /// Rewrites the character at `at`, if it needs that.
    #[inline(always)]
    fn edit(&self, view: TrackedStr, at: usize, progress: &mut Progress, out: &mut TrackedString) {
        let c = view.text[at..].chars().next().unwrap_or_default();
        let class = self.class(c.into());
        let before = || view.text[..at].chars().next_back();
        let as_alone = class & Role::Free as u8 != 0
            || class & Role::AfterWide as u8 != 0 && before().is_some_and(|a| a.len_utf8() >= 3)
            || class & Role::Mark as u8 != 0
                && before().is_some_and(|a| self.class(a.into()) == PLAIN);
        if !as_alone {
            return self.rewrite_cluster(view, at, progress, out);
        }
        if class & CHANGES != 0 {
            out.push(view.slice(progress.written..at));
            out.push_str(self.output(c), view.origin(at..at + 1));
            progress.written = at + c.len_utf8();
        }
    }

    /// Has the rule rewrite the characters around `at`, from one boundary to the next.
    #[inline(never)]
    fn rewrite_cluster(
        &self,
        view: TrackedStr,
        at: usize,
        progress: &mut Progress,
        out: &mut TrackedString,
    ) {
        let text = view.text;
        let is_boundary =
            |at: usize| match (text[..at].chars().next_back(), text[at..].chars().next()) {
                (Some(a), Some(b)) => self.rule.is_safe_cut(a, b),
                _ => true,
            };
        let found = |&at: &usize| text.is_char_boundary(at) && is_boundary(at);
        let start = (progress.boundary + 1..=at).rfind(found).unwrap_or(progress.boundary);
        let end = (at + 1..text.len()).find(found).unwrap_or(text.len());
        // The cluster's first characters were written as if they stood alone. Take them back.
        if start < progress.written {
            let written_len = |c: char| match self.class(c.into()) & CHANGES {
                0 => c.len_utf8(),
                _ => self.output(c).len(),
            };
            let undone: usize = text[start..progress.written].chars().map(written_len).sum();
            out.truncate(out.text.len() - undone);
        } else {
            out.push(view.slice(progress.written..start));
        }
        progress.written = self.rule.rewrite(view, start..end, out);
        progress.boundary = progress.written;
    }

    /// The characters at the cut after this step, or `None` if the cut is unsafe.
    pub fn judge_cut(&self, AroundCut { a, b, c }: AroundCut) -> Option<AroundCut> {
        let rule = &self.rule;
        let reach = self.rule.reach();
        let b_is_stable = reach == Reach::None || rule.is_stable(b) && rule.is_safe_cut(b, c?);
        (rule.is_stable(a) && rule.is_safe_cut(a, b) && b_is_stable).then_some(())?;
        let mut around = AroundCut::of(&self.alone(a), &self.alone(b))?;
        if reach != Reach::Composes {
            around.c = around.c.or_else(|| self.alone(c?).chars().next());
        }
        Some(around)
    }

    /// What `c` becomes as a text of its own.
    pub fn alone(&self, c: char) -> String {
        let mut buffer = [0; 4];
        let mut out = TrackedString::default();
        let text = c.encode_utf8(&mut buffer);
        self.rule.rewrite(TrackedStr::untracked(text), 0..text.len(), &mut out);
        out.text
    }

    #[inline(always)]
    fn ascii(&self) -> Ascii {
        *self.ascii.get_or_init(|| {
            let holds = |chosen: &dyn Fn(u8) -> bool, to: &dyn Fn(char) -> char| {
                let mut chars = (0..128).filter(|&byte| chosen(byte)).map(char::from);
                chars.all(|c| self.alone(c).chars().eq([to(c)])) && !self.rule.may_write(chosen)
            };
            let mut ascii = Ascii {
                lowercase: holds(&|byte| byte.is_ascii_uppercase(), &|c| c.to_ascii_lowercase()),
                flatten: holds(&is_flattened, &|_| ' '),
                plain: false,
            };
            let mut common = (' '..='~').chain(['\t', '\n']);
            ascii.plain = common.all(|c| self.classify(c, ascii) == PLAIN);
            ascii
        })
    }

    #[inline(always)]
    fn class(&self, code: u32) -> u8 {
        self.classes.get(code, |c| self.classify(c, self.ascii()))
    }

    fn classify(&self, c: char, ascii: Ascii) -> u8 {
        let role = self.rule.role(c);
        let output = self.alone(c);
        let copied = if c.is_ascii() { ascii.map(c as u8) as char } else { c };
        role as u8 | if output.chars().eq([copied]) { 0 } else { CHANGES }
    }

    /// As `alone`, but remembered.
    #[inline(always)]
    fn output(&self, c: char) -> &str {
        let pages = self.outputs.get_or_init(|| lazy_array(char::MAX as usize / PAGE + 1));
        let page = pages[c as usize / PAGE].get_or_init(|| lazy_array(PAGE));
        page[c as usize % PAGE].get_or_init(|| self.alone(c).into())
    }
}
