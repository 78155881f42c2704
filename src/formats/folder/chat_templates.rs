//! Chat templates: in Jinja files of their own, or in the field `chat_template` of a JSON file.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::Result;
use crate::formats::file::read_text;
use crate::formats::json::JsonNode;

/// Where the processors of models for images and sound keep their template.
pub const PROCESSOR_TEMPLATE: &str = "chat_template.json";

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

/// The templates in a JSON file: one source, or several with their names.
pub fn read_field(file: JsonNode) -> Result<BTreeMap<String, String>> {
    let field = file.at("chat_template");
    let named = |item: &JsonNode| Ok((item.get("name")?, item.get("template")?));
    match field.value {
        Value::Null => Ok(BTreeMap::new()),
        Value::Array(_) => field.items()?.iter().map(named).collect(),
        Value::Object(_) => field.read(),
        _ => Ok([("default".into(), field.read()?)].into()),
    }
}
