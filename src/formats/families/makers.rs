//! The families whose code is their maker's own, and is no part of transformers.
//!
//! Kimi's and Llama 3's code also cuts a text every 400,000 characters, and a run without
//! whitespace every 25,000, to spare tiktoken's stack. Those cuts are no part of the model, and are
//! not made here.

use std::collections::HashSet;

use super::pieces::{PLAIN, read_model};
use super::{ClassOptions, Family, VocabFile};
use crate::Result;
use crate::formats::file::without_bom;
use crate::formats::{Format, LoadOptions, tiktoken};
use crate::spec::{AddedToken, NormalizerSpec, Spec};
use crate::text::regex::known;
use crate::vocab::TokenKind;

/// Meta's rank file, in a folder that names no class of its own for it.
pub const LLAMA3: Family = Family {
    classes: "Llama",
    model_types: "llama",
    ..Family::new(&["tiktoken.model"], Format::Ranks, read_llama3)
};

/// Llama's class as other makers copied it, before it had a `legacy` option.
const LIKE_LLAMA: Family = Family {
    files: &["tokenizer.model"],
    read: read_renamed,
    roles: &[("bos", "<s>"), ("eos", "</s>"), ("unk", "<unk>")],
    flags: &[("add_bos_token", true), ("add_eos_token", false)],
    template: ["bos? $A eos?", "bos? $A eos? bos?:1 $B:1 eos?:1"],
    finish: split_first,
    ..PLAIN
};

pub const ROWS: &[Family] = &[
    LLAMA3,
    Family {
        classes: "TikToken",
        roles: &[("bos", "[BOS]"), ("eos", "[EOS]")],
        template: ["$A", "$A $B:1"],
        ..Family::new(&["tiktoken.model"], Format::Ranks, read_kimi)
    },
    Family {
        classes: "QWen",
        roles: &[("eos", "<|endoftext|>")],
        template: ["$A", "$A $B:1"],
        ..Family::new(&["qwen.tiktoken"], Format::Ranks, read_qwen)
    },
    Family {
        classes: "ChatGLM4",
        roles: &[("eos", "<|endoftext|>")],
        template: ["[gMASK] <sop> $A", "[gMASK] <sop> $A $B eos"],
        pads_left: true,
        ..Family::new(&["tokenizer.model"], Format::Ranks, read_glm4)
    },
    Family {
        classes: "ChatGLM",
        read: read_chatglm,
        roles: &[("eos", "</s>"), ("pad", "<unk>"), ("unk", "<unk>")],
        flags: &[],
        template: ["[gMASK] sop $A", "[gMASK] sop $A $B eos"],
        pads_left: true,
        ..LIKE_LLAMA
    },
    Family {
        classes: "InternLM2 InternLM",
        roles: &[("bos", "<s>"), ("eos", "</s>"), ("pad", "</s>"), ("unk", "<unk>")],
        template: ["bos? $A eos?", "bos? $A $B eos?"],
        ..LIKE_LLAMA
    },
    Family { classes: "Baichuan", ..LIKE_LLAMA },
];

fn read_llama3(file: &VocabFile) -> Result<Spec> {
    // The file's hash gives its split and its tokens, which Meta has renamed from version to version.
    let mut spec = tiktoken::read(without_bom(file.data), file.options)?;
    let listed = ListedTokens::of(&file.class);
    spec.added.retain(|token| !listed.replaces(token));
    Ok(spec)
}

fn read_kimi(file: &VocabFile) -> Result<Spec> {
    const RESERVED: u32 = 258;
    read_ranks(file, known::KIMI, |first| {
        let reserved = (first + 2..first + RESERVED).map(|id| format!("<|reserved_token_{id}|>"));
        words("[BOS] [EOS]").chain(reserved).collect()
    })
}

fn read_qwen(file: &VocabFile) -> Result<Spec> {
    const EXTRAS: u32 = 205;
    file.class.refuse_if_set("extra_vocab_file")?;
    let mut spec = read_ranks(file, known::QWEN, |_| {
        let extras = (0..EXTRAS).map(|number| format!("<|extra_{number}|>"));
        words("<|endoftext|> <|im_start|> <|im_end|>").chain(extras).collect()
    })?;
    spec.normalizers.push(NormalizerSpec::Nfc);
    Ok(spec)
}

/// The tokens that start the turns of ChatGLM 3 and GLM-4.
const GLM_TURNS: &str = "<|system|> <|user|> <|assistant|> <|observation|>";

/// The chats that GLM-4's class builds in code, where its folder has no template.
const GLM4_CHAT: &str = "\
{% if tools or messages | selectattr('tools') | list %}\
{{ raise_exception('tools need a GLM-4 folder that has its own chat template') }}{% endif %}\
[gMASK]<sop>{% for message in messages if message['content'] %}\
<|{{ message['role'] }}|>{{ message.get('metadata', '') + '\\n' + message['content'] }}{% endfor %}\
{% if add_generation_prompt %}<|assistant|>{% endif %}";

