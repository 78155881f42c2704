//! `tokenizer_config.json`: keeping its fields when a folder is loaded, and writing them again.

use std::collections::{BTreeMap, HashSet};

use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use super::{InputDefaults, python_json};
use crate::Result;
use crate::formats::families::{self, Family, GENERIC_CLASS};
use crate::formats::json;
use crate::spec::{AddedToken, PreTokenizerSpec, Settings, Spec, TemplateSlot};

const CLASS: &str = "tokenizer_class";
const INPUT_NAMES: &str = "model_input_names";
const CLEAN_UP: &str = "clean_up_tokenization_spaces";
/// The list of special tokens, by its names in transformers 4 and 5.
const ADDITIONAL: &str = "additional_special_tokens";
const EXTRA: &str = "extra_special_tokens";

/// The fields of a `tokenizer_config.json`, without those that a spec holds in another form and
/// those that name the files beside it.
pub fn read(text: &str) -> Result<Settings> {
    let mut settings = Settings::default();
    for (key, raw) in json::parse::<BTreeMap<String, &RawValue>>(text)? {
        let names_files = key.ends_with("_file") || key == "fast_tokenizer_files";
        if names_files || key == "added_tokens_decoder" || key == "chat_template" {
            continue;
        }
        let text = python_json::standard(raw.get(), python_json::LARGEST);
        let value: Value = json::parse(&text)?;
        match value {
            // Kept as text, since a number in it may be too large for Rust.
            _ if value.is_number() || text != raw.get() => {
                settings.config.insert(key, raw.get().into());
            }
            // A role, which the spec holds.
            Value::String(_) | Value::Object(_) if key.ends_with("_token") => {}
            value => settings.set(&key, value),
        }
    }
    Ok(settings)
}

/// Adds what `special_tokens_map.json` says that a spec does not hold: the list of special tokens,
/// and the roles that are null.
pub fn take_older_file(settings: &mut Settings, older: &Value) {
    if older.get(ADDITIONAL).is_some() {
        let own = settings.get(ADDITIONAL);
        let mut seen = HashSet::new();
        let all = contents(&own).chain(contents(&older[ADDITIONAL]));
        settings.set(ADDITIONAL, Value::from_iter(all.filter(|token| seen.insert(*token))));
    }
    for (key, _) in older.as_object().into_iter().flatten().filter(|(_, token)| token.is_null()) {
        settings.set(key, Value::Null);
    }
}

/// Gives `spec` a folder's settings, with what its `config.json` implies, since that file is the
/// model's and is not saved. What `write` supplies by itself is left out, so that a tokenizer is the
/// same after a trip through a folder.
pub fn keep(spec: &mut Spec, mut settings: Settings, model: &Value) {
    if settings.get(CLASS).is_null() {
        let stated = model[CLASS].as_str().map(String::from);
        if let Some(class) = stated.or_else(|| families::class_of(model["model_type"].as_str()?)) {
            settings.set(CLASS, class);
        }
    }
    if spec.metadata.truncation.as_ref().is_some_and(|stored| stored["direction"] == "Left") {
        settings.config.entry("truncation_side".into()).or_insert(json!("left").to_string());
    }
    let stated_names = settings.config.remove(INPUT_NAMES).filter(|names| names != "null");
    spec.metadata.settings = settings.clone();
    let implied = input_names(InputDefaults::of(spec).type_ids);
    let of_model = || Some(input_names(families::model_takes_type_ids(spec, model)?).to_string());
    settings.config.extend(stated_names.or_else(of_model).map(|names| (INPUT_NAMES.into(), names)));

    if !settings.config.is_empty() {
        let list = settings.get(list_key(&settings));
        let listed: HashSet<_> = contents(&list).collect();
        let unlisted = without_role(spec).filter(|token| !listed.contains(token));
        settings.unlisted = unlisted.map(String::from).collect();
    }
    // What `write` would supply anyway.
    let supplied = [
        (CLASS, json!(GENERIC_CLASS)),
        (CLEAN_UP, json!(false)),
        (INPUT_NAMES, implied),
        (ADDITIONAL, special_list(spec, &Value::Null, &settings.unlisted)),
    ];
    for (key, value) in supplied {
        if settings.get(key) == value {
            settings.config.remove(key);
        }
    }
    // If a role's token is removed later, the class would bring back its default. A null prevents
    // that, and `write` overwrites it while the role has a token.
    for role in spec.metadata.roles.keys() {
        let key = format!("{role}_token");
        if settings.config.contains_key(CLASS) {
            settings.set(&key, Value::Null);
        } else {
            settings.config.remove(&key);
        }
    }
    spec.metadata.settings = settings;
}

