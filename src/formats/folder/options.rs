//! The options of `tokenizer_config.json` that change the pipeline of a `tokenizer.json`.
//!
//! An option counts if some version of the folder's class obeys it. A class's default counts only
//! where every version lets it override the file.

use super::{FolderConfig, prefix_space};
use crate::Result;
use crate::formats::Format;
use crate::formats::families::{self, ClassOptions};
use crate::spec::{Behavior, NormalizerSpec, PreTokenizerSpec, Spec, Template, TemplateSlot};
use crate::text::regex::Pattern;

/// A folder's options, as its class reads them.
#[derive(Clone, Copy)]
pub struct FolderOptions<'a> {
    pub folder: &'a FolderConfig,
    /// `None` if the table of families lacks the class.
    pub class: Option<ClassOptions<'a>>,
}

impl<'a> FolderOptions<'a> {
    pub fn new(folder: &'a FolderConfig, format: Format) -> Self {
        Self { folder, class: families::of_folder(folder, format) }
    }

    /// A boolean option, if the folder states it and its class obeys it. The generic class obeys
    /// none, and a class that we do not know is taken to obey all.
    pub fn stated(&self, key: &str) -> Result<Option<bool>> {
        match self.class {
            Some(class) => class.stated(key),
            None if self.folder.names_generic_class() => Ok(None),
            None => self.folder.node().get(key),
        }
    }

    /// As `stated`, with the class's default in second place.
    pub fn stated_or_default(&self, key: &str) -> Result<Option<bool>> {
        Ok(self.stated(key)?.or_else(|| self.class?.family.default_of(key)))
    }
}

/// Changes the steps that were read from a `tokenizer.json`. The roles must be known.
pub fn apply(spec: &mut Spec, options: FolderOptions) -> Result<()> {
    let other_files = options.folder.node().at("fast_tokenizer_files");
    if other_files.items().is_ok_and(|files| !files.is_empty()) {
        return Err(other_files.unsupported("a file for each version of transformers"));
    }
    set_case_and_accents(spec, options)?;
    prefix_space::set_in_tokenizer_json(spec, options)?;
    set_trimming(spec, options)?;
    set_bos_and_eos(spec, options)?;
    fix_mistral_regex(spec, options.folder)?;
    let punctuation = PreTokenizerSpec::Punctuation { behavior: Behavior::Isolated };
    match options.class.map(|class| class.stated("split_by_punct")).transpose()?.flatten() {
        Some(true) if !spec.pre_tokenizers.contains(&punctuation) => {
            spec.pre_tokenizers.insert(0, punctuation)
        }
        Some(false) => spec.pre_tokenizers.retain(|step| *step != punctuation),
        _ => {}
    }
    Ok(())
}

fn set_case_and_accents(spec: &mut Spec, options: FolderOptions) -> Result<()> {
    let config = options.folder.node();
    let steps = &mut spec.normalizers;
    let lower_case = options.stated_or_default("do_lower_case")?;
    if let [NormalizerSpec::Bert { handle_chinese_chars, strip_accents, lowercase, .. }] =
        &mut steps[..]
    {
        // BERT's classes overwrite all three, with their defaults if need be.
        if options.class.is_some() && lower_case.is_some() {
            *handle_chinese_chars = config.get_or("tokenize_chinese_chars", true)?;
            *strip_accents = config.get("strip_accents")?;
        } else {
            let chinese = options.stated("tokenize_chinese_chars")?;
            *handle_chinese_chars = chinese.unwrap_or(*handle_chinese_chars);
            *strip_accents = options.stated("strip_accents")?.or(*strip_accents);
        }
        *lowercase = lower_case.unwrap_or(*lowercase);
        return Ok(());
    }
    // Other classes have a step for each option. Only a class that we know says what they mean.
    let has_bert = steps.iter().any(|step| matches!(step, NormalizerSpec::Bert { .. }));
    let Some(class) = options.class.filter(|_| !has_bert) else {
        return Ok(());
    };
    match class.stated("do_lower_case")? {
        Some(true) if !steps.contains(&NormalizerSpec::Lowercase) => {
            steps.insert(0, NormalizerSpec::Lowercase)
        }
        Some(false) => steps.retain(|step| *step != NormalizerSpec::Lowercase),
        _ => {}
    }
    let stripping = [NormalizerSpec::Nfkd, NormalizerSpec::StripAccents];
    match class.stated("keep_accents")? {
        Some(false) if !steps.contains(&NormalizerSpec::StripAccents) => {
            steps.splice(..0, stripping);
        }
        Some(true) => steps.retain(|step| !stripping.contains(step)),
        _ => {}
    }
    Ok(())
}

