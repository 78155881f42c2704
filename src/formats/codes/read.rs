//! Reading codes, and numbering their tokens.

use std::collections::BTreeSet;
use std::path::Path;

use foldhash::{HashMap, HashSet};

use super::{END_OF_WORD, split_at_spaces, vocabulary};
use crate::formats::file::contains;
use crate::spec::{AddedToken, BpeSpec, DecoderSpec, Merges, ModelSpec, Spec};
use crate::vocab::{TokenKind, Vocab};
use crate::{Error, Result};

const HEADER: &str = "#version:";

/// A line of the file.
struct Code<'a> {
    left: &'a str,
    right: &'a str,
    merged: String,
    line: usize,
}

/// Whether one of the first lines is a merge, and some merge ends a word. GPT-2's `merges.txt` has
/// the header of version 0.2 too, but no `</w>`.
pub fn recognises(text: &[u8]) -> bool {
    let lines = text.split(|&byte| byte == b'\n').take(4);
    let mut lines = lines.filter_map(|line| str::from_utf8(line).ok());
    text.starts_with(b"#version: 0.1")
        || lines.any(|line| parse_line(line).is_some()) && contains(text, END_OF_WORD)
}

/// `path` is where `text` came from, if it was a file. A vocabulary is looked for beside it.
pub fn read(text: &str, path: Option<&Path>) -> Result<Spec> {
    // CLIP's merges look the same, but are merges of bytes and have ids.
    if path.is_some_and(|path| {
        path.ends_with("merges.txt") && path.with_file_name("vocab.json").exists()
    }) {
        let problem = "these are merges; load the vocab.json beside them";
        return Err(Error::format("not a tokenizer", problem));
    }
    let end_is_symbol = is_first_version(text)?;
    let codes = parse(text)?;
    refuse_disorder(&codes)?;
    let listed = path.and_then(vocabulary::path_beside).map(|path| vocabulary::read(&path));
    let listed = listed.transpose()?.unwrap_or_default();
    let vocab = number_tokens(&codes, &listed, end_is_symbol)?;

    // A merge of a symbol that nothing makes never happens.
    let ids = |code: &Code| {
        let id = |token: &str| vocab.id(token.as_bytes());
        Some([id(code.left)?, id(code.right)?, id(&code.merged)?])
    };
    let merges = Merges::Listed(codes.iter().filter_map(ids).collect());
    let mut model = BpeSpec { merges, unk: Some(0), unk_shows_text: true, ..BpeSpec::default() };
    let decoder = if end_is_symbol {
        model.end_of_word = vocab.id(END_OF_WORD.as_bytes());
        let ends_word = vocab.iter().map(|(_, token, _)| token.ends_with(END_OF_WORD.as_bytes()));
        DecoderSpec::EndOfWord(ends_word.collect())
    } else {
        model.suffix = END_OF_WORD.into();
        DecoderSpec::Bpe { suffix: END_OF_WORD.into() }
    };
    let mut spec = Spec {
        added: vec![AddedToken::special(vocab.spelled(0).unwrap_or_default(), 0)],
        pre_tokenizers: vec![split_at_spaces()],
        decoders: Some(vec![decoder]),
        ..Spec::new(vocab, ModelSpec::Bpe(model))
    };
    spec.metadata.roles.insert("unk".into(), 0);
    Ok(spec)
}

/// Whether the file is of version 0.1, as one without a header is unless it has fastBPE's counts.
fn is_first_version(text: &str) -> Result<bool> {
    let first = numbered_lines(text).next().map_or("", |(line, _)| line);
    match first.strip_prefix(HEADER).map(str::trim_ascii) {
        None => Ok(fields(first).count() == 2),
        Some("0.1") => Ok(true),
        Some("0.2") => Ok(false),
        Some(other) => refuse!("version {other:?} of subword-nmt's codes is not supported"),
    }
}

/// The merges in order. Of equal ones, only the first counts.
fn parse(text: &str) -> Result<Vec<Code<'_>>> {
    let mut lines = numbered_lines(text).peekable();
    lines.next_if(|(line, _)| line.starts_with(HEADER));
    let mut seen = HashSet::default();
    let mut codes = Vec::new();
    for (text, line) in lines {
        let (left, right) = parse_line(text).ok_or_else(|| {
            Error::format(format!("line {line}"), "two symbols with a space between are expected")
        })?;
        if seen.insert((left, right)) {
            codes.push(Code { left, right, merged: [left, right].concat(), line });
        }
    }
    Ok(codes)
}

