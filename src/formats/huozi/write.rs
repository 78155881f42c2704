//! Writing huozi's format.

use serde_json::{Value, json};

use super::{ALIGNMENT, CHECKSUM_AT, KINDS, MAGIC, PREAMBLE, SECTION_HEAD, TAG, VERSION};
use crate::Result;
use crate::base::memory::reserve;
use crate::formats::checks::{check_room_for_header, missing_bytes};
use crate::formats::file::refuse_too_large;
use crate::formats::tokenizer_json::{tagged, write_steps};
use crate::spec::{BpeSpec, Merges, ModelSpec, Settings, Spec};

/// The content of a `.huozi` file. Equal specs give equal bytes.
pub fn write(spec: &Spec) -> Result<Vec<u8>> {
    check_room_for_header(spec)?;
    let mut header = header(spec);
    if spec.metadata.settings != Settings::default() {
        header["settings"] = json!(spec.metadata.settings);
    }
    assemble(spec, &header)
}

/// The bytes that identify a tokenizer in a manifest of shards. Settings are left out, since they
/// change no id.
pub fn write_without_settings(spec: &Spec) -> Result<Vec<u8>> {
    check_room_for_header(spec)?;
    assemble(spec, &header(spec))
}

/// The JSON header of huozi's format, with a list of the bytes that have no token.
pub fn summary(spec: &Spec) -> Value {
    let mut summary = header(spec);
    summary["missing_bytes"] = json!(missing_bytes(&spec.vocab, spec.model.byte_fallback()));
    summary
}

/// All of a tokenizer but its tables and settings.
fn header(spec: &Spec) -> Value {
    let mut model = tagged(&spec.model);
    model["unk_id"] = json!(spec.model.unk());
    model["byte_level"] = json!(spec.vocab.is_byte_level());
    let mut header = write_steps(spec);
    header["model"] = model;
    if let Some(ids) = &spec.separate_ids {
        header["separate_ids"] = json!(ids);
    }
    header["roles"] = json!(spec.metadata.roles);
    header["chat_templates"] = json!(spec.metadata.chat_templates);
    header
}

fn assemble(spec: &Spec, header: &Value) -> Result<Vec<u8>> {
    let vocab = &spec.vocab;
    let ids = 0..vocab.id_bound();
    let tokens = ids.clone().map(|id| vocab.get(id).unwrap_or_default());
    let stored_kind = |id| KINDS.iter().take_while(|&&kind| kind != vocab.kind(id)).count() as u8;

    let mut file = SectionWriter::new();
    file.section(b"HEAD", [header.to_string().as_str()].into_iter())?;
    file.section(b"KIND", ids.map(|id| [stored_kind(id)]))?;
    file.section(b"SIZE", tokens.clone().map(|token| (token.len() as u32).to_le_bytes()))?;
    file.section(b"TEXT", tokens)?;
    match &spec.model {
        ModelSpec::Bpe(BpeSpec { merges: Merges::Listed(merges), .. }) => {
            file.section(b"MERG", merges.as_flattened().iter().map(|id| id.to_le_bytes()))?
        }
        ModelSpec::Bpe(BpeSpec { merges: Merges::ByScore(scores), .. }) => {
            file.section(b"SCOR", scores.iter().map(|&score| f64::from(score).to_le_bytes()))?
        }
        ModelSpec::Unigram(model) => {
            file.section(b"SCOR", model.scores.iter().map(|score| score.to_le_bytes()))?
        }
        ModelSpec::Dictionary(dictionary) => {
            file.section(b"DICT", [&dictionary.image()?].into_iter())?
        }
        _ => {}
    }
    Ok(file.finish())
}

/// A file in the making. It grows only by allocations that may fail.
struct SectionWriter {
    data: Vec<u8>,
}

impl SectionWriter {
    fn new() -> Self {
        let mut data = [&MAGIC[..], &VERSION.to_le_bytes()].concat();
        data.resize(PREAMBLE, 0);
        Self { data }
    }

    /// Appends a section whose content is `items`, end to end.
    fn section(
        &mut self,
        tag: &[u8; TAG],
        items: impl Iterator<Item = impl AsRef<[u8]>> + Clone,
    ) -> Result<()> {
        let size: usize = items.clone().map(|item| item.as_ref().len()).sum();
        let start = self.data.len();
        let end = (start + SECTION_HEAD + size).next_multiple_of(ALIGNMENT);
        // A file that could not be loaded again is not written.
        refuse_too_large("the saved tokenizer", end as u64)?;
        reserve(&mut self.data, end - start)?;
        self.data.extend(tag);
        self.data.extend((size as u32).to_le_bytes());
        items.for_each(|item| self.data.extend_from_slice(item.as_ref()));
        self.data.resize(end, 0);
        Ok(())
    }

    fn finish(mut self) -> Vec<u8> {
        let checksum = crc32fast::hash(&self.data[PREAMBLE..]);
        self.data[CHECKSUM_AT..PREAMBLE].copy_from_slice(&checksum.to_le_bytes());
        self.data
    }
}