/// RoBERTa's classes say whether offsets leave out a token's spaces.
fn set_trimming(spec: &mut Spec, options: FolderOptions) -> Result<()> {
    let trims = &mut spec.template.trims;
    let wanted = options.stated("trim_offsets")?;
    if wanted.is_some() || options.stated_or_default("trim_offsets")?.is_some() {
        let has_prefix = options.stated_or_default("add_prefix_space")?.or(trims.first().copied());
        let trims_once = wanted.unwrap_or(!trims.is_empty());
        *trims = Vec::from_iter(trims_once.then_some(has_prefix.unwrap_or(false)));
    }
    Ok(())
}

/// Makes the template follow `add_bos_token` and `add_eos_token`, if it does not already.
fn set_bos_and_eos(spec: &mut Spec, options: FolderOptions) -> Result<()> {
    let single = &spec.template.single;
    let has = [single.first(), single.last()].map(|slot| slot.and_then(TemplateSlot::id));
    let mut wanted = has;
    for (role, id) in ["bos", "eos"].into_iter().zip(&mut wanted) {
        if options.class.is_none_or(|class| class.family.reframes.contains(&role)) {
            match options.stated(&format!("add_{role}_token"))? {
                Some(true) => *id = spec.metadata.roles.get(role).copied().or(*id),
                Some(false) => *id = None,
                None => {}
            }
        }
    }
    // A class that we do not know may have a reason for tokens other than those two.
    let has_role =
        |id: u32| ["bos", "eos"].iter().any(|&r| spec.metadata.roles.get(r) == Some(&id));
    if wanted != has && (options.class.is_some() || spec.template.ids().all(has_role)) {
        frame(&mut spec.template, wanted);
    }
    Ok(())
}

/// For a vocabulary that has no template and no class: makes one of `add_bos_token` and
/// `add_eos_token`.
pub fn add_bos_and_eos(spec: &mut Spec, folder: &FolderConfig) -> Result<()> {
    let asked = |role: &str| {
        let node = folder.node().at(&format!("add_{role}_token"));
        match (node.read()?, spec.metadata.roles.get(role)) {
            (Some(true), None) => Err(node.error(format!("there is no {role}_token"))),
            (wanted, id) => Ok(id.copied().filter(|_| wanted == Some(true))),
        }
    };
    let ends = [asked("bos")?, asked("eos")?];
    if ends != [None, None] && spec.template.ids().next().is_none() {
        frame(&mut spec.template, ends);
    }
    Ok(())
}

/// Puts each text, alone or in a pair, between these tokens.
fn frame(template: &mut Template, [bos, eos]: [Option<u32>; 2]) {
    let framed = |index: u8| {
        let type_id = index.into();
        let token = |id| TemplateSlot::Token { id, type_id };
        let text = TemplateSlot::Text { index, type_id };
        [bos.map(token), Some(text), eos.map(token)].into_iter().flatten()
    };
    template.single = framed(0).collect();
    template.pair = framed(0).chain(framed(1)).collect();
}

/// The split that Mistral's Tekken models were trained with. Some of their files have another.
const TEKKEN_SPLIT: &str = concat!(
    r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+",
    r"|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*",
    r"|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+",
);

fn fix_mistral_regex(spec: &mut Spec, folder: &FolderConfig) -> Result<()> {
    let option = folder.node().at("fix_mistral_regex");
    if option.read::<Option<bool>>()? != Some(true)
        || spec.pre_tokenizers.is_empty()
        || !may_be_tekken(spec, folder)
    {
        return Ok(());
    }
    let pattern = Pattern::Oniguruma(TEKKEN_SPLIT.into());
    let split = PreTokenizerSpec::Split { pattern, behavior: Behavior::Isolated, invert: false };
    match &mut spec.pre_tokenizers[..] {
        [first, _, ..] => *first = split,
        [PreTokenizerSpec::ByteLevel { .. }] => spec.pre_tokenizers.insert(0, split),
        _ => return Err(option.unsupported("a pipeline that is not byte-level")),
    }
    Ok(())
}

/// Whether any version of transformers obeys `fix_mistral_regex` for this model. The option is
/// often copied to models that it is not meant for.
fn may_be_tekken(spec: &Spec, folder: &FolderConfig) -> bool {
    const MISTRAL: [&str; 5] = ["mistral", "mistral3", "ministral", "pixtral", "voxtral"];
    let is_mistral = folder.model["model_type"].as_str().is_none_or(|kind| MISTRAL.contains(&kind));
    let saved_by = folder.model["transformers_version"].as_str().map(|version| {
        Vec::from_iter(version.split('.').map_while(|number| number.parse::<u32>().ok()))
    });
    let is_suspect = match saved_by.as_deref() {
        Some(&[major, ..]) if major >= 5 => false,
        Some(version) if version <= &[4, 57, 2][..] => is_mistral,
        _ => true,
    };
    is_suspect && !folder.model.is_null() && spec.id_bound() > 100_000
}
