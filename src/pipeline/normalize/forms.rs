//! The rules that come from Unicode's tables: normal forms, case, accents, and BERT's mix of them.

use std::iter::once;
use std::ops::Range;

use unicode_categories::UnicodeCategories;
use unicode_normalization_alignments::char as tables;
use unicode_normalization_alignments::{IsNormalized, UnicodeNormalization, is_nfc_quick};

use super::local::{LocalRule, Reach, Role};
use crate::base::lazy::Lazy;
use crate::base::unicode::{CharSet, is_bert_ideograph};
use crate::text::origins::{Origin, TrackedStr, TrackedString};

/// A character with its origin, if origins are tracked.
type Sourced = (char, Option<Origin>);

fn sourced(view: TrackedStr) -> impl Iterator<Item = Sourced> + Clone {
    (view.text.char_indices()).map(move |(at, c)| (c, view.origin(at..at + 1)))
}

/// Unicode's normal forms.
#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    Nfc,
    Nfd,
    Nfkc,
    Nfkd,
}

impl Form {
    fn normalize(
        self,
        mut source: impl Iterator<Item = Sourced> + Clone,
        mut emit: impl FnMut(Sourced),
    ) {
        let chars = source.clone().map(|(c, _)| c);
        let mut origin = source.clone().next().and_then(|(_, origin)| origin);
        // The library tells how each character changes the length. One that adds to it shares the
        // origin of the one before. Any other stands for the next `1 - growth` source characters.
        let mut emit = |(c, growth): (char, isize)| {
            if growth <= 0 && origin.is_some() {
                let spanned = source.by_ref().take(1 + growth.unsigned_abs());
                let origins = spanned.filter_map(|(_, origin)| origin);
                origin = origins.reduce(|first, last| [first[0], last[1]]).or(origin);
            }
            emit((c, origin));
        };
        match self {
            Self::Nfc => chars.nfc().for_each(&mut emit),
            Self::Nfd => chars.nfd().for_each(&mut emit),
            Self::Nfkc => chars.nfkc().for_each(&mut emit),
            Self::Nfkd => chars.nfkd().for_each(&mut emit),
        }
    }
}

impl LocalRule for Form {
    fn rewrite(&self, view: TrackedStr, range: Range<usize>, out: &mut TrackedString) -> usize {
        self.normalize(sourced(view.slice(range.clone())), |(c, origin)| out.push_char(c, origin));
        range.end
    }

    fn role(&self, c: char) -> Role {
        let mut first = None;
        let note = |part| _ = first.get_or_insert(part);
        match self {
            Self::Nfc | Self::Nfd => tables::decompose_canonical(c, note),
            Self::Nfkc | Self::Nfkd => tables::decompose_compatible(c, note),
        }
        let first = first.unwrap_or(c);
        if self.reach() == Reach::Composes && is_nfc_quick(once(first)) == IsNormalized::Maybe {
            Role::Contextual
        } else if tables::canonical_combining_class(first) == 0 {
            Role::Free
        } else if first == c {
            Role::Mark
        } else {
            Role::Contextual
        }
    }

    fn reach(&self) -> Reach {
        match self {
            Self::Nfc | Self::Nfkc => Reach::Composes,
            Self::Nfd | Self::Nfkd => Reach::Reorders,
        }
    }
}

/// The rules that treat each character on its own.
pub enum PerChar {
    /// With no regard to context: a final sigma is not special.
    Lowercase,
    StripAccents,
    /// SentencePiece's clean-up for translation: drops control characters, and makes odd spaces
    /// plain.
    Nmt,
}

impl LocalRule for PerChar {
    fn rewrite(&self, view: TrackedStr, range: Range<usize>, out: &mut TrackedString) -> usize {
        for (c, origin) in sourced(view.slice(range.clone())) {
            match (self, c as u32) {
                (Self::Lowercase, _) => c.to_lowercase().for_each(|c| out.push_char(c, origin)),
                (Self::StripAccents, _) if tables::is_combining_mark(c) => {}
                (Self::Nmt, 0x01..=0x08 | 0x0B | 0x0E..=0x1F | 0x7F | 0x8F | 0x9F) => {}
                (Self::Nmt, 0x09..=0x0D | 0x1680 | 0x200B..=0x200F | 0x2028 | 0x2029)
                | (Self::Nmt, 0x2581 | 0xFEFF | 0xFFFD) => out.push_char(' ', origin),
                _ => out.push_char(c, origin),
            }
        }
        range.end
    }