/// The lines that are not blank. One of tabs is not, since a tab may be a symbol.
fn numbered_lines(text: &str) -> impl Iterator<Item = (&str, usize)> {
    let lines = text.lines().map(|line| line.trim_matches([' ', '\r']));
    lines.zip(1..).filter(|(line, _)| !line.is_empty())
}

fn fields(line: &str) -> impl Iterator<Item = &str> {
    line.split([' ', '\r']).filter(|field| !field.is_empty())
}

/// The two symbols of a line, after which fastBPE writes a count.
fn parse_line(line: &str) -> Option<(&str, &str)> {
    let mut fields = fields(line);
    let pair = fields.next().zip(fields.next());
    let is_count = |field: &str| field.parse::<u64>().is_ok();
    pair.filter(|_| fields.next().is_none_or(is_count) && fields.next().is_none())
}

/// Refuses a merge that comes before the one that makes its symbol, as none does in learned codes.
/// subword-nmt merges all of a pair's occurrences before it looks again, so its order would differ.
fn refuse_disorder(codes: &[Code]) -> Result<()> {
    let made_on: HashMap<&str, usize> =
        codes.iter().rev().map(|code| (&*code.merged, code.line)).collect();
    for Code { left, right, line, .. } in codes {
        for symbol in [left, right].into_iter().filter(|symbol| !is_first_symbol(symbol)) {
            if let Some(later) = made_on.get(symbol).filter(|&made| made > line) {
                let problem = format!("{symbol:?} is merged before line {later} makes it");
                return Err(Error::format(format!("line {line}"), problem));
            }
        }
    }
    Ok(())
}

/// Whether a word may hold `symbol` before any merge, in either version.
fn is_first_symbol(symbol: &str) -> bool {
    without_end(symbol).chars().nth(1).is_none()
}

fn without_end(token: &str) -> &str {
    token.strip_suffix(END_OF_WORD).unwrap_or(token)
}

/// The ids are UNK, the tokens `listed` in a vocabulary, the characters, and the merged tokens.
fn number_tokens(codes: &[Code], listed: &[String], end_is_symbol: bool) -> Result<Vocab> {
    let named = || listed.iter().chain(codes.iter().map(|code| &code.merged));
    // Codes name only the characters that merge, which may leave out even digits and punctuation.
    let mut characters: BTreeSet<char> = ('!'..='~').collect();
    characters.extend(named().flat_map(|token| without_end(token).chars()));
    let mut symbols: Vec<String> = characters.iter().map(char::to_string).collect();
    match end_is_symbol {
        true => symbols.push(END_OF_WORD.into()),
        false => symbols.extend(characters.iter().map(|c| format!("{c}{END_OF_WORD}"))),
    }
    let mut seen = HashSet::default();
    let tokens = listed.iter().chain(&symbols).chain(codes.iter().map(|code| &code.merged));
    let tokens: Vec<&String> = tokens.filter(|&token| seen.insert(token)).collect();

    // Some corpora hold "<unk>" as a word, and then merges spell it.
    let mut unk = String::from("<unk>");
    while seen.contains(&unk) {
        unk = format!("<{unk}>");
    }
    // subword-nmt takes apart what a vocabulary lacks. In version 0.1 that can leave it with empty
    // tokens, so there the vocabulary only gives ids.
    let is_filtered = !listed.is_empty() && !end_is_symbol;
    let allowed: HashSet<&String> = listed.iter().collect();
    let mut vocab = Vocab::new(false);
    vocab.insert(0, unk.as_bytes(), TokenKind::Normal)?;
    for (token, id) in tokens.into_iter().zip(1..) {
        let is_unused = is_filtered && !allowed.contains(token) && !is_first_symbol(token);
        let kind = if is_unused { TokenKind::Unused } else { TokenKind::Normal };
        vocab.insert(id, token.as_bytes(), kind)?;
    }
    Ok(vocab)
}
