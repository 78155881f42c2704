//! A model's folder as transformers lays it out, and the vocabulary files that rely on one.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::added::{self, special};
use super::node::{self, Node};
use super::tables::{Entries, Pairs, check_distinct};
use super::{Format, describe, in_file, open, steps, utf8, without_bom};
use crate::files::write_atomically;
use crate::pattern::Pattern;
use crate::spec::{
    AddedToken, Behavior, Bpe, Decoder, Merges, Model, Normalizer, PreTokenizer, Slot, WordPiece,
};
use crate::split::known;
use crate::vocab::{Kind, Vocab};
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
const CONFIG: &str = "tokenizer_config.json";
const CHAT_TEMPLATE: &str = "chat_template.jinja";

pub fn model_file(path: &Path) -> Result<PathBuf> {
    if !path.is_dir() {
        return Ok(path.to_owned());
    }
    let file = MODEL_FILES
        .iter()
        .map(|name| path.join(name))
        .find(|file| file.exists());
    let problem = || {
        format!(
            "the folder has none of {}; name the file to load",
            MODEL_FILES.join(", ")
        )
    };
    file.ok_or_else(|| Error::format(path.display(), problem()))
}

fn read_text(path: &Path) -> Result<String> {
    Ok(utf8(without_bom((*open(path)?).as_ref()))
        .map_err(in_file(path))?
        .to_owned())
}

/// The files beside a vocabulary. Each is null if it is absent.
#[derive(Default)]
pub struct Config {
    tokenizer: Value,
    model: Value,
    special_tokens: Value,
    added_tokens: Value,
    chat_templates: BTreeMap<String, String>,
}

impl Config {
    pub fn read(folder: &Path) -> Result<Self> {
        let json = |name| match folder.join(name) {
            path if path.exists() => node::parse(&read_text(&path)?)
                .map(Value::Object)
                .map_err(in_file(&path)),
            _ => Ok(Value::Null),
        };
        let more = std::fs::read_dir(folder.join("additional_chat_templates"));
        let files = more.into_iter().flatten().flatten().filter_map(|entry| {
            Some((
                entry
                    .file_name()
                    .to_str()?
                    .strip_suffix(".jinja")?
                    .to_owned(),
                entry.path(),
            ))
        });
        let files = files
            .chain([("default".into(), folder.join(CHAT_TEMPLATE))])
            .filter(|file| file.1.exists());
        // transformers reads these as text, so that Windows line ends do not reach the model.
        let template =
            |(name, path): (_, PathBuf)| Ok((name, read_text(&path)?.replace("\r\n", "\n")));
        Ok(Self {
            tokenizer: json(CONFIG)?,
            model: json("config.json")?,
            special_tokens: json("special_tokens_map.json")?,
            added_tokens: json("added_tokens.json")?,
            chat_templates: files.map(template).collect::<Result<_>>()?,
        })
    }

