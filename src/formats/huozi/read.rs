//! Reading huozi's format.

use std::collections::HashMap;
use std::ops::Range;

use serde_json::Value;

use super::{ALIGNMENT, CHECKSUM_AT, KINDS, MAGIC, PREAMBLE, SECTION_HEAD, TAG, VERSION};
use crate::formats::file::utf8;
use crate::formats::json::{self, JsonNode};
use crate::formats::tokenizer_json::{read_added_tokens, read_pre_tokenizers, read_steps};
use crate::spec::{BpeSpec, Merges, ModelSpec, Settings, Spec};
use crate::vocab::Vocab;
use crate::vocab::dictionary::Dictionary;
use crate::vocab::trie::SharedBytes;
use crate::{Error, Result};

/// A dictionary goes on using `shared`. Whether the sections agree with one another is left to
/// [`Spec::validate`].
pub fn read(shared: &SharedBytes) -> Result<Spec> {
    let sections = Sections::new((**shared).as_ref())?;
    let header: Value = json::parse(utf8(sections.bytes("HEAD")?)?)?;
    let root = JsonNode::new(&header, "");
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
            *list = sections.merges()?
        }
        ModelSpec::Bpe(BpeSpec { merges: Merges::ByScore(scores), .. }) => {
            scores.extend(stored_scores()?.into_iter().map(|score| score as f32))
        }
        ModelSpec::Unigram(model) => model.scores = stored_scores()?,
        _ => {}
    }
    let mut spec = Spec::new(vocab, model);
    spec.separate_ids = root.get("separate_ids")?;
    spec.pre_tokenizers = read_pre_tokenizers(root.at("pre_tokenizer"))?;
    read_steps(&root, &mut spec)?;
    spec.added = read_added_tokens(root.at("added_tokens"))?;
    spec.metadata.roles = root.get("roles")?;
    spec.metadata.chat_templates = root.get("chat_templates")?;
    spec.metadata.settings = root.get_or("settings", Settings::default())?;
    Ok(spec)
}

/// A file whose checksum is right, and where each section's content lies in it.
struct Sections<'a> {
    data: &'a [u8],
    /// By tag.
    ranges: HashMap<&'a [u8], Range<usize>>,
}

impl<'a> Sections<'a> {
    fn new(data: &'a [u8]) -> Result<Self> {
        let damaged = |place| Error::format(place, "the file is damaged or cut short");
        let u32_at = |at: usize| Some(u32::from_le_bytes(*data.get(at..)?.first_chunk()?));
        let version = u32_at(MAGIC.len()).filter(|_| data.starts_with(MAGIC));
        let version = version.ok_or_else(|| damaged("preamble"))?;
        if version != VERSION {
            refuse!("format version {version} needs a newer huozi");
        }
        if u32_at(CHECKSUM_AT).is_none_or(|sum| sum != crc32fast::hash(&data[PREAMBLE..])) {
            return Err(damaged("checksum"));
        }
        let mut ranges = HashMap::new();
        let mut at = PREAMBLE;
        while at < data.len() {
            let end = u32_at(at + TAG).map(|size| at + SECTION_HEAD + size as usize);
            let end = end.filter(|&end| end <= data.len()).ok_or_else(|| damaged("sections"))?;
            ranges.insert(&data[at..at + TAG], at + SECTION_HEAD..end);
            at = end.next_multiple_of(ALIGNMENT);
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

    /// A section as little-endian numbers of `N` bytes each.
    fn numbers<const N: usize, T>(&self, tag: &str, read: fn([u8; N]) -> T) -> Result<Vec<T>> {
        Ok(self.bytes(tag)?.as_chunks().0.iter().copied().map(read).collect())
    }

    /// The tokens: a kind and a size for each id, and all their text end to end.
    fn vocab(&self, byte_level: bool) -> Result<Vocab> {
        let mut vocab = Vocab::new(byte_level);
        let mut text = self.bytes("TEXT")?;
        let sizes = self.numbers("SIZE", u32::from_le_bytes)?;
        let wrong = |id| Error::format(format!("token {id}"), "its kind, size or text is wrong");
        for (id, &kind) in (0..).zip(self.bytes("KIND")?) {
            let token = sizes.get(id as usize).and_then(|&size| text.split_off(..size as usize));
            match (token, KINDS.get(kind as usize)) {
                (Some(token), Some(&Some(kind))) => vocab.insert(id, token, kind)?,
                (Some(_), Some(None)) => {}
                _ => return Err(wrong(id)),
            }
        }
        Ok(vocab)
    }

    fn merges(&self) -> Result<Vec<[u32; 3]>> {
        Ok(self.numbers("MERG", u32::from_le_bytes)?.as_chunks().0.to_vec())
    }
}
