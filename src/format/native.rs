//! huozi's own format. `docs/formats.md` gives the layout, which every later release must read.

use std::collections::HashMap;
use std::ops::Range;

use serde_json::{Value, json};

use super::node::{self, Node};
use super::{added, describe, json, steps, utf8};
use crate::spec::{BpeSpec, Merges, ModelSpec, Settings};
use crate::vocab::dictionary::Dictionary;
use crate::vocab::trie::SharedBytes;
use crate::vocab::{TokenKind, Vocab};
use crate::{Error, Result, Spec};

pub const MAGIC: &[u8; 8] = b"\x89HUOZI\r\n";
const VERSION: u32 = 1;
/// The magic, the version and the checksum of all that follows.
const PREAMBLE: usize = 16;

/// By their stored numbers.
const KINDS: [Option<TokenKind>; 8] = [
    None,
    Some(TokenKind::Normal),
    Some(TokenKind::Unknown),
    Some(TokenKind::Control),
    Some(TokenKind::UserDefined),
    Some(TokenKind::Unused),
    Some(TokenKind::Byte),
    Some(TokenKind::Literal),
];

pub fn write(spec: &Spec) -> Result<Vec<u8>> {
    let mut header = describe::header(spec);
    if spec.metadata.settings != Settings::default() {
        header["settings"] = json!(spec.metadata.settings);
    }
    assemble(spec, &header)
}

/// The bytes that identify a tokenizer in a manifest of shards. Settings change no id.
pub fn write_without_settings(spec: &Spec) -> Result<Vec<u8>> {
    assemble(spec, &describe::header(spec))
}

fn assemble(spec: &Spec, header: &Value) -> Result<Vec<u8>> {
    let vocab = &spec.vocab;
    let ids = || 0..vocab.id_bound();
    let token = |id| vocab.get(id).unwrap_or_default();
    let kind = |id| KINDS.iter().take_while(|&&kind| kind != vocab.kind(id)).count() as u8;
    let mut sections = vec![
        (b"HEAD", header.to_string().into_bytes()),
        (b"KIND", ids().map(kind).collect()),
        (b"SIZE", ids().flat_map(|id| (token(id).len() as u32).to_le_bytes()).collect()),
        (b"TEXT", ids().flat_map(token).copied().collect()),
    ];
    sections.extend(match &spec.model {
        ModelSpec::Bpe(BpeSpec { merges: Merges::Listed(merges), .. }) => {
            Some((b"MERG", merges.iter().flatten().flat_map(|id| id.to_le_bytes()).collect()))
        }
        ModelSpec::Bpe(BpeSpec { merges: Merges::ByScore(scores), .. }) => {
            Some((b"SCOR", scores.iter().flat_map(|&s| f64::from(s).to_le_bytes()).collect()))
        }
        ModelSpec::Unigram(model) => {
            Some((b"SCOR", model.scores.iter().flat_map(|score| score.to_le_bytes()).collect()))
        }
        ModelSpec::Dictionary(dictionary) => Some((b"DICT", dictionary.image()?)),
        _ => None,
    });
    let mut data = [&MAGIC[..], &VERSION.to_le_bytes(), &[0; 4]].concat();
    for (tag, content) in sections {
        data.extend(tag);
        data.extend((content.len() as u32).to_le_bytes());
        data.extend(content);
        data.resize(data.len().next_multiple_of(8), 0);
    }
    // A file that could not be loaded again is not written.
    if data.len() as u64 > super::MAX_FILE_BYTES {
        return Err(Error::limit("the saved tokenizer", "512 MiB"));
    }
    let checksum = crc32fast::hash(&data[PREAMBLE..]);
    data[PREAMBLE - 4..PREAMBLE].copy_from_slice(&checksum.to_le_bytes());
    Ok(data)
}

struct Sections<'a> {
    data: &'a [u8],
    ranges: HashMap<&'a [u8], Range<usize>>,
}

