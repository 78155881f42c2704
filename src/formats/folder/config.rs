//! The files beside a vocabulary: reading them, and applying them to the vocabulary's [`Spec`].

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::Value;

use super::chat_templates::read_templates;
use super::{ADDED_TOKENS, CONFIG, SPECIAL_TOKENS, settings, tokens};
use crate::Result;
use crate::formats::Format;
use crate::formats::families::{self, FamilyName};
use crate::formats::file::{in_file, read_text};
use crate::formats::json::{self, JsonNode};
use crate::spec::{Settings, Spec};

/// The files beside a vocabulary. Each JSON value is null if its file is absent.
#[derive(Default)]
pub struct FolderConfig {
    /// `tokenizer_config.json`.
    tokenizer: Value,
    /// The model's own `config.json`.
    pub(super) model: Value,
    /// `special_tokens_map.json`.
    pub(super) special_tokens: Value,
    /// `added_tokens.json`.
    pub(super) added_tokens: Value,
    /// The templates that have files of their own, by name.
    chat_templates: BTreeMap<String, String>,
    /// The fields of `tokenizer_config.json` that are kept for saving.
    settings: Settings,
}

impl FolderConfig {
    pub fn read(folder: &Path) -> Result<Self> {
        let text = |name| {
            let path = folder.join(name);
            path.exists().then(|| read_text(&path)).transpose()
        };
        let object = |name, text: Option<&str>| match text {
            Some(text) => json::parse(text).map(Value::Object).map_err(in_file(&folder.join(name))),
            None => Ok(Value::Null),
        };
        let read_json = |name| object(name, text(name)?.as_deref());
        let config = text(CONFIG)?;
        let tokenizer = object(CONFIG, config.as_deref())?;
        let mut settings = settings::read(config.as_deref().unwrap_or("{}"))?;
        let special_tokens = read_json(SPECIAL_TOKENS)?;
        if let Some(list) = special_tokens.get("additional_special_tokens")
            && tokenizer.get("added_tokens_decoder").is_none()
        {
            settings.set("additional_special_tokens", list.clone());
        }
        Ok(Self {
            tokenizer,
            model: read_json("config.json")?,
            special_tokens,
            added_tokens: read_json(ADDED_TOKENS)?,
            chat_templates: read_templates(folder)?,
            settings,
        })
    }

    /// `tokenizer_config.json`.
    pub fn node(&self) -> JsonNode<'_> {
        JsonNode::new(&self.tokenizer, CONFIG)
    }

    /// The tokenizer class, whose code holds what a bare vocabulary leaves out. The model type stands
    /// in if no class is named.
    pub fn family_name(&self) -> Option<FamilyName<'_>> {
        let class = [&self.tokenizer, &self.model].map(|file| file["tokenizer_class"].as_str());
        let class = class.into_iter().flatten().next().map(FamilyName::Class);
        class.or(self.model["model_type"].as_str().map(FamilyName::ModelType))
    }

    /// The text of the token that the files give a role.
    pub fn stated_token(&self, role: &str) -> Option<&str> {
        let key = format!("{role}_token");
        let older = self.special_tokens.get(&key).filter(|_| !self.has_token_table());
        let token = older.unwrap_or(&self.tokenizer[&key]);
        token.as_str().or(token["content"].as_str())
    }

    /// Whether the files list this token with an id.
    pub fn lists_token(&self, content: &str) -> bool {
        match self.tokenizer["added_tokens_decoder"].as_object() {
            Some(table) => table.values().any(|token| token["content"] == content),
            None => self.added_tokens.get(content).is_some(),
        }
    }

    /// Adds the special tokens, roles, chat templates and settings that the folder declares.
    pub fn apply(&self, spec: &mut Spec, format: Format) -> Result<()> {
        let config = self.node();
        let builder = families::builder(self, format)?;
        for side in ["padding_side", "truncation_side"].map(|key| config.at(key)) {
            if !matches!(side.read()?, None | Some("left" | "right")) {
                return Err(side.error(r#"it must be "left" or "right""#));
            }
        }
        tokens::add_listed(spec, self, format)?;
        tokens::give_roles(spec, self, format)?;
        families::finish(spec, self, format)?;
        if format != Format::TokenizerJson && builder.and(self.family_name()).is_none() {
            tokens::add_bos_and_eos(spec, &config)?;
        }
        // A legacy model was trained with a dummy prefix after each token that is matched as written.
        if self.tokenizer["legacy"] == true {
            spec.added.iter_mut().for_each(|token| token.inline &= token.normalized);
        }
        if !(self.tokenizer.is_null() && self.model.is_null()) {
            settings::keep(spec, self.settings.clone(), &self.model);
        }
        self.add_chat_templates(&mut spec.metadata.chat_templates)
    }

    /// Whether `tokenizer_config.json` lists the added tokens itself. If so, transformers ignores
    /// the two older files about tokens.
    pub(super) fn has_token_table(&self) -> bool {
        self.node().has("added_tokens_decoder")
    }

    fn add_chat_templates(&self, templates: &mut BTreeMap<String, String>) -> Result<()> {
        let inline = self.node().at("chat_template");
        match inline.value {
            _ if !self.chat_templates.is_empty() => templates.clone_from(&self.chat_templates),
            Value::Null => {}
            Value::Array(_) => {
                for item in inline.items()? {
                    templates.insert(item.get("name")?, item.get("template")?);
                }
            }
            _ => drop(templates.insert("default".into(), inline.read()?)),
        }
        Ok(())
    }
}
