//! Saving a folder, and making sure that a file saved into one is not overridden by its neighbours.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use super::chat_templates::{PROCESSOR_TEMPLATE, read_templates, template_files};
use super::{ADDED_TOKENS, CONFIG, FolderConfig, MODEL_FILES, SPECIAL_TOKENS, settings};
use crate::base::files::{self, Staged};
use crate::base::memory::check_room;
use crate::formats::checks::check_room_for_header;
use crate::formats::{Format, LoadOptions, from_bytes, load};
use crate::spec::Spec;
use crate::{Error, Result};

/// The name and content of each file to write. The vocabulary comes first.
pub type NamedFiles = Vec<(String, Vec<u8>)>;

/// A `tokenizer.json` and what `AutoTokenizer` needs beside it.
pub fn with_tokenizer_json(spec: &Spec, content: Vec<u8>) -> Result<NamedFiles> {
    check_room_for_header(spec)?;
    Ok(vec![(MODEL_FILES[0].into(), content), (CONFIG.into(), settings::write(spec))])
}

/// Writes a vocabulary and its configuration, and leaves no older file that would override them.
pub fn write(spec: &Spec, folder: &Path, main_files: NamedFiles) -> Result<()> {
    if main_files[0].0 != MODEL_FILES[0]
        && let Some(name) = MODEL_FILES[..2].iter().find(|name| folder.join(name).exists())
    {
        return Err(Error::Invalid(format!(
            "{}: this file would hide the SentencePiece model; remove it, or save elsewhere",
            folder.join(name).display()
        )));
    }
    let in_folder = |(name, content)| (folder.join(name), content);
    let mut contents = Vec::from_iter(main_files.into_iter().map(in_folder));
    // The configuration supersedes these two, but older tools read them where they exist.
    let outside = spec.added.iter().filter(|token| spec.vocab.get(token.id).is_none());
    let added: Value = outside.map(|token| (&token.content, json!(token.id))).collect();
    for (name, fields) in [(SPECIAL_TOKENS, settings::special_tokens(spec)), (ADDED_TOKENS, added)]
    {
        if folder.join(name).exists() {
            contents.push((folder.join(name), format!("{fields:#}\n").into()));
        }
    }
    if !folder.exists() {
        fs::create_dir_all(files::destination(folder)).map_err(Error::io(folder))?;
    }
    // Every file is staged before any is replaced, so that a full disk leaves the old folder.
    let staged = contents.iter().map(|(path, content)| Staged::new(path, content));
    staged.collect::<Result<Vec<_>>>()?.into_iter().try_for_each(Staged::commit)?;

    // Template files would override the templates that were just saved in the configuration.
    if !read_templates(folder).is_ok_and(|found| found == spec.metadata.chat_templates) {
        for (_, path) in template_files(folder) {
            fs::remove_file(&path).map_err(Error::io(&path))?;
        }
    }
    // The processor's template would only stand in for one that is missing.
    let stand_in = folder.join(PROCESSOR_TEMPLATE);
    if spec.metadata.chat_templates.is_empty() && stand_in.exists() {
        fs::remove_file(&stand_in).map_err(Error::io(&stand_in))?;
    }
    Ok(())
}

/// Refuses to write a folder's vocabulary file if the folder would then load as another tokenizer.
/// The files that would override it were not named by the caller, so they are not ours to change.
pub fn refuse_if_overridden(spec: &Spec, path: &Path, content: &[u8]) -> Result<()> {
    let Some(rank) = MODEL_FILES.iter().position(|name| path.ends_with(name)) else {
        return Ok(());
    };
    let folder = files::folder_of(path);
    // The check copies the tokenizer, and indexes the tokens of both.
    check_room(content.len().saturating_mul(8))?;
    let preferred = MODEL_FILES[..rank].iter().find(|name| folder.join(name).exists());
    let loaded = match preferred {
        Some(_) => load(folder, &LoadOptions::default()),
        None => {
            let format = Format::detect(content)?;
            // Options act on the steps as the file has them, which may be the spec's in another form.
            let is_json = format == Format::TokenizerJson;
            let mut loaded = if is_json { from_bytes(content.into())? } else { spec.clone() };
            let written = steps(&loaded);
            match FolderConfig::read(folder)?.apply(&mut loaded, format) {
                Ok(()) if is_json && steps(&loaded) != written => {
                    return Err(overridden(path, "configuration"));
                }
                // Such a folder is refused by name when it is loaded.
                Err(Error::Unsupported(_)) => return Ok(()),
                applied => applied.map(|()| loaded),
            }
        }
    };
    let templates = &spec.metadata.chat_templates;
    let agrees = |loaded: Spec| {
        tokens(&loaded) == tokens(spec)
            && (templates.is_empty() || loaded.metadata.chat_templates == *templates)
    };
    if loaded.is_ok_and(agrees) {
        return Ok(());
    }
    Err(overridden(path, preferred.unwrap_or(&"configuration")))
}

fn overridden(path: &Path, culprit: &str) -> Error {
    Error::Invalid(format!(
        "{}: the {culprit} beside it describes another tokenizer and would override this one; \
         save to the folder itself, or to another place",
        path.display(),
    ))
}

/// The steps that a folder's options may change, and that decide ids.
fn steps(spec: &Spec) -> impl PartialEq + use<> {
    (spec.normalizers.clone(), spec.pre_tokenizers.clone(), spec.template.single.clone())
}

/// Every token's bytes, by id.
fn tokens(spec: &Spec) -> BTreeMap<u32, &[u8]> {
    let added = spec.added.iter().map(|token| (token.id, token.content.as_bytes()));
    spec.vocab.iter().map(|(id, token, _)| (id, token)).chain(added).collect()
}