    fn node(&self) -> Node<'_> {
        Node::new(&self.tokenizer, CONFIG)
    }

    /// The class whose code holds what a bare vocabulary leaves out: "bert" for `BertTokenizerFast`.
    fn family(&self) -> Option<String> {
        let name = self.tokenizer["tokenizer_class"]
            .as_str()
            .or(self.model["model_type"].as_str())?;
        Some(name.split("Tokenizer").next()?.to_lowercase())
    }

    /// Adds the special tokens, roles and chat templates that the folder declares.
    pub fn apply(self, spec: &mut Spec, format: Format) -> Result<()> {
        let config = self.node();
        // Classes such as T5's frame texts and number tokens in code. Llama's kind declares it all.
        let declared = config.has("add_bos_token") || config.has("add_eos_token");
        let in_code = |family: &String| {
            !["llama", "gemma", "mistral"]
                .iter()
                .any(|known| family.starts_with(known))
        };
        if let (Format::SentencePiece, false, Some(family)) =
            (format, declared, self.family().filter(in_code))
        {
            return needs_tokenizer_json(format!(
                "the tokenizer class {family:?} (unlike its .model file alone)"
            ));
        }
        // Files that hold `added_tokens_decoder` supersede the two older ones.
        let modern = config.has("added_tokens_decoder");
        let mut tokens = Vec::new();
        if modern {
            for (id, token) in config.at("added_tokens_decoder").fields() {
                let id = id
                    .parse()
                    .map_err(|_| token.error("the key must be an id"))?;
                tokens.push(AddedToken {
                    id,
                    ..added::read(&token)?
                });
            }
        } else {
            for (content, id) in Node::new(&self.added_tokens, "added_tokens.json").fields() {
                tokens.push(AddedToken {
                    special: false,
                    normalized: true,
                    ..special(content, id.read()?)
                });
            }
        }
        tokens.sort_by_key(|token| token.id);
        // What the main file says of a token stands, and the pieces of a model are not added to it.
        let known: HashMap<_, _> = spec
            .added
            .iter()
            .map(|token| (token.content.clone(), token.id))
            .collect();
        tokens.retain(|token| match spec.vocab.kind(token.id) {
            _ if format == Format::TokenizerJson && known.contains_key(&token.content) => false,
            Some(Kind::Unknown) => false,
            Some(Kind::UserDefined) => token.special,
            _ => true,
        });
        if let Some(token) = tokens
            .iter()
            .find(|token| known.get(&token.content).is_some_and(|&id| id != token.id))
        {
            return Err(config.error(format!(
                "{:?} is given a second id, {}",
                token.content, token.id
            )));
        }
        added::declare(spec, tokens)?;

        let older = Node::new(&self.special_tokens, "special_tokens_map.json");
        let mut named: BTreeMap<_, _> = config.fields().into_iter().collect();
        named.extend(older.fields().into_iter().filter(|_| !modern));
        let mut specials = Vec::new();
        for (key, node) in named {
            if let Some(role) = key.strip_suffix("_token") {
                specials.push((Some(role), node));
            } else if matches!(key, "additional_special_tokens" | "extra_special_tokens") {
                specials.extend(
                    node.items()
                        .unwrap_or_default()
                        .into_iter()
                        .map(|node| (None, node)),
                );
                let fields = node.fields().into_iter();
                specials.extend(fields.map(|(key, node)| (key.strip_suffix("_token"), node)));
            }
        }
        mark_special(spec, specials)?;
        for role in ["bos", "eos", "pad"] {
            let id = self.model[format!("{role}_token_id")].as_u64();
            if let Some(token) = spec
                .added
                .iter()
                .find(|token| token.special && Some(token.id.into()) == id)
            {
                spec.metadata.roles.entry(role.into()).or_insert(token.id);
            }
        }
        if format != Format::TokenizerJson {
            add_bos_and_eos(spec, &config)?;
        }

        let inline = config.at("chat_template");
        let templates = &mut spec.metadata.chat_templates;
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
        role.map_or(usize::MAX, |role| {
            ORDER.iter().take_while(|&&known| known != role).count()
        })
    });
    let places: HashMap<_, _> = spec
        .added
        .iter()
        .map(|token| token.content.clone())
        .zip(0..)
        .collect();
    let (mut new, mut roles) = (Vec::new(), Vec::new());
    for (role, node) in named {
        let token = match node.value {
            Value::String(content) => special(content, 0),
            Value::Object(_) => AddedToken {
                special: true,
                ..added::read(&node)?
            },
            _ => continue,
        };
        roles.extend(role.map(|role| (role, token.content.clone())));
        let kind = spec
            .vocab
            .id(token.content.as_bytes())
            .and_then(|id| spec.vocab.kind(id));
        match places.get(&token.content) {
            Some::<&usize>(&place) => spec.added[place].special = true,
            None if kind == Some(Kind::Unknown) => {}
            None => new.push(token),
        }
    }
    added::number(spec, new, added::id_bound(spec))?;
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
        let token = |id| Slot::Token { id, type_id };
        [
            bos.map(token),
            Some(Slot::Text { index, type_id }),
            eos.map(token),
        ]
        .into_iter()
        .flatten()
    };
    if bos.or(eos).is_some() && spec.template.ids().next().is_none() {
        spec.template.single = framed(0).collect();
        spec.template.pair = framed(0).chain(framed(1)).collect();
    }
    Ok(())
}

/// Marks as special those of a family's usual tokens that the vocabulary has.
fn usual_tokens(spec: &mut Spec, usual: &[(&str, &str)]) -> Result<()> {
    for &(role, token) in usual {
        if let Some(id) = spec.vocab.id_of_spelled(token) {
            // RoBERTa's mask takes the place of a word, with the space before it.
            let lstrip = token == "<mask>";
            added::declare(
                spec,
                vec![AddedToken {
                    lstrip,
                    ..special(token, id)
                }],
            )?;
            spec.metadata.roles.insert(role.into(), id);
        }
    }
    Ok(())
}

