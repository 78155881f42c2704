//! The tokens that a folder calls special, and their roles. They come from its class's defaults,
//! then `tokenizer_config.json`, then `special_tokens_map.json`, each over those before it.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::{FolderConfig, SPECIAL_TOKENS};
use crate::Result;
use crate::formats::Format;
use crate::formats::families::{self, Family, FamilyName};
use crate::formats::json::JsonNode;
use crate::formats::tokenizer_json::read_added_token;
use crate::spec::{AddedToken, Spec};
use crate::vocab::TokenKind;

/// The roles that every class has, in the order in which their tokens get new ids.
const USUAL_ROLES: [&str; 7] = ["bos", "eos", "unk", "sep", "pad", "cls", "mask"];

/// The special tokens that a folder names.
#[derive(Default)]
struct NamedTokens {
    /// Each role's token. `None` says that no token has the role.
    roles: HashMap<String, Option<AddedToken>>,
    /// The other roles, in the order in which their tokens get new ids. It may have repeats.
    other_roles: Vec<String>,
    /// The tokens without a role.
    list: Vec<AddedToken>,
}

/// Gives tokens their roles, and makes special those that the folder names as such.
pub fn give_roles(spec: &mut Spec, folder: &FolderConfig, format: Format) -> Result<()> {
    // Some byte-level models name Llama's class, whose tokens mean nothing in their vocabulary.
    let is_misnamed =
        |family: &Family| family.format == Format::SentencePiece && spec.vocab.is_byte_level();
    let family = families::of_folder(folder, format).map(|class| class.family);
    let family = family.filter(|family| !is_misnamed(family));
    let mut named = NamedTokens::default();
    named.read(&folder.node(), &folder.extra_order, family)?;
    if !folder.has_token_table() {
        named.read(&JsonNode::new(&folder.special_tokens, SPECIAL_TOKENS), &[], family)?;
    }
    if let Some(family) = family {
        // For most types of decoder-only model, whose classes are those that reframe, transformers 5
        // takes `tokenizer.json` without a class unless the folder names one.
        let adds_missing = format != Format::TokenizerJson
            || family.reframes.is_empty()
            || matches!(folder.family_name(), Some(FamilyName::Class(_)));
        named.add_defaults(family, |token| {
            adds_missing
                || spec.vocab.id_of_spelled(token).is_some()
                || spec.added.iter().any(|added| added.content == token)
        });
    }
    mark_special(spec, folder, format, named.in_order())?;

    let tokens = named.roles.iter().filter_map(|(role, token)| Some((role, token.as_ref()?)));
    spec.give_roles(tokens.map(|(role, token)| (&**role, token.content.clone())).collect());
    spec.metadata.roles.retain(|role, _| !matches!(named.roles.get(role), Some(None)));
    // A class knows whether its texts have a BOS or an EOS. Models' files often give them any id.
    let open: &[&str] = if family.is_some() { &["pad"] } else { &["bos", "eos", "pad"] };
    for role in open.iter().filter(|&&role| !named.roles.contains_key(role)) {
        take_from_model(spec, folder, role);
    }
    Ok(())
}

impl NamedTokens {
    /// Reads one file. `order` is that of the keys of its `extra_special_tokens`, where known.
    fn read(&mut self, file: &JsonNode, order: &[String], family: Option<&Family>) -> Result<()> {
        self.other_roles.extend(order.iter().map(|key| role_of(key).into()));
        let extra = file.at("extra_special_tokens");
        let fields = file.fields().into_iter().filter(|(key, _)| key.ends_with("_token"));
        for (key, node) in fields.chain(extra.fields()) {
            let role = role_of(key);
            let token = read_token(&node, takes_space(family, role))?;
            // Options such as `add_bos_token` have names like those of roles.
            if token.is_some() || node.value.is_null() {
                self.roles.insert(role.into(), token);
                self.other_roles.push(role.into());
            }
        }
        for list in [file.at("additional_special_tokens"), extra] {
            for node in list.items().unwrap_or_default() {
                self.list.extend(read_token(&node, false)?);
            }
        }
        Ok(())
    }

