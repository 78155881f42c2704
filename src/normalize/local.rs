//! One driver for every normalizer whose work on a character depends at most on its neighbours.
//!
//! A [`Rule`] is exact and slow. The driver asks it once about each character, and from then on
//! calls it only for the clusters in which characters affect each other.

use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::Around;
use crate::aligned::{Aligned, View};
use crate::unicode::CharMemo;

pub trait Rule: Send + Sync {
    /// Appends the normal form of `view[range]`, whose ends are boundaries. It may go on to a later
    /// boundary, and returns where it stopped.
    fn rewrite(&self, view: View, range: Range<usize>, out: &mut Aligned) -> usize;

    fn role(&self, c: char) -> Role;

    /// Whether there is a boundary between these neighbours in any text.
    fn apart(&self, _a: char, b: char) -> bool {
        self.role(b) == Role::Free
    }

    /// Whether `rewrite` can write one of these ASCII characters in spite of mapping it.
    fn may_write(&self, _ascii: &dyn Fn(u8) -> bool) -> bool {
        false
    }

    /// Whether `c` comes out as it does alone wherever a boundary follows it.
    fn settled(&self, c: char) -> bool {
        self.role(c) == Role::Free
    }

    fn reach(&self) -> Reach;
}

/// How a character behaves among others.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// As it does alone, unless a neighbour that is not free interferes.
    Free = 1,
    /// As it does alone, if it follows a free character that the rule leaves unchanged.
    Mark = 2,
    /// As it does alone, if it follows a character of three bytes or more.
    AfterWide = 4,
    Tangled = 8,
}

/// What the text after a character can do to it.
#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    None,
    /// Reorder its marks, but not change how it starts.
    Reorders,
    Composes,
}

/// A class is a `Role`, with this bit if the character changes.
const CHANGES: u8 = 16;
const PLAIN: u8 = Role::Free as u8;
const BLOCK: usize = 64;

pub struct Local {
    rule: Box<dyn Rule>,
    classes: CharMemo,
    /// What each character below U+10000 that changes becomes: 0 if unknown, else up to three
    /// characters of 21 bits, the first lowest, and a 1 above them.
    outputs: Box<[AtomicU64]>,
    ascii: OnceLock<Ascii>,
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

fn is_flattened(byte: u8) -> bool {
    byte == b'\t' || byte == b'\n'
}

impl Ascii {
    #[inline(always)]
    fn map(self, byte: u8) -> u8 {
        let lowered = byte | ((self.lowercase & byte.is_ascii_uppercase()) as u8) << 5;
        if self.flatten & is_flattened(byte) {
            b' '
        } else {
            lowered
        }
    }