/// The value of `model_input_names`.
fn input_names(type_ids: bool) -> Value {
    match type_ids {
        true => json!(["input_ids", "token_type_ids", "attention_mask"]),
        false => json!(["input_ids", "attention_mask"]),
    }
}

/// The field under which the folder lists its special tokens.
fn list_key(settings: &Settings) -> &'static str {
    if contents(&settings.get(EXTRA)).next().is_some() { EXTRA } else { ADDITIONAL }
}

/// A token is written as its text, or as an object with its options.
fn content(token: &Value) -> Option<&str> {
    token.as_str().or(token["content"].as_str())
}

/// The text of each token in a list.
fn contents(list: &Value) -> impl Iterator<Item = &str> {
    list.as_array().into_iter().flatten().filter_map(content)
}

fn specials(spec: &Spec) -> impl Iterator<Item = &AddedToken> {
    spec.added.iter().filter(|token| token.special)
}

/// The text of each special token that has no role.
fn without_role(spec: &Spec) -> impl Iterator<Item = &str> {
    let with_role: HashSet<u32> = spec.metadata.roles.values().copied().collect();
    specials(spec).filter(move |token| !with_role.contains(&token.id)).map(|token| &*token.content)
}

/// What remains of the folder's list of special tokens, and then those added since.
fn special_list(spec: &Spec, old: &Value, unlisted: &[String]) -> Value {
    let present: HashSet<_> = specials(spec).map(|token| &*token.content).collect();
    let known: HashSet<_> = contents(old).chain(unlisted.iter().map(String::as_str)).collect();
    let kept = contents(old).filter(|token| present.contains(token));
    kept.chain(without_role(spec).filter(|token| !known.contains(token))).collect()
}

/// The roles and the list of special tokens, as `special_tokens_map.json` has them.
pub fn special_tokens(spec: &Spec) -> Value {
    let settings = &spec.metadata.settings;
    let role = |(role, &id)| (format!("{role}_token"), json!(spec.name_of(id)));
    let mut fields: Value = spec.metadata.roles.iter().map(role).collect();
    let key = list_key(settings);
    fields[key] = special_list(spec, &settings.get(key), &settings.unlisted);
    fields
}

/// The content of `tokenizer_config.json`, to stand beside a `tokenizer.json`.
pub fn write(spec: &Spec) -> Vec<u8> {
    let mut settings = spec.metadata.settings.clone();
    let defaults = InputDefaults::of(spec);
    for (key, value) in [(CLEAN_UP, json!(false)), (INPUT_NAMES, input_names(defaults.type_ids))] {
        settings.config.entry(key.into()).or_insert(value.to_string());
    }
    choose_class(spec, defaults, &mut settings);
    with_tokens_and_templates(spec, &settings)
}

/// The content of `tokenizer_config.json`, to stand beside the files that the class itself reads.
pub fn write_for_own_class(spec: &Spec) -> Vec<u8> {
    with_tokens_and_templates(spec, &spec.metadata.settings)
}

