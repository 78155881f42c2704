//! The decoders of `tokenizer.json`, as stages that take one token at a time.
//!
//! Tokens are bytes. They are valid UTF-8 until a stage turns spelled bytes into real ones.

use memchr::memmem;

use crate::pipeline::normalize::{NormalizeScratch, Normalizers};
use crate::spec::{DecoderSpec, Prepend};
use crate::text::byte_spelling;
use crate::text::edges::Edges;
use crate::text::origins::{TrackedStr, check_growth};
use crate::text::regex::{Matcher, Pattern};
use crate::{Error, Result};

pub const REPLACEMENT: &[u8] = "\u{FFFD}".as_bytes();

pub enum Stage {
    /// Puts a space before each token but the first, or drops the prefix that it has instead.
    Join(Option<String>),
    /// Makes a suffix a space, except in the last token.
    Suffix(Matcher),
    Replace(Matcher, String),
    /// Takes out the space before punctuation and English clitics.
    Cleanup,
    /// Drops up to `most` of `content` from the start.
    StripStart {
        content: String,
        most: usize,
        scope: Scope,
    },
    StripEnd(String, usize),
    ByteFallback,
    Unspell,
    DropRepeats,
    DropEmpty,
    /// Makes all tokens one, and so passes nothing on before the end.
    Gather,
    Denormalize(Normalizers),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    EachToken,
    FirstToken,
    /// All tokens, as if joined.
    Text,
}

/// What a stage remembers of the tokens so far.
#[derive(Clone, Default)]
pub struct Memory {
    /// The start of the text, where some stages act differently, is behind it.
    pub started: bool,
    pub held: Vec<u8>,
    stripped: usize,
    scratch: Vec<u8>,
}

/// Where the last stage writes.
pub struct Output<'a> {
    pub bytes: &'a mut Vec<u8>,
    /// Write U+FFFD for bytes that are not UTF-8, where the format has a rule of its own for that.
    pub repair: bool,
    /// The length of all tokens so far, before any stage. It bounds what the stages may make of them.
    pub source_len: usize,
}

/// `joined`: the tokens count as one already, though they still arrive apart.
pub fn lower(decoders: &[DecoderSpec], mut joined: bool) -> Result<Vec<Stage>> {
    let mut stages = Vec::new();
    let literal = |text: &str| Matcher::new(&Pattern::Literal(text.to_owned()));
    // Joined bytes may be cut inside a character, so no stage can take them as they arrive.
    let mut whole_chars = !joined;
    for decoder in decoders {
        let takes_parts = match decoder {
            DecoderSpec::Strip { stop: 0, .. } | DecoderSpec::Metaspace { .. } => whole_chars,
            DecoderSpec::Replace { pattern: Pattern::Literal(text), .. } => {
                whole_chars && text.chars().count() == 1
            }
            other => *other == DecoderSpec::Fuse,
        };
        if joined && !takes_parts {
            stages.push(Stage::Gather);
            (joined, whole_chars) = (false, true);
        }
        let strip = |content: char, most, scope| Stage::StripStart {
            content: content.into(),
            most,
            scope: if joined { Scope::Text } else { scope },
        };
        match decoder {
            DecoderSpec::Bpe { suffix } => stages.push(Stage::Suffix(literal(suffix)?)),
            DecoderSpec::ByteFallback => stages.push(Stage::ByteFallback),
            DecoderSpec::ByteLevel => {
                stages.push(Stage::Unspell);
                (joined, whole_chars) = (true, false);
            }
            DecoderSpec::Ctc { pad_token: pad, word_delimiter_token: word_delimiter, cleanup } => {
                stages.extend([Stage::DropRepeats, Stage::Replace(literal(pad)?, "".into())]);
                if *cleanup {
                    let spaces = Stage::Replace(literal(word_delimiter)?, " ".into());
                    stages.extend([Stage::Cleanup, spaces]);
                }
                stages.push(Stage::DropEmpty);
            }
            DecoderSpec::Fuse => joined = true,
            &DecoderSpec::Metaspace { replacement, prepend } => {
                if prepend != Prepend::Never {
                    stages.push(strip(replacement, usize::MAX, Scope::FirstToken));
                }
                stages.push(Stage::Replace(literal(&replacement.to_string())?, " ".into()));
            }
            DecoderSpec::Replace { pattern, content } => {
                stages.push(Stage::Replace(Matcher::new(pattern)?, content.clone()));
            }
            &DecoderSpec::Strip { content, start, stop } => {
                stages.push(strip(content, start, Scope::EachToken));
                stages.extend((stop > 0).then(|| Stage::StripEnd(content.into(), stop)));
            }
            DecoderSpec::WordPiece { prefix, cleanup } => {
                stages.push(Stage::Join(Some(prefix.clone())));
                stages.extend(cleanup.then_some(Stage::Cleanup));
            }
            DecoderSpec::EndOfWord(_) | DecoderSpec::SentencePiece(_) => {
                let problem = "an end-of-word or SentencePiece decoder must be the first decoder";
                return Err(Error::Unsupported(problem.into()));
            }
        }
    }
    Ok(stages)
}