/// Frames texts with the tokens that have the roles "cls" and "sep".
fn frame(spec: &mut Spec, roberta: bool) {
    let roles = &spec.metadata.roles;
    if let (Some(&cls), Some(&sep)) = (roles.get("cls"), roles.get("sep")) {
        (spec.template.single, spec.template.pair) = steps::frame(cls, sep, roberta);
    }
}

fn needs_tokenizer_json<T>(what: impl std::fmt::Display) -> Result<T> {
    Err(Error::Unsupported(format!(
        "{what} is supported only with a tokenizer.json"
    )))
}

/// BERT's vocabulary: a token on each line, whose number is its id.
pub fn read_vocab_txt(text: &str, lowercase: Option<bool>, config: &Config) -> Result<Spec> {
    const BERTS: &str = "bert distilbert electra mobilebert convbert squeezebert layoutlm lxmert";
    if let Some(family) = config
        .family()
        .filter(|family| BERTS.split(' ').all(|bert| bert != family))
    {
        return needs_tokenizer_json(format!("the tokenizer class {family:?}"));
    }
    let lines = || text.trim_ascii_end().lines().zip(0u32..);
    if let Some((_, id)) = lines().find(|(line, _)| line.is_empty()) {
        let problem =
            "it is blank, which would shift every later id; remove it or put a token there";
        return Err(Error::format(format!("line {}", id + 1), problem));
    }
    // Of equal lines, the last counts.
    let ids: HashMap<_, _> = lines().map(|(line, id)| (line.trim_end(), id)).collect();
    let mut vocab = Vocab::new(false);
    for (line, id) in lines().filter(|(line, id)| ids[line.trim_end()] == *id) {
        vocab.insert_spelled(id, line.trim_end())?;
    }
    let unk = vocab.id(b"[UNK]");
    unk.ok_or_else(|| Error::format("vocabulary", "no line is [UNK] alone"))?;
    let cased = ids.keys().any(|word| {
        !word.starts_with(['[', '<']) && word.bytes().any(|byte| byte.is_ascii_uppercase())
    });
    let options = config.node();
    if !options.get_or("do_basic_tokenize", true)? {
        return needs_tokenizer_json("do_basic_tokenize: false");
    }
    let prefix = String::from("##");
    let mut spec = Spec {
        normalizers: vec![Normalizer::Bert {
            clean_text: true,
            handle_chinese_chars: options.get_or("tokenize_chinese_chars", true)?,
            strip_accents: options.get("strip_accents")?,
            lowercase: lowercase
                .or(options.get("do_lower_case")?)
                .unwrap_or(!cased),
        }],
        pre_tokenizers: vec![PreTokenizer::Bert],
        decoders: Some(vec![Decoder::WordPiece {
            prefix: prefix.clone(),
            cleanup: true,
        }]),
        ..Spec::new(
            vocab,
            Model::WordPiece(WordPiece {
                unk,
                prefix,
                max_chars: 100,
            }),
        )
    };
    usual_tokens(
        &mut spec,
        &[
            ("pad", "[PAD]"),
            ("unk", "[UNK]"),
            ("cls", "[CLS]"),
            ("sep", "[SEP]"),
            ("mask", "[MASK]"),
        ],
    )?;
    frame(&mut spec, false);
    Ok(spec)
}