    /// A bit for each byte that starts a character which must be looked up.
    #[inline(always)]
    fn suspects(self, block: &[u8; BLOCK]) -> u64 {
        let flags = block.map(|byte| {
            let control = (byte < b' ') & !is_flattened(byte) | (byte == 0x7F);
            ((byte >= 0xC0) | control | !self.plain & byte.is_ascii()) as u8
        });
        let words: [u64; 8] = bytemuck::cast(flags);
        if words.iter().fold(0, |any, word| any | word) == 0 {
            return 0;
        }
        let gather = |word: u64| u64::from_le(word).wrapping_mul(0x0102_0408_1020_4080) >> 56;
        words
            .iter()
            .rfold(0, |mask, &word| mask << 8 | gather(word))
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
    pub fn new(rule: Box<dyn Rule>) -> Self {
        Self {
            rule,
            classes: CharMemo::default(),
            outputs: bytemuck::zeroed_slice_box(0x1_0000),
            ascii: OnceLock::new(),
        }
    }

    pub fn rule(&self) -> &dyn Rule {
        &*self.rule
    }

    /// Writes to `out`, which is empty, unless it returns false: then nothing changes.
    pub fn apply(&self, view: View, out: &mut Aligned) -> bool {
        let ascii = self.ascii();
        let bytes = view.text.as_bytes();
        let mut progress = Progress::default();
        for base in (0..bytes.len()).step_by(BLOCK) {
            let rest = &bytes[base..];
            let mut suspects = match (rest.first_chunk(), bytes.last_chunk()) {
                (Some(block), _) => ascii.suspects(block),
                (None, Some(block)) => ascii.suspects(block) >> (BLOCK - rest.len()),
                (None, None) => {
                    let mut block = [0x80; BLOCK];
                    block[..rest.len()].copy_from_slice(rest);
                    ascii.suspects(&block)
                }
            };
            while suspects != 0 {
                let at = base + suspects.trailing_zeros() as usize;
                suspects &= suspects - 1;
                let c = view.text[at..].chars().next().unwrap_or_default();
                let class = self.class(c);
                if class != PLAIN && at >= progress.written {
                    self.edit(view, at, c, class, &mut progress, out);
                }
            }
        }
        let maps_ascii = ascii.lowercase || ascii.flatten;
        if progress.written == 0 && !maps_ascii {
            return false;
        }
        out.push(view.slice(progress.written..bytes.len()));
        if maps_ascii {
            #[allow(unsafe_code)]
            // SAFETY: `map` changes only ASCII bytes, and only to ASCII, so the text stays UTF-8.
            let written = unsafe { out.text.as_bytes_mut() };
            written.iter_mut().for_each(|byte| *byte = ascii.map(*byte));
        }
        true
    }

    #[inline(always)]
    fn edit(
        &self,
        view: View,
        at: usize,
        c: char,
        class: u8,
        progress: &mut Progress,
        out: &mut Aligned,
    ) {
        let before = || view.text[..at].chars().next_back();
        let as_alone = class & Role::Free as u8 != 0
            || class & Role::AfterWide as u8 != 0 && before().is_some_and(|a| a.len_utf8() >= 3)
            || class & Role::Mark as u8 != 0 && before().is_some_and(|a| self.class(a) == PLAIN);
        if !as_alone {
            return self.rewrite_cluster(view, at, progress, out);
        }
        if class & CHANGES != 0 {
            out.push(view.slice(progress.written..at));
            progress.written = at + c.len_utf8();
            let origin = view.origin(at..at + 1);
            self.output(c).for_each(|c| out.push_char(c, origin));
        }
    }

    /// Has the rule rewrite the characters around `at`, from one boundary to the next.
    #[inline(never)]
    fn rewrite_cluster(&self, view: View, at: usize, progress: &mut Progress, out: &mut Aligned) {
        let text = view.text;
        let is_boundary =
            |at: usize| match (text[..at].chars().next_back(), text[at..].chars().next()) {
                (Some(a), Some(b)) => self.rule.apart(a, b),
                _ => true,
            };
        let found = |&at: &usize| text.is_char_boundary(at) && is_boundary(at);
        let start = (progress.boundary + 1..=at)
            .rfind(found)
            .unwrap_or(progress.boundary);
        let end = (at + 1..text.len()).find(found).unwrap_or(text.len());
        if start < progress.written {
            let written_len = |c: char| match self.class(c) & CHANGES {
                0 => c.len_utf8(),
                _ => self.output(c).map(char::len_utf8).sum(),
            };
            let undone: usize = text[start..progress.written].chars().map(written_len).sum();
            out.truncate(out.text.len() - undone);
        } else {
            out.push(view.slice(progress.written..start));
        }
        progress.written = self.rule.rewrite(view, start..end, out);
        progress.boundary = progress.written;
    }

    pub fn seam(&self, Around { a, b, c }: Around) -> Option<Around> {
        let (rule, reach) = (&self.rule, self.rule.reach());
        let b_settled = reach == Reach::None || rule.settled(b) && rule.apart(b, c?);
        (rule.settled(a) && rule.apart(a, b) && b_settled).then_some(())?;
        let mut around = Around::of(&self.alone(a), &self.alone(b))?;
        if reach != Reach::Composes {
            around.c = around.c.or_else(|| self.alone(c?).chars().next());
        }
        Some(around)
    }

    pub fn alone(&self, c: char) -> String {
        let (mut buffer, mut out) = ([0; 4], Aligned::default());
        let text = c.encode_utf8(&mut buffer);
        self.rule
            .rewrite(View::untracked(text), 0..text.len(), &mut out);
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
                lowercase: holds(&|byte| byte.is_ascii_uppercase(), &|c| {
                    c.to_ascii_lowercase()
                }),
                flatten: holds(&is_flattened, &|_| ' '),
                plain: false,
            };
            let mut common = (' '..='~').chain(['\t', '\n']);
            ascii.plain = common.all(|c| self.classify(c, ascii) == PLAIN);
            ascii
        })
    }

    #[inline(always)]
    fn class(&self, c: char) -> u8 {
        self.classes
            .get(c as u32, |c| self.classify(c, self.ascii()))
    }

    fn classify(&self, c: char, ascii: Ascii) -> u8 {
        let (role, output) = (self.rule.role(c), self.alone(c));
        let copied = if c.is_ascii() {
            ascii.map(c as u8) as char
        } else {
            c
        };
        if output.chars().eq([copied]) {
            role as u8
        } else if (c as usize) < self.outputs.len() && output.chars().count() <= 3 {
            role as u8 | CHANGES
        } else {
            Role::Tangled as u8
        }
    }

    /// What a character whose class has `CHANGES` becomes.
    #[inline(always)]
    fn output(&self, c: char) -> impl Iterator<Item = char> {
        let mut packed = match self.outputs[c as usize].load(Relaxed) {
            0 => self.pack_output(c),
            packed => packed,
        };
        std::iter::from_fn(move || {
            let code = (packed > 1).then_some(packed as u32 & 0x1F_FFFF)?;
            packed >>= 21;
            char::from_u32(code)
        })
    }

    #[cold]
    fn pack_output(&self, c: char) -> u64 {
        let packed = self
            .alone(c)
            .chars()
            .rfold(1, |packed, c| packed << 21 | c as u64);
        self.outputs[c as usize].store(packed, Relaxed);
        packed
    }
}
