//! The files beside a vocabulary: reading them, and applying them to the vocabulary's [`Spec`].

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::Value;

use super::chat_templates::{PROCESSOR_TEMPLATE, read_field, read_templates};
use super::options::{self, FolderOptions};
use super::python_json::{self, LARGEST, OrderedFields};
use super::{ADDED_TOKENS, CONFIG, SPECIAL_TOKENS, prefix_space, roles, settings, tokens};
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
    /// The keys of `extra_special_tokens` in `tokenizer_config.json`, in the file's order.
    pub(super) extra_order: Vec<String>,
    /// The chat templates, by name.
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
            Some(text) => json::parse(&python_json::standard(text, LARGEST))
                .map(Value::Object)
                .map_err(in_file(&folder.join(name))),
            None => Ok(Value::Null),
        };
        let read_json = |name| object(name, text(name)?.as_deref());
        let config = text(CONFIG)?;
        let tokenizer = object(CONFIG, config.as_deref())?;
        let config =
            python_json::standard(config.as_deref().unwrap_or("{}"), python_json::OVERFLOW);
        let mut settings = settings::read(&config)?;
        let special_tokens = read_json(SPECIAL_TOKENS)?;
        if tokenizer.get("added_tokens_decoder").is_none() {
            settings::take_older_file(&mut settings, &special_tokens);
        }
        let mut chat_templates = read_templates(folder)?;
        if chat_templates.is_empty() {
            chat_templates =
                read_field(JsonNode::new(&tokenizer, CONFIG)).map_err(in_file(folder))?;
        }
        // This file is that of a model's processor. The tokenizer's own templates come first.
        if chat_templates.is_empty() {
            let file = read_json(PROCESSOR_TEMPLATE)?;
            chat_templates =
                read_field(JsonNode::new(&file, PROCESSOR_TEMPLATE)).map_err(in_file(folder))?;
        }
        Ok(Self {
            tokenizer,
            model: read_json("config.json")?,
            special_tokens,
            added_tokens: read_json(ADDED_TOKENS)?,
            extra_order: extra_order(&config).unwrap_or_default(),
            chat_templates,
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
        // T5's older tokenizers are passed around without either, but have an option of their own.
        let implied = self.tokenizer.get("extra_ids").map(|_| "t5");
        class.or(self.model["model_type"].as_str().or(implied).map(FamilyName::ModelType))
    }

    /// Whether the folder names the class that takes its whole pipeline from `tokenizer.json`.
    pub(super) fn names_generic_class(&self) -> bool {
        const NAMES: [&str; 3] =
            [families::GENERIC_CLASS, "PreTrainedTokenizer", "TokenizersBackend"];
        matches!(self.family_name(), Some(FamilyName::Class(class)) if NAMES.contains(&class))
    }

    /// Whether transformers would run code from the folder to make its tokenizer.
    pub(super) fn has_own_code(&self) -> bool {
        let classes = &self.tokenizer["auto_map"];
        classes.is_array() || classes.get("AutoTokenizer").is_some()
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
        if !self.chat_templates.is_empty() {
            spec.metadata.chat_templates.clone_from(&self.chat_templates);
        }
        tokens::add_listed(spec, self, format)?;
        roles::give_roles(spec, self, format)?;
        match format {
            Format::TokenizerJson => options::apply(spec, FolderOptions::new(self, format))?,
            // Its steps already hold the options of the folder that it came from.
            Format::Huozi => {}
            _ => prefix_space::set_in_sentencepiece(spec, FolderOptions::new(self, format))?,
        }
        families::finish(spec, self, format)?;
        if format != Format::TokenizerJson && builder.and(self.family_name()).is_none() {
            options::add_bos_and_eos(spec, self)?;
        }
        if !(self.tokenizer.is_null() && self.model.is_null()) {
            settings::keep(spec, self.settings.clone(), &self.model);
        }
        Ok(())
    }

    /// Whether `tokenizer_config.json` lists the added tokens itself. If so, transformers ignores
    /// the two older files about tokens.
    pub(super) fn has_token_table(&self) -> bool {
        self.node().has("added_tokens_decoder")
    }
}

/// The keys of `extra_special_tokens` in a configuration's text, if that is an object.
fn extra_order(config: &str) -> Option<Vec<String>> {
    let OrderedFields(fields) = json::parse(config).ok()?;
    let (_, extra) = fields.iter().rfind(|(key, _)| key == "extra_special_tokens")?;
    let OrderedFields(tokens) = json::parse(extra.get()).ok()?;
    Some(tokens.into_iter().map(|(key, _)| key).collect())
}