/// `settings` as a file, with the fields that are made from the spec.
fn with_tokens_and_templates(spec: &Spec, settings: &Settings) -> Vec<u8> {
    let mut fields = special_tokens(spec);
    if let Value::Object(mut named) = settings.get(EXTRA) {
        let present: HashSet<_> = specials(spec).map(|token| &*token.content).collect();
        named.retain(|_, token| content(token).is_some_and(|token| present.contains(token)));
        fields[EXTRA] = named.into();
    }
    let entry = |token: &AddedToken| {
        // `tokenizer.json` says in its own way how the text runs on across a token.
        let mut entry = json!(AddedToken { inline: false, ..token.clone() });
        entry.as_object_mut().map(|fields| fields.remove("id"));
        (token.id.to_string(), entry)
    };
    fields["added_tokens_decoder"] = spec.added.iter().map(entry).collect();
    let templates = &spec.metadata.chat_templates;
    if let Some(lone) = templates.get("default").filter(|_| templates.len() == 1) {
        fields["chat_template"] = json!(lone);
    } else if !templates.is_empty() {
        let entry = |(name, template)| json!({"name": name, "template": template});
        fields["chat_template"] = templates.iter().map(entry).collect();
    }

    to_json(settings, &fields)
}

/// The kept `settings` and the `fields` made from the spec, which win, as one sorted JSON object.
fn to_json(settings: &Settings, fields: &Value) -> Vec<u8> {
    #[derive(serde::Serialize)]
    #[serde(untagged)]
    enum ConfigField<'a> {
        Kept(Box<RawValue>),
        Made(&'a Value),
    }
    let kept = settings.config.iter().map(|(key, text)| {
        let raw = RawValue::from_string(text.clone()).or_else(|_| to_raw_value(text));
        (key, ConfigField::Kept(raw.expect("a string is JSON")))
    });
    let made = fields
        .as_object()
        .into_iter()
        .flatten()
        .map(|(key, value)| (key, ConfigField::Made(value)));
    let all: BTreeMap<_, _> = kept.chain(made).collect();
    let mut text = serde_json::to_vec_pretty(&all).expect("all keys are strings");
    text.push(b'\n');
    text
}

/// Keeps the class if it gives the spec's ids. Otherwise names the generic class, and spells out
/// the defaults that the old one implied.
fn choose_class(spec: &Spec, defaults: InputDefaults, settings: &mut Settings) {
    // A folder's own code reads its own files, and not the `tokenizer.json` that is saved.
    match settings.get("auto_map") {
        Value::Object(mut classes) if classes.keys().any(|key| key != "AutoTokenizer") => {
            classes.remove("AutoTokenizer");
            settings.set("auto_map", classes);
        }
        _ => {
            settings.config.remove("auto_map");
        }
    }
    if let Some(family) = families::of_spec(spec).filter(|_| families::class_fits(spec)) {
        return overrule_defaults(spec, family, settings);
    }
    settings.set(CLASS, GENERIC_CLASS);
    if defaults.pads_left {
        settings.set("padding_side", "left");
    }
    // transformers 4 overwrites the file's value with this one.
    if let [PreTokenizerSpec::ByteLevel { add_prefix_space, .. }] = spec.pre_tokenizers[..]
        && settings.get("add_prefix_space").as_bool().unwrap_or(false) != add_prefix_space
    {
        settings.set("add_prefix_space", add_prefix_space);
    }
}

/// States what the class would otherwise take from its defaults, where the spec differs from them.
fn overrule_defaults(spec: &Spec, family: &Family, settings: &mut Settings) {
    for (role, _) in
        family.roles.iter().filter(|(role, _)| !spec.metadata.roles.contains_key(*role))
    {
        settings.set(&format!("{role}_token"), Value::Null);
    }
    let single = &spec.template.single;
    for (role, slot) in [("bos", single.first()), ("eos", single.last())] {
        let key = format!("add_{role}_token");
        let id = slot.and_then(TemplateSlot::id);
        let is_added = id.is_some() && id == spec.metadata.roles.get(role).copied();
        let implied = settings.get(&key).as_bool().or(family.default_of(&key));
        if family.reframes.contains(&role) && implied == Some(!is_added) {
            settings.set(&key, is_added);
        }
    }
}