    /// Fills what the files leave open with those of the class's tokens that `counts` accepts.
    fn add_defaults(&mut self, family: &Family, counts: impl Fn(&str) -> bool) {
        for &(role, token) in family.roles.iter().filter(|(_, token)| counts(token)) {
            let lstrip = takes_space(Some(family), role);
            let token = AddedToken { lstrip, ..AddedToken::special(token, 0) };
            self.roles.entry(role.into()).or_insert(Some(token));
            self.other_roles.push(role.into());
        }
        if self.list.is_empty() {
            let tokens = family.extra_tokens.split_whitespace().filter(|token| counts(token));
            self.list.extend(tokens.map(|token| AddedToken::special(token, 0)));
        }
    }

    /// Each token once, in the order in which transformers numbers those that are new.
    fn in_order(&self) -> Vec<AddedToken> {
        let of_role = |role: &str| self.roles.get(role)?.as_ref();
        let usual = USUAL_ROLES.into_iter().filter_map(of_role);
        let others = self.other_roles.iter().filter_map(|role| of_role(role));
        let mut seen = HashSet::new();
        let all = usual.chain(&self.list).chain(others);
        all.filter(|token| seen.insert(&token.content)).cloned().collect()
    }
}

fn role_of(key: &str) -> &str {
    key.strip_suffix("_token").unwrap_or(key)
}

/// Whether a role's token, if it is given as mere text, takes in the space before it.
fn takes_space(family: Option<&Family>, role: &str) -> bool {
    role == "mask" && family.is_some_and(|family| family.mask_lstrip)
}

/// A token is written as its text, or as an object with its flags. `lstrip` is for the former.
fn read_token(node: &JsonNode, lstrip: bool) -> Result<Option<AddedToken>> {
    Ok(match node.value {
        Value::String(text) => Some(AddedToken { lstrip, ..AddedToken::special(text, 0) }),
        Value::Object(_) => Some(AddedToken { special: true, ..read_added_token(node)? }),
        _ => None,
    })
}

/// Makes `tokens` special, and adds those that the vocabulary lacks. A token keeps the flags that
/// `tokenizer.json` or `added_tokens_decoder` gave it.
fn mark_special(
    spec: &mut Spec,
    folder: &FolderConfig,
    format: Format,
    tokens: Vec<AddedToken>,
) -> Result<()> {
    let places: HashMap<String, usize> =
        spec.added.iter().map(|token| token.content.clone()).zip(0..).collect();
    let flags_are_settled = format == Format::TokenizerJson || folder.has_token_table();
    let mut new = Vec::new();
    for token in tokens {
        let kind = spec.vocab.id(token.content.as_bytes()).and_then(|id| spec.vocab.kind(id));
        match places.get(&token.content) {
            Some(&place) if flags_are_settled => spec.added[place].special = true,
            Some(&place) => {
                let old = &mut spec.added[place];
                old.special = true;
                old.normalized = token.normalized;
                old.lstrip |= token.lstrip;
                old.rstrip |= token.rstrip;
                old.single_word |= token.single_word;
            }
            None if kind == Some(TokenKind::Unknown) => {}
            None => new.push(token),
        }
    }
    spec.add_numbering_from(new, spec.id_bound())
}

/// Lets the model's `config.json` give a role that is still open. transformers does not, so a chat
/// template that asks for the role must find it empty.
fn take_from_model(spec: &mut Spec, folder: &FolderConfig, role: &str) {
    let variable = format!("{role}_token");
    if spec.metadata.chat_templates.values().any(|source| source.contains(&variable)) {
        return;
    }
    let id = folder.model[format!("{variable}_id")].as_u64();
    let has_id = |token: &&AddedToken| token.special && Some(token.id.into()) == id;
    if let Some(token) = spec.added.iter().find(has_id) {
        spec.metadata.roles.entry(role.into()).or_insert(token.id);
    }
}
