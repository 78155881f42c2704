//! A model's folder as transformers lays it out.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::added::{self, special};
use super::node::{self, Node};
use super::{Format, in_file, read_file, settings, utf8, without_bom};
use crate::spec::{AddedToken, Settings, TemplateSlot};
use crate::vocab::TokenKind;
use crate::{Error, Result, Spec};

/// Where a folder keeps its vocabulary, in order of preference.
pub const MODEL_FILES: [&str; 7] = [
    "tokenizer.json",
    "tekken.json",
    "tokenizer.model",
    "spiece.model",
    "spm.model",
    "vocab.json",
    "vocab.txt",
];
pub const CONFIG: &str = "tokenizer_config.json";
pub const SPECIAL_TOKENS: &str = "special_tokens_map.json";
pub const ADDED_TOKENS: &str = "added_tokens.json";

/// The classes that are BERT's under another name.
pub const BERTS: [&str; 6] =
    ["bert", "distilbert", "electra", "mobilebert", "convbert", "layoutlm"];
// The roles that these classes have by default, which their folders therefore leave out.
pub const BERT_ROLES: [(&str, &str); 5] =
    [("pad", "[PAD]"), ("unk", "[UNK]"), ("cls", "[CLS]"), ("sep", "[SEP]"), ("mask", "[MASK]")];
pub const ROBERTA_ROLES: [(&str, &str); 7] = [
    ("bos", "<s>"),
    ("cls", "<s>"),
    ("eos", "</s>"),
    ("sep", "</s>"),
    ("pad", "<pad>"),
    ("unk", "<unk>"),
    ("mask", "<mask>"),
];

pub fn model_file(path: &Path) -> Result<PathBuf> {
    if !path.is_dir() {
        return Ok(path.to_owned());
    }
    let file = MODEL_FILES.iter().map(|name| path.join(name)).find(|file| file.exists());
    let problem =
        || format!("the folder has none of {}; name the file to load", MODEL_FILES.join(", "));
    file.ok_or_else(|| Error::format(path.display(), problem()))
}

pub fn read_text(path: &Path) -> Result<String> {
    Ok(utf8(without_bom(&read_file(path)?)).map_err(in_file(path))?.to_owned())
}

/// The chat templates that have files of their own, by name.
pub fn template_files(folder: &Path) -> impl Iterator<Item = (String, PathBuf)> {
    let more = std::fs::read_dir(folder.join("additional_chat_templates"));
    let named = more.into_iter().flatten().flatten().filter_map(|entry| {
        Some((entry.file_name().to_str()?.strip_suffix(".jinja")?.to_owned(), entry.path()))
    });
    let default = ("default".into(), folder.join("chat_template.jinja"));
    named.chain([default]).filter(|file| file.1.exists())
}

pub fn read_templates(folder: &Path) -> Result<BTreeMap<String, String>> {
    // transformers reads these as text, so that Windows line ends do not reach the model.
    let template = |(name, path): (_, PathBuf)| Ok((name, read_text(&path)?.replace("\r\n", "\n")));
    template_files(folder).map(template).collect()
}

/// The files beside a vocabulary. Each is null if it is absent.
#[derive(Default)]
pub struct Config {
    tokenizer: Value,
    model: Value,
    special_tokens: Value,
    added_tokens: Value,
    chat_templates: BTreeMap<String, String>,
    settings: Settings,
}

impl Config {
    pub fn read(folder: &Path) -> Result<Self> {
        let text = |name| {
            let path = folder.join(name);
            path.exists().then(|| read_text(&path)).transpose()
        };
        let object = |name, text: Option<&str>| match text {
            Some(text) => node::parse(text).map(Value::Object).map_err(in_file(&folder.join(name))),
            None => Ok(Value::Null),
        };
        let json = |name| object(name, text(name)?.as_deref());
        let config = text(CONFIG)?;
        let tokenizer = object(CONFIG, config.as_deref())?;
        let mut settings = settings::read(config.as_deref().unwrap_or("{}"))?;
        let special_tokens = json(SPECIAL_TOKENS)?;
        if let Some(list) = special_tokens.get("additional_special_tokens")
            && tokenizer.get("added_tokens_decoder").is_none()
        {
            settings.set("additional_special_tokens", list.clone());
        }
        Ok(Self {
            tokenizer,
            model: json("config.json")?,
            special_tokens,
            added_tokens: json(ADDED_TOKENS)?,
            chat_templates: read_templates(folder)?,
            settings,
        })
    }