    fn role(&self, _: char) -> Role {
        Role::Free
    }

    fn reach(&self) -> Reach {
        Reach::None
    }
}

/// BERT's normalizer.
pub struct Bert {
    pub clean_text: bool,
    pub pad_ideographs: bool,
    pub strip_accents: bool,
    pub lowercase: bool,
}

impl Bert {
    fn removes(&self, c: char) -> bool {
        let is_control = || !matches!(c, '\t' | '\n' | '\r') && c.is_other();
        self.clean_text && (c == char::REPLACEMENT_CHARACTER || is_control())
    }
}

impl LocalRule for Bert {
    fn rewrite(&self, view: TrackedStr, range: Range<usize>, out: &mut TrackedString) -> usize {
        let kept = sourced(view.slice(range.clone())).filter(|&(c, _)| !self.removes(c));
        let spaced = kept.flat_map(|(c, origin)| {
            let c = if self.clean_text && c.is_whitespace() { ' ' } else { c };
            let pad = (self.pad_ideographs && is_bert_ideograph(c)).then_some(' ');
            [pad, Some(c), pad].into_iter().flatten().map(move |c| (c, origin))
        });
        let mut emit = |(c, origin): Sourced| match self.lowercase {
            true => c.to_lowercase().for_each(|c| out.push_char(c, origin)),
            false => out.push_char(c, origin),
        };
        if self.strip_accents {
            Form::Nfd.normalize(spaced, |(c, origin)| {
                if !c.is_mark_nonspacing() {
                    emit((c, origin));
                }
            });
        } else {
            spaced.for_each(emit);
        }
        range.end
    }

    fn role(&self, c: char) -> Role {
        match self.strip_accents {
            // Marks are reordered across what is removed.
            true if self.removes(c) => Role::Mark,
            true => Form::Nfd.role(c),
            false => Role::Free,
        }
    }

    fn reach(&self) -> Reach {
        if self.strip_accents { Reach::Reorders } else { Reach::None }
    }
}

/// llama.cpp's version of BERT's normalizer. It also puts spaces around punctuation.
pub struct GgufBert {
    pub lowercase: bool,
    pub strip_accents: bool,
}

impl LocalRule for GgufBert {
    fn rewrite(&self, view: TrackedStr, range: Range<usize>, out: &mut TrackedString) -> usize {
        static REMOVED: Lazy<CharSet> = Lazy::new(|| CharSet::new(r"[\p{Cc}\p{Cf}\p{Co}\uFFFD]"));
        static MARKS: Lazy<CharSet> = Lazy::new(|| CharSet::new(r"\p{M}"));
        static PUNCTUATION: Lazy<CharSet> = Lazy::new(|| CharSet::new(r"[\p{P}[:punct:]]"));
        for (c, origin) in sourced(view.slice(range.clone())) {
            // Only the first character of a decomposition is kept, even of a Hangul syllable's.
            let c = if self.strip_accents { once(c).nfd().next().map_or(c, |(c, _)| c) } else { c };
            if c.is_whitespace() {
                out.push_char(' ', origin);
            } else if !(REMOVED.contains(c) || self.strip_accents && MARKS.contains(c)) {
                let pad = (PUNCTUATION.contains(c) || is_bert_ideograph(c)).then_some(' ');
                let c = if self.lowercase { c.to_lowercase().next().unwrap_or(c) } else { c };
                [pad, Some(c), pad].into_iter().flatten().for_each(|c| out.push_char(c, origin));
            }
        }
        range.end
    }

    fn role(&self, _: char) -> Role {
        Role::Free
    }

    fn reach(&self) -> Reach {
        Reach::None
    }
}
