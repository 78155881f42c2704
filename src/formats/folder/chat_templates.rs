//! Chat templates in files of their own, which take the place of those in the configuration.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::Result;
use crate::formats::file::read_text;

/// The name and path of each template file in `folder`.
pub fn template_files(folder: &Path) -> impl Iterator<Item = (String, PathBuf)> {
    let more = std::fs::read_dir(folder.join("additional_chat_templates"));
    let named = more.into_iter().flatten().flatten().filter_map(|entry| {
        Some((entry.file_name().to_str()?.strip_suffix(".jinja")?.to_owned(), entry.path()))
    });
    let default = ("default".into(), folder.join("chat_template.jinja"));
    named.chain([default]).filter(|(_, path)| path.exists())
}

/// The source of each template file in `folder`, by name.
pub fn read_templates(folder: &Path) -> Result<BTreeMap<String, String>> {
    // transformers opens these in text mode, so Windows line ends never reach the model.
    let template = |(name, path): (_, PathBuf)| Ok((name, read_text(&path)?.replace("\r\n", "\n")));
    template_files(folder).map(template).collect()
}