impl Stage {
    /// Whether what the stage does to the next token depends on that token alone.
    pub fn is_steady(&self, memory: &Memory) -> bool {
        match self {
            Self::DropRepeats | Self::Gather => false,
            Self::Join(_) => memory.started,
            Self::StripStart { scope, .. } => memory.started || *scope == Scope::EachToken,
            _ => memory.held.is_empty(),
        }
    }
}

/// Passes a token through `stages`.
pub fn push(
    stages: &[Stage],
    memories: &mut [Memory],
    token: &[u8],
    out: &mut Output,
) -> Result<()> {
    let ([stage, stages @ ..], [memory, memories @ ..]) = (stages, memories) else {
        out.bytes.extend_from_slice(token);
        return Ok(());
    };
    let (repair, source_len, first) = (out.repair, out.source_len, !memory.started);
    let mut pass = |token: &[u8]| push(stages, memories, token, out);
    let Memory { held, scratch, .. } = memory;
    scratch.clear();
    memory.started = true;
    match stage {
        Stage::Join(_) if first => pass(token),
        Stage::Join(prefix) => {
            if let Some(rest) = prefix.as_ref().and_then(|p| token.strip_prefix(p.as_bytes())) {
                return pass(rest);
            }
            scratch.push(b' ');
            scratch.extend_from_slice(token);
            pass(scratch)
        }
        Stage::Suffix(suffix) => {
            if !held.is_empty() {
                replace(suffix, " ", held, source_len, scratch)?;
                pass(scratch)?;
                held.clear();
            }
            // Where nothing else needs the token whole, only its suffix has to wait.
            let suffix_at = first_match(suffix, token)?;
            let ready = match suffix_at {
                None => token.len(),
                Some(at) if stages.is_empty() => at,
                Some(_) => 0,
            };
            held.extend_from_slice(&token[ready..]);
            if held.is_empty() || ready > 0 { pass(&token[..ready]) } else { Ok(()) }
        }
        Stage::Replace(matcher, content) => {
            replace(matcher, content, token, source_len, scratch)?;
            pass(scratch)
        }
        Stage::Cleanup => {
            scratch.extend_from_slice(token);
            clean_up(scratch);
            pass(scratch)
        }
        Stage::StripStart { scope, .. } if !first && *scope != Scope::EachToken => pass(token),
        Stage::StripStart { content, most, scope } => {
            let chars = token.chunks(content.len()).take(most - memory.stripped);
            let count = chars.take_while(|&c| c == content.as_bytes()).count();
            let rest = &token[count * content.len()..];
            if *scope == Scope::Text {
                memory.stripped += count;
                memory.started = !rest.is_empty() || memory.stripped == *most;
            }
            pass(rest)
        }
        Stage::StripEnd(content, most) => {
            let chars = token.rchunks(content.len()).take(*most);
            let count = chars.take_while(|&c| c == content.as_bytes()).count();
            pass(&token[..token.len() - count * content.len()])
        }
        Stage::ByteFallback => match byte_spelling::fallback_byte(token) {
            Some(byte) => {
                held.push(byte);
                Ok(())
            }
            None => {
                release_bytes(held, repair, &mut pass)?;
                pass(token)
            }
        },
        Stage::Unspell => match str::from_utf8(token) {
            Ok(text) if byte_spelling::unspell(text, scratch) => pass(scratch),
            _ => pass(token),
        },
        Stage::DropRepeats if !first && held == token => Ok(()),
        Stage::DropRepeats => {
            token.clone_into(held);
            pass(token)
        }
        Stage::DropEmpty if token.is_empty() => Ok(()),
        Stage::DropEmpty => pass(token),
        Stage::Gather => {
            held.extend_from_slice(token);
            Ok(())
        }
        Stage::Denormalize(steps) => {
            let mut scratch = NormalizeScratch::default();
            token.utf8_chunks().try_for_each(|chunk| {
                let view = TrackedStr::untracked(chunk.valid());
                pass(steps.apply(view, Edges::default(), &mut scratch)?.text.as_bytes())?;
                pass(chunk.invalid())
            })
        }
    }
}