impl<'a> Sections<'a> {
    fn new(data: &'a [u8]) -> Result<Self> {
        let damaged = |place| Error::format(place, "the file is damaged or cut short");
        let word = |at: usize| Some(u32::from_le_bytes(*data.get(at..)?.first_chunk()?));
        let version = word(MAGIC.len()).filter(|_| data.starts_with(MAGIC));
        let version = version.ok_or_else(|| damaged("preamble"))?;
        if version != VERSION {
            refuse!("format version {version} needs a newer huozi");
        }
        if word(PREAMBLE - 4).is_none_or(|sum| sum != crc32fast::hash(&data[PREAMBLE..])) {
            return Err(damaged("checksum"));
        }
        let (mut ranges, mut at) = (HashMap::new(), PREAMBLE);
        while at < data.len() {
            let end = word(at + 4).map(|size| at + 8 + size as usize);
            let end = end.filter(|&end| end <= data.len()).ok_or_else(|| damaged("sections"))?;
            ranges.insert(&data[at..at + 4], at + 8..end);
            at = end.next_multiple_of(8);
        }
        Ok(Self { data, ranges })
    }

    fn range(&self, tag: &str) -> Result<Range<usize>> {
        let range = self.ranges.get(tag.as_bytes()).cloned();
        range.ok_or_else(|| Error::format(tag, "the section is missing"))
    }

    fn bytes(&self, tag: &str) -> Result<&'a [u8]> {
        Ok(&self.data[self.range(tag)?])
    }

    fn numbers<const N: usize, T>(&self, tag: &str, read: fn([u8; N]) -> T) -> Result<Vec<T>> {
        Ok(self.bytes(tag)?.as_chunks().0.iter().copied().map(read).collect())
    }

    fn vocab(&self, byte_level: bool) -> Result<Vocab> {
        let (mut vocab, mut text) = (Vocab::new(byte_level), self.bytes("TEXT")?);
        let sizes = self.numbers("SIZE", u32::from_le_bytes)?;
        let wrong = |id| Error::format(format!("token {id}"), "its kind, size or text is wrong");
        for (id, &kind) in (0..).zip(self.bytes("KIND")?) {
            let token = sizes.get(id as usize).and_then(|&size| text.split_off(..size as usize));
            let token = token.filter(|token| byte_level || str::from_utf8(token).is_ok());
            match (token, KINDS.get(kind as usize)) {
                (Some(token), Some(&Some(kind))) => vocab.insert(id, token, kind)?,
                (Some(_), Some(None)) => {}
                _ => return Err(wrong(id)),
            }
        }
        Ok(vocab)
    }

    fn merges(&self, vocab: &Vocab) -> Result<Vec<[u32; 3]>> {
        let ids = self.numbers("MERG", u32::from_le_bytes)?;
        match ids.iter().find(|&&id| vocab.kind(id).is_none()) {
            Some(id) => Err(Error::format("MERG", format!("no token has id {id}"))),
            None => Ok(ids.as_chunks().0.to_vec()),
        }
    }
}

pub fn read(shared: &SharedBytes) -> Result<Spec> {
    let sections = Sections::new((**shared).as_ref())?;
    let header: Value = node::parse(utf8(sections.bytes("HEAD")?)?)?;
    let root = Node::new(&header, "");
    let node = root.at("model");
    let vocab = sections.vocab(node.get("byte_level")?)?;
    let mut model = match node.get("type")? {
        "Dictionary" => {
            ModelSpec::Dictionary(Dictionary::from_image(shared, sections.range("DICT")?)?)
        }
        kind => node.variant(kind)?,
    };
    let stored_scores = || sections.numbers("SCOR", f64::from_le_bytes);
    match &mut model {
        ModelSpec::Bpe(BpeSpec { merges: Merges::Listed(list), .. }) => {
            *list = sections.merges(&vocab)?
        }
        ModelSpec::Bpe(BpeSpec { merges: Merges::ByScore(scores), .. }) => {
            scores.extend(stored_scores()?.into_iter().map(|score| score as f32))
        }
        ModelSpec::Unigram(model) => model.scores = stored_scores()?,
        _ => {}
    }
    let mut spec = Spec::new(vocab, model);
    spec.pre_tokenizers = steps::pre_tokenizers(root.at("pre_tokenizer"))?;
    let takes_bytes =
        matches!(spec.model, ModelSpec::Bpe(_)) && json::ends_in_bytes(&spec.pre_tokenizers);
    if spec.vocab.is_byte_level() && !takes_bytes {
        return Err(node.at("byte_level").error("it needs BPE after a ByteLevel step"));
    }
    json::read_around(&root, &mut spec)?;
    spec.added = added::read_list(root.at("added_tokens"))?;
    spec.metadata.roles = root.get("roles")?;
    spec.metadata.chat_templates = root.get("chat_templates")?;
    spec.metadata.settings = root.get_or("settings", Settings::default())?;
    Ok(spec)
}