fn read_glm4(file: &VocabFile) -> Result<Spec> {
    let controls = "<|endoftext|> [MASK] [gMASK] [sMASK] <sop> <eop>";
    let media = "<|begin_of_image|> <|end_of_image|> <|begin_of_video|> <|end_of_video|>";
    let mut spec = read_ranks(file, known::LLAMA3, |_| {
        [controls, GLM_TURNS, media].into_iter().flat_map(words).collect()
    })?;
    spec.metadata.chat_templates.insert("default".into(), GLM4_CHAT.into());
    Ok(spec)
}

fn read_chatglm(file: &VocabFile) -> Result<Spec> {
    // Versions 2 and 3 have the same class name and the same file.
    let name = file.class.at("name_or_path").value.as_str().unwrap_or_default().to_lowercase();
    let turns =
        if name.contains("chatglm2") || name.contains("codegeex2") { "" } else { GLM_TURNS };
    let mut spec = read_model(file)?;
    append_specials(&mut spec, words("[MASK] [gMASK] [sMASK] sop eop").chain(words(turns)), file);
    Ok(spec)
}

/// Reads a `.model` file whose folder may list a user-defined piece under another name, as InternLM's
/// lists `[UNUSED_TOKEN_146]` as `<|im_start|>`. Both names then give the id, and it decodes to the
/// folder's.
fn read_renamed(file: &VocabFile) -> Result<Spec> {
    let mut spec = read_model(file)?;
    for (id, name) in table(&file.class) {
        let is_renamed = spec.vocab.kind(id) == Some(TokenKind::UserDefined)
            && spec.vocab.id(name.as_bytes()).is_none();
        spec.added.extend(is_renamed.then(|| AddedToken::special(name, id)));
    }
    Ok(spec)
}

/// These classes cut the text at their added tokens before sentencepiece sees any of it.
fn split_first(spec: &mut Spec, class: &ClassOptions) -> Result<()> {
    for token in spec.added.iter_mut().filter(|_| class.format == Format::SentencePiece) {
        token.normalized = false;
        token.inline = false;
    }
    Ok(())
}

/// Reads a rank file with the class's regex, and the special tokens that `names` gives for the first
/// id after the ranks. The caller's `split` and `special_tokens` take their place.
fn read_ranks(file: &VocabFile, regex: &str, names: impl Fn(u32) -> Vec<String>) -> Result<Spec> {
    let LoadOptions { split, special_tokens, .. } = file.options.clone();
    let options = LoadOptions {
        split: split.or(Some(regex.into())),
        special_tokens: Some(special_tokens.unwrap_or_default()),
        ..LoadOptions::default()
    };
    let mut spec = tiktoken::read(without_bom(file.data), &options)?;
    if file.options.special_tokens.is_none() {
        let names = names(spec.vocab.id_bound());
        append_specials(&mut spec, names, file);
    }
    Ok(spec)
}

/// Numbers special tokens from the end of the vocabulary, except where the folder has others.
fn append_specials(spec: &mut Spec, names: impl IntoIterator<Item = String>, file: &VocabFile) {
    let listed = ListedTokens::of(&file.class);
    let tokens = names.into_iter().zip(spec.vocab.id_bound()..);
    let tokens = tokens.map(|(name, id)| AddedToken::special(name, id));
    spec.added.extend(tokens.filter(|token| !listed.replaces(token)));
}

fn words(names: &str) -> impl Iterator<Item = String> {
    names.split_whitespace().map(String::from)
}

/// The ids and texts in `added_tokens_decoder`. Damaged entries are refused when the table is applied.
fn table<'a>(class: &ClassOptions<'a>) -> impl Iterator<Item = (u32, &'a str)> {
    let entries = class.at("added_tokens_decoder").value.as_object().into_iter().flatten();
    entries.filter_map(|(id, token)| Some((id.parse().ok()?, token["content"].as_str()?)))
}

/// The entries of a folder's table, for lookups.
struct ListedTokens<'a> {
    entries: HashSet<(u32, &'a str)>,
    ids: HashSet<u32>,
    names: HashSet<&'a str>,
}

impl<'a> ListedTokens<'a> {
    fn of(class: &ClassOptions<'a>) -> Self {
        let (ids, names) = table(class).unzip();
        Self { entries: table(class).collect(), ids, names }
    }

    /// Whether the folder gives the id of a class's token to another text, or its text another id.
    fn replaces(&self, AddedToken { id, content, .. }: &AddedToken) -> bool {
        !self.entries.contains(&(*id, content))
            && (self.ids.contains(id) || self.names.contains(&**content))
    }
}
