//! The tokens that a folder declares: added tokens, roles, and BOS and EOS around each text.

use std::collections::{BTreeMap, HashMap};

use serde_json::{Value, json};

use super::{ADDED_TOKENS, FolderConfig, SPECIAL_TOKENS};
use crate::Result;
use crate::formats::Format;
use crate::formats::families::{self, Family};
use crate::formats::json::JsonNode;
use crate::formats::tokenizer_json::read_added_token;
use crate::spec::{AddedToken, Spec, TemplateSlot};
use crate::vocab::TokenKind;

/// A token that the configuration calls special.
struct NamedToken<'a> {
    role: Option<&'a str>,
    /// Its text, or an object with its text and options.
    node: JsonNode<'a>,
}

/// Adds the tokens that the folder lists with their ids. `format` is that of its vocabulary.
pub fn add_listed(spec: &mut Spec, folder: &FolderConfig, format: Format) -> Result<()> {
    let config = folder.node();
    let mut tokens = Vec::new();
    if folder.has_token_table() {
        for (id, token) in config.at("added_tokens_decoder").fields() {
            let id = id.parse().map_err(|_| token.error("the key must be an id"))?;
            tokens.push(AddedToken { id, ..read_added_token(&token)? });
        }
    } else {
        for (content, id) in JsonNode::new(&folder.added_tokens, ADDED_TOKENS).fields() {
            let token = AddedToken::special(content, id.read()?);
            tokens.push(AddedToken { special: false, normalized: true, ..token });
        }
    }
    tokens.sort_by_key(|token| token.id);
    // What `tokenizer.json` says of a token stands. A SentencePiece model matches its own unknown
    // and user-defined pieces, so they do not become added tokens unless they are special.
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
    spec.add_with_own_ids(tokens)
}

/// Gives tokens their roles, and makes special those that the files name as such.
pub fn give_roles(spec: &mut Spec, folder: &FolderConfig, format: Format) -> Result<()> {
    let family = families::of_folder(folder, format).map(|class| class.family);
    let roles = family.map_or(&[][..], |family| family.roles);
    spec.give_roles(roles.iter().map(|&(role, token)| (role, token.into())).collect());
    let defaults = family.filter(|_| format != Format::TokenizerJson).map(default_fields);
    let defaults = defaults.unwrap_or_default();
    let mut named: BTreeMap<_, _> = JsonNode::new(&defaults, "").fields().into_iter().collect();
    let older = JsonNode::new(&folder.special_tokens, SPECIAL_TOKENS);
    named.extend(folder.node().fields());
    named.extend(older.fields().into_iter().filter(|_| !folder.has_token_table()));
    let mut specials = Vec::new();
    for (key, node) in named {
        if let Some(role) = key.strip_suffix("_token") {
            specials.push(NamedToken { role: Some(role), node });
        } else if matches!(key, "additional_special_tokens" | "extra_special_tokens") {
            // Either a list of tokens, or an object that gives them roles.
            for node in node.items().unwrap_or_default() {
                specials.push(NamedToken { role: None, node });
            }
            for (key, node) in node.fields() {
                specials.push(NamedToken { role: key.strip_suffix("_token"), node });
            }
        }
    }
    mark_special(spec, specials)?;
    // The model's configuration fills in the roles that are still open.
    for role in ["bos", "eos", "pad"] {
        let id = folder.model[format!("{role}_token_id")].as_u64();
        if let Some(token) =
            spec.added.iter().find(|token| token.special && Some(token.id.into()) == id)
        {
            spec.metadata.roles.entry(role.into()).or_insert(token.id);
        }
    }
    Ok(())
}

/// A class's default tokens, as the fields of a configuration.
fn default_fields(family: &Family) -> Value {
    let field = |&(role, token): &(&str, &str)| match family.mask_lstrip && role == "mask" {
        true => (
            format!("{role}_token"),
            json!({"content": token, "lstrip": true, "normalized": false}),
        ),
        false => (format!("{role}_token"), json!(token)),
    };
    let mut fields: Value = family.roles.iter().map(field).collect();
    fields["additional_special_tokens"] = family.extra_tokens.split_whitespace().collect();
    fields
}

/// Makes the named tokens special and gives them their roles. Like transformers, it adds those that
/// the vocabulary lacks: first the ones with roles, in a fixed order.
fn mark_special(spec: &mut Spec, mut named: Vec<NamedToken>) -> Result<()> {
    const ORDER: [&str; 7] = ["bos", "eos", "unk", "sep", "pad", "cls", "mask"];
    named.sort_by_key(|token| {
        token
            .role
            .map_or(usize::MAX, |role| ORDER.iter().take_while(|&&known| known != role).count())
    });
    let places: HashMap<String, usize> =
        spec.added.iter().map(|token| token.content.clone()).zip(0..).collect();
    let mut new = Vec::new();
    let mut roles = Vec::new();
    for NamedToken { role, node } in named {
        let token = match node.value {
            Value::String(content) => AddedToken::special(content, 0),
            Value::Object(_) => AddedToken { special: true, ..read_added_token(&node)? },
            _ => continue,
        };
        roles.extend(role.map(|role| (role, token.content.clone())));
        let kind = spec.vocab.id(token.content.as_bytes()).and_then(|id| spec.vocab.kind(id));
        match places.get(&token.content) {
            Some(&place) => spec.added[place].special = true,
            None if kind == Some(TokenKind::Unknown) => {}
            None => new.push(token),
        }
    }
    spec.add_numbering_from(new, spec.id_bound())?;
    spec.give_roles(roles);
    Ok(())
}

/// Makes a template of `add_bos_token` and `add_eos_token`, unless `spec` has one that adds tokens.
pub fn add_bos_and_eos(spec: &mut Spec, config: &JsonNode) -> Result<()> {
    let asked = |role: &str| {
        let node = config.at(&format!("add_{role}_token"));
        match (node.read()?, spec.metadata.roles.get(role)) {
            (Some(true), None) => Err(node.error(format!("there is no {role}_token"))),
            (wanted, id) => Ok(id.copied().filter(|_| wanted == Some(true))),
        }
    };
    let bos = asked("bos")?;
    let eos = asked("eos")?;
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