/// Passes on all that the stages still hold.
pub fn finish(stages: &[Stage], memories: &mut [Memory], out: &mut Output) -> Result<()> {
    let ([stage, stages @ ..], [memory, memories @ ..]) = (stages, memories) else {
        return Ok(());
    };
    let Memory { held, scratch, .. } = memory;
    let (repair, source_len) = (out.repair, out.source_len);
    let mut pass = |token: &[u8]| push(stages, memories, token, out);
    match stage {
        Stage::Suffix(suffix) if !held.is_empty() => {
            scratch.clear();
            replace(suffix, "", held, source_len, scratch)?;
            pass(scratch)?;
        }
        Stage::ByteFallback => release_bytes(held, repair, pass)?,
        Stage::Gather if repair => pass(String::from_utf8_lossy(held).as_bytes())?,
        Stage::Gather => pass(held)?,
        _ => {}
    }
    finish(stages, memories, out)
}

/// One bad byte in a run makes tokenizers give up on all of it.
fn release_bytes(
    run: &mut Vec<u8>,
    repair: bool,
    mut pass: impl FnMut(&[u8]) -> Result<()>,
) -> Result<()> {
    if run.is_empty() {
        return Ok(());
    }
    if repair && str::from_utf8(run).is_err() {
        run.iter().try_for_each(|_| pass(REPLACEMENT))?;
    } else {
        pass(run)?;
    }
    run.clear();
    Ok(())
}

fn first_match(matcher: &Matcher, token: &[u8]) -> Result<Option<usize>> {
    let mut first = None;
    let text = token.utf8_chunks().next().map_or("", |chunk| chunk.valid());
    matcher.each(text, |found| {
        first.get_or_insert(found.start);
        Ok(())
    })?;
    Ok(first)
}

fn replace(
    matcher: &Matcher,
    content: &str,
    token: &[u8],
    source_len: usize,
    out: &mut Vec<u8>,
) -> Result<()> {
    for chunk in token.utf8_chunks() {
        let (text, mut copied) = (chunk.valid(), 0);
        matcher.each(text, |found| {
            out.extend_from_slice(&text.as_bytes()[copied..found.start]);
            out.extend_from_slice(content.as_bytes());
            copied = found.end;
            check_growth(source_len, out.len())
        })?;
        out.extend_from_slice(&text.as_bytes()[copied..]);
        out.extend_from_slice(chunk.invalid());
    }
    Ok(())
}

fn clean_up(token: &mut Vec<u8>) {
    #[rustfmt::skip]
    const RULES: [(&str, &str); 11] = [
        (" .", "."), (" ?", "?"), (" !", "!"), (" ,", ","), (" ' ", "'"), (" n't", "n't"),
        (" 'm", "'m"), (" do not", " don't"), (" 's", "'s"), (" 've", "'ve"), (" 're", "'re"),
    ];
    // Each rule needs one of these bytes after the token's first.
    if !token.iter().skip(1).any(|byte| b".?!,' ".contains(byte)) {
        return;
    }
    for (from, to) in RULES {
        let (mut cleaned, mut copied) = (Vec::new(), 0);
        for at in memmem::find_iter(token, from) {
            cleaned.extend_from_slice(&token[copied..at]);
            cleaned.extend_from_slice(to.as_bytes());
            copied = at + from.len();
        }
        token.splice(..copied, cleaned);
    }
}