/// GPT-2's pair of files, of which `path` is the vocabulary.
pub fn read_vocab_json(text: &str, path: &Path, config: &Config) -> Result<Spec> {
    let vocab = node::parse::<Entries>(text)?.vocab(true)?;
    check_distinct(&vocab)?;
    if vocab.id(b" ").is_none() || vocab.id(b"a</w>").is_some() {
        return needs_tokenizer_json("a vocabulary other than GPT-2's byte-level kind");
    }
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let merges = path.with_file_name(match name.strip_suffix("vocab.json") {
        Some(prefix) => format!("{prefix}merges.txt"),
        None if name == "encoder.json" => "vocab.bpe".into(),
        None => "merges.txt".into(),
    });
    let mut pairs = Pairs::default();
    for (line, number) in read_text(&merges)?
        .lines()
        .map(str::trim_ascii)
        .zip(1..)
        .filter(|line| !line.0.is_empty())
    {
        let place = || format!("{}: line {number}", merges.display());
        pairs
            .push_line(line)
            .map_err(|problem| Error::format(place(), problem))?;
    }
    let merges = Merges::Listed(pairs.resolve(&vocab, "")?);
    let add_prefix_space = config.node().get_or("add_prefix_space", false)?;
    let mut spec = Spec {
        pre_tokenizers: vec![PreTokenizer::ByteLevel {
            add_prefix_space,
            use_regex: true,
        }],
        decoders: Some(vec![Decoder::ByteLevel]),
        ..Spec::new(
            vocab,
            Model::Bpe(Bpe {
                merges,
                ..Bpe::default()
            }),
        )
    };
    let usual = [
        ("eos", "<|endoftext|>"),
        ("bos", "<s>"),
        ("eos", "</s>"),
        ("pad", "<pad>"),
        ("unk", "<unk>"),
        ("mask", "<mask>"),
    ];
    usual_tokens(&mut spec, &usual)?;
    match config.family().as_deref() {
        None | Some("gpt2" | "gpt_neo" | "gptj" | "codegen") => {}
        Some("roberta" | "bart" | "longformer") => {
            usual_tokens(&mut spec, &[("cls", "<s>"), ("sep", "</s>")])?;
            frame(&mut spec, true);
            spec.template.trims.push(add_prefix_space);
        }
        Some("qwen2") => {
            spec.normalizers.push(Normalizer::Nfc);
            spec.pre_tokenizers = vec![
                PreTokenizer::Split {
                    pattern: Pattern::Oniguruma(known::QWEN.into()),
                    behavior: Behavior::Isolated,
                    invert: false,
                },
                PreTokenizer::ByteLevel {
                    add_prefix_space,
                    use_regex: false,
                },
            ];
        }
        Some(family) => return needs_tokenizer_json(format!("the tokenizer class {family:?}")),
    }
    Ok(spec)
}

/// Writes `tokenizer.json`, and beside it what `AutoTokenizer` needs.
pub fn write(spec: &Spec, folder: &Path, tokenizer_json: &[u8]) -> Result<()> {
    let entry = |token: &AddedToken| {
        let mut entry = describe::added_token(token);
        entry.as_object_mut().map(|fields| fields.remove("id"));
        (token.id.to_string(), entry)
    };
    let mut config = json!({
        "tokenizer_class": "PreTrainedTokenizerFast",
        "clean_up_tokenization_spaces": false,
        "added_tokens_decoder": spec.added.iter().map(entry).collect::<Value>(),
    });
    let roles = &spec.metadata.roles;
    for (role, &id) in roles {
        config[format!("{role}_token")] = json!(added::token_of(spec, id));
    }
    let others = spec
        .added
        .iter()
        .filter(|token| token.special && roles.values().all(|&id| id != token.id));
    config["additional_special_tokens"] = others.map(|token| &*token.content).collect();
    if spec
        .template
        .pair
        .iter()
        .any(|slot| matches!(slot, Slot::Token { type_id: 1.., .. }))
    {
        config["model_input_names"] = json!(["input_ids", "token_type_ids", "attention_mask"]);
    }

    let templates = &spec.metadata.chat_templates;
    let lone = templates.get("default").filter(|_| templates.len() == 1);
    let template_file = folder.join(CHAT_TEMPLATE);
    if let Some(template) = lone {
        config["chat_template"] = json!(template);
    } else if !templates.is_empty() {
        config["chat_template"] = templates
            .iter()
            .map(|(name, template)| json!({"name": name, "template": template}))
            .collect();
    }
    if template_file.exists() && Config::read(folder)?.chat_templates != *templates {
        let problem = "it would override this tokenizer's chat template; remove it first";
        return Err(Error::Invalid(format!(
            "{}: {problem}",
            template_file.display()
        )));
    }
    std::fs::create_dir_all(folder).map_err(Error::io(folder))?;
    write_atomically(&folder.join(MODEL_FILES[0]), tokenizer_json)?;
    write_atomically(&folder.join(CONFIG), format!("{config:#}\n").as_bytes())
}