    pub fn node(&self) -> Node<'_> {
        Node::new(&self.tokenizer, CONFIG)
    }

    /// The class whose code holds what a bare vocabulary leaves out: "bert" for `BertTokenizerFast`.
    pub fn family(&self) -> Option<String> {
        let name =
            self.tokenizer["tokenizer_class"].as_str().or(self.model["model_type"].as_str())?;
        Some(name.split("Tokenizer").next()?.to_lowercase())
    }

    /// Adds the special tokens, roles, chat templates and settings that the folder declares.
    pub fn apply(&self, spec: &mut Spec, format: Format) -> Result<()> {
        let config = self.node();
        // Classes such as T5's frame texts and number tokens in code. Llama's kind declares it all.
        let declared = config.has("add_bos_token") || config.has("add_eos_token");
        if format == Format::SentencePiece
            && !declared
            && let Some(family) = self.family()
            && !["llama", "gemma", "mistral"].iter().any(|known| family.starts_with(known))
        {
            let what = format!("the tokenizer class {family:?} (unlike its .model file alone)");
            return needs_tokenizer_json(what);
        }
        for side in ["padding_side", "truncation_side"].map(|key| config.at(key)) {
            if !matches!(side.read()?, None | Some("left" | "right")) {
                return Err(side.error(r#"it must be "left" or "right""#));
            }
        }
        self.add_tokens(spec, format)?;
        self.give_roles(spec)?;
        if format != Format::TokenizerJson {
            add_bos_and_eos(spec, &config)?;
        }
        // Models that declare this were trained with a dummy prefix after each such token.
        if self.tokenizer["legacy"] == true {
            spec.added.iter_mut().for_each(|token| token.inline &= token.normalized);
        }
        if !(self.tokenizer.is_null() && self.model.is_null()) {
            settings::keep(spec, self.settings.clone(), &self.model);
        }
        self.add_chat_templates(&mut spec.metadata.chat_templates)
    }

    /// Whether `tokenizer_config.json` supersedes the two older files about tokens.
    fn is_modern(&self) -> bool {
        self.node().has("added_tokens_decoder")
    }

    fn add_tokens(&self, spec: &mut Spec, format: Format) -> Result<()> {
        let (config, mut tokens) = (self.node(), Vec::new());
        if self.is_modern() {
            for (id, token) in config.at("added_tokens_decoder").fields() {
                let id = id.parse().map_err(|_| token.error("the key must be an id"))?;
                tokens.push(AddedToken { id, ..added::read(&token)? });
            }
        } else {
            for (content, id) in Node::new(&self.added_tokens, ADDED_TOKENS).fields() {
                let token = special(content, id.read()?);
                tokens.push(AddedToken { special: false, normalized: true, ..token });
            }
        }
        tokens.sort_by_key(|token| token.id);
        // What the main file says of a token stands, and the pieces of a model are not added to it.
        let known: HashMap<_, _> =
            spec.added.iter().map(|token| (token.content.clone(), token.id)).collect();
        tokens.retain(|token| match spec.vocab.kind(token.id) {
            _ if format == Format::TokenizerJson && known.contains_key(&token.content) => false,
            Some(TokenKind::Unknown) => false,
            Some(TokenKind::UserDefined) => token.special,
            _ => true,
        });
        for AddedToken { content, id, .. } in &tokens {
            if known.get(content).is_some_and(|first| first != id) {
                return Err(config.error(format!("{content:?} is given a second id, {id}")));
            }
        }
        added::declare(spec, tokens)
    }

    /// Also makes special the tokens that the files name as such.
    fn give_roles(&self, spec: &mut Spec) -> Result<()> {
        let usual: &[_] = match self.family().as_deref() {
            Some(family) if BERTS.contains(&family) => &BERT_ROLES,
            Some("roberta" | "xlm-roberta" | "xlmroberta" | "bart") => &ROBERTA_ROLES,
            _ => &[],
        };
        added::give_roles(spec, usual.iter().map(|&(role, token)| (role, token.into())).collect());
        let older = Node::new(&self.special_tokens, SPECIAL_TOKENS);
        let mut named: BTreeMap<_, _> = self.node().fields().into_iter().collect();
        named.extend(older.fields().into_iter().filter(|_| !self.is_modern()));
        let mut specials = Vec::new();
        for (key, node) in named {
            if let Some(role) = key.strip_suffix("_token") {
                specials.push((Some(role), node));
            } else if matches!(key, "additional_special_tokens" | "extra_special_tokens") {
                specials
                    .extend(node.items().unwrap_or_default().into_iter().map(|node| (None, node)));
                let fields = node.fields().into_iter();
                specials.extend(fields.map(|(key, node)| (key.strip_suffix("_token"), node)));
            }
        }
        mark_special(spec, specials)?;
        for role in ["bos", "eos", "pad"] {
            let id = self.model[format!("{role}_token_id")].as_u64();
            if let Some(token) =
                spec.added.iter().find(|token| token.special && Some(token.id.into()) == id)
            {
                spec.metadata.roles.entry(role.into()).or_insert(token.id);
            }
        }
        Ok(())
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

/// Makes the named tokens special and gives them their roles. Like transformers, it adds those that
/// the vocabulary lacks: first the ones with roles, in a fixed order.
fn mark_special(spec: &mut Spec, mut named: Vec<(Option<&str>, Node)>) -> Result<()> {
    const ORDER: [&str; 7] = ["bos", "eos", "unk", "sep", "pad", "cls", "mask"];
    named.sort_by_key(|(role, _)| {
        role.map_or(usize::MAX, |role| ORDER.iter().take_while(|&&known| known != role).count())
    });
    let places: HashMap<_, _> =
        spec.added.iter().map(|token| token.content.clone()).zip(0..).collect();
    let (mut new, mut roles) = (Vec::new(), Vec::new());
    for (role, node) in named {
        let token = match node.value {
            Value::String(content) => special(content, 0),
            Value::Object(_) => AddedToken { special: true, ..added::read(&node)? },
            _ => continue,
        };
        roles.extend(role.map(|role| (role, token.content.clone())));
        let kind = spec.vocab.id(token.content.as_bytes()).and_then(|id| spec.vocab.kind(id));
        match places.get(&token.content) {
            Some::<&usize>(&place) => spec.added[place].special = true,
            None if kind == Some(TokenKind::Unknown) => {}
            None => new.push(token),
        }
    }
    added::number(spec, new, spec.id_bound())?;
    added::give_roles(spec, roles);
    Ok(())
}

fn add_bos_and_eos(spec: &mut Spec, config: &Node) -> Result<()> {
    let asked = |role: &str| {
        let node = config.at(&format!("add_{role}_token"));
        match (node.read()?, spec.metadata.roles.get(role)) {
            (Some(true), None) => Err(node.error(format!("there is no {role}_token"))),
            (wanted, id) => Ok(id.copied().filter(|_| wanted == Some(true))),
        }
    };
    let (bos, eos) = (asked("bos")?, asked("eos")?);
    let framed = |index: u8| {
        let type_id = index.into();
        let token = |id| TemplateSlot::Token { id, type_id };
        [bos.map(token), Some(TemplateSlot::Text { index, type_id }), eos.map(token)]
            .into_iter()
            .flatten()
    };
    if bos.or(eos).is_some() && spec.template.ids().next().is_none() {
        spec.template.single = framed(0).collect();
        spec.template.pair = framed(0).chain(framed(1)).collect();
    }
    Ok(())
}

pub fn needs_tokenizer_json<T>(what: impl std::fmt::Display) -> Result<T> {
    refuse!("{what} is supported only with a tokenizer.json")
}
