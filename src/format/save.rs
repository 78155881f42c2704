//! Saving a file or a folder, so that loading gives what was saved.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use super::folder::{self, ADDED_TOKENS, CONFIG, Config, MODEL_FILES, SPECIAL_TOKENS};
use super::{Format, LoadOptions, export, native, ranks, sentencepiece, settings};
use crate::base::files::{self, Staged};
use crate::{Error, Result, Spec};

/// Writes one file in the format of that name, or for "folder" the files that transformers reads.
pub fn save(spec: &Spec, path: &Path, format: &str) -> Result<()> {
    let (target, content) = match format {
        "huozi" => ("huozi's format", native::write(spec)),
        "huggingface" | "folder" => ("tokenizer.json", export::write(spec)),
        "tiktoken" => ("a rank file", ranks::write(spec)),
        "sentencepiece" => ("a SentencePiece model", sentencepiece::write(spec)),
        _ => return Err(Error::Invalid(format!("there is no format {format:?}"))),
    };
    let content = content.map_err(|error| match error {
        Error::Unsupported(what) => Error::Unsupported(format!("{target} cannot express {what}")),
        other => other,
    })?;
    if files::is_in_hub_cache(if format == "folder" { path } else { files::folder_of(path) }) {
        let problem = "this is the Hub's cache, which other programs trust; save elsewhere";
        return Err(Error::Invalid(format!("{}: {problem}", path.display())));
    }
    if format == "folder" {
        return write_folder(spec, path, content);
    }
    refuse_if_overridden(spec, path, &content)?;
    files::write_atomically(path, &content)
}

/// Writes `tokenizer.json` and what `AutoTokenizer` needs beside it.
fn write_folder(spec: &Spec, folder: &Path, tokenizer_json: Vec<u8>) -> Result<()> {
    let mut contents = vec![
        (folder.join(MODEL_FILES[0]), tokenizer_json),
        (folder.join(CONFIG), settings::write(spec)),
    ];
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
    let staged = contents.iter().map(|(path, content)| Staged::new(path, content));
    staged.collect::<Result<Vec<_>>>()?.into_iter().try_for_each(Staged::commit)?;

    // Template files take the place of the configuration's templates.
    if !folder::read_templates(folder).is_ok_and(|found| found == spec.metadata.chat_templates) {
        for (_, path) in folder::template_files(folder) {
            fs::remove_file(&path).map_err(Error::io(&path))?;
        }
    }
    Ok(())
}

/// Refuses to write a folder's vocabulary file if the folder would then load as another tokenizer.
/// The files to blame were not named by the call, so they are not for it to change.
fn refuse_if_overridden(spec: &Spec, path: &Path, content: &[u8]) -> Result<()> {
    let Some(rank) = MODEL_FILES.iter().position(|name| path.ends_with(name)) else {
        return Ok(());
    };
    let folder = files::folder_of(path);
    let preferred = MODEL_FILES[..rank].iter().find(|name| folder.join(name).exists());
    let loaded = match preferred {
        Some(_) => super::load(folder, &LoadOptions::default()),
        None => {
            let mut loaded = spec.clone();
            match Config::read(folder)?.apply(&mut loaded, Format::of(content)?) {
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
    Err(Error::Invalid(format!(
        "{}: the {} beside it describes another tokenizer and would override this one; \
         save to the folder itself, or to another place",
        path.display(),
        preferred.unwrap_or(&"configuration"),
    )))
}

fn tokens(spec: &Spec) -> BTreeMap<u32, &[u8]> {
    let added = spec.added.iter().map(|token| (token.id, token.content.as_bytes()));
    spec.vocab.iter().map(|(id, token, _)| (id, token)).chain(added).collect()
}
