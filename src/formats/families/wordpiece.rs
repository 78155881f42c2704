//! The families that have a `vocab.txt` and BERT's pipeline.

use std::num::NonZeroUsize;

use unicode_categories::UnicodeCategories;

use super::{BERT_TEMPLATE, ClassOptions, Family, VocabFile, adopt_tokens, saving};
use crate::formats::{Format, vocab_txt};
use crate::spec::{
    AddedToken, DecoderSpec, ModelSpec, NormalizerSpec, PreTokenizerSpec, Spec, Template,
    WordPieceSpec,
};
use crate::vocab::Vocab;
use crate::{Error, Result};

const BERT: Family = Family {
    roles: &[
        ("pad", "[PAD]"),
        ("unk", "[UNK]"),
        ("cls", "[CLS]"),
        ("sep", "[SEP]"),
        ("mask", "[MASK]"),
    ],
    flags: &[
        ("do_lower_case", true),
        ("do_basic_tokenize", true),
        ("tokenize_chinese_chars", true),
        ("strip_accents", true),
    ],
    template: BERT_TEMPLATE,
    takes_type_ids: true,
    matches_pipeline: saving::is_bert,
    ..Family::new(&["vocab.txt"], Format::VocabTxt, read)
};

pub const ROWS: &[Family] = &[
    Family {
        classes: "Bert DPRContextEncoder DPRQuestionEncoder Lxmert",
        model_types: "bert align blip bros chinese_clip dpr ernie git grounding-dino lxmert \
                      megatron-bert mm-grounding-dino nezha qdqbert tvp vilt visual_bert",
        ..BERT
    },
    Family { classes: "ConvBert", model_types: "convbert", ..BERT },
    Family { classes: "Electra", model_types: "electra", ..BERT },
    Family { classes: "LayoutLM", model_types: "layoutlm", ..BERT },
    Family { classes: "MobileBert", model_types: "mobilebert", ..BERT },
    Family { classes: "SqueezeBert", model_types: "squeezebert", ..BERT },
    Family { classes: "DistilBert", model_types: "distilbert", takes_type_ids: false, ..BERT },
    Family {
        classes: "Funnel",
        model_types: "funnel",
        roles: &[
            ("bos", "<s>"),
            ("eos", "</s>"),
            ("pad", "<pad>"),
            ("unk", "<unk>"),
            ("cls", "<cls>"),
            ("sep", "<sep>"),
            ("mask", "<mask>"),
        ],
        template: ["cls:2 $A sep", "cls:2 $A sep $B:1 sep:1"],
        matches_pipeline: |_| false,
        ..BERT
    },
    Family {
        classes: "MPNet",
        model_types: "mpnet",
        roles: &[
            ("bos", "<s>"),
            ("cls", "<s>"),
            ("eos", "</s>"),
            ("sep", "</s>"),
            ("pad", "<pad>"),
            ("unk", "[UNK]"),
            ("mask", "<mask>"),
        ],
        mask_lstrip: true,
        template: super::ROBERTA_TEMPLATE,
        takes_type_ids: false,
        matches_pipeline: saving::has_berts_steps,
        ..BERT
    },
    Family {
        classes: "BertJapanese",
        model_types: "bert-japanese",
        read: read_japanese,
        flags: &[("do_lower_case", false), ("do_basic_tokenize", true)],
        // The class reads no `tokenizer.json`, so one in its folder cannot stand in for an analyser.
        finish: |_, class| refuse_analysers(class),
        matches_pipeline: |_| false,
        ..BERT
    },
    // Chinese models of these types come with BERT's vocabulary, and tell users to name its class.
    Family { classes: "Bert", model_types: "albert roberta", ..BERT },
];

/// For a `vocab.txt` whose folder names no class.
pub const UNNAMED: Family = Family { read: read_unnamed, ..BERT };

fn read(file: &VocabFile) -> Result<Spec> {
    let lowercase = file.class.flag("do_lower_case")?;
    assemble(file, vocab_txt::read(file.text()?)?, lowercase)
}

fn read_japanese(file: &VocabFile) -> Result<Spec> {
    for switch in ["do_word_tokenize", "do_subword_tokenize"].map(|key| file.class.at(key)) {
        if switch.read::<Option<bool>>()? == Some(false) {
            return Err(switch.unsupported("false"));
        }
    }
    let mut spec = read(file)?;
    spec.decoders = Some(vec![DecoderSpec::WordPiece { prefix: "##".into(), cleanup: false }]);
    let subwords = file.class.at("subword_tokenizer_type");
    match subwords.read()? {
        None | Some("wordpiece") => spec.normalizers.push(NormalizerSpec::Nfc),
        Some("character") => {
            spec.normalizers.push(NormalizerSpec::Nfkc);
            spec.pre_tokenizers.push(PreTokenizerSpec::FixedLength { length: NonZeroUsize::MIN });
        }
        Some(other) => return Err(subwords.unsupported(format!("{other:?}"))),
    }
    Ok(spec)
}

/// MeCab, Sudachi and Juman++ find words with dictionaries that are not in the folder.
fn refuse_analysers(class: &ClassOptions) -> Result<()> {
    let words = class.at("word_tokenizer_type");
    match words.read::<Option<&str>>()? {
        None | Some("basic") => Ok(()),
        Some(analyser) => Err(words.unsupported(format!("the word analyser {analyser:?}"))),
    }
}

fn read_unnamed(file: &VocabFile) -> Result<Spec> {
    let vocab = vocab_txt::read(file.text()?)?;
    // Texts are not normalized in a way that would put some of the words out of reach.
    let stated = file.options.lowercase.or(file.class.stated("do_lower_case")?);
    let is_capital = |letter: char| letter.is_uppercase() && !letter.to_lowercase().eq([letter]);
    let lowercase = stated.unwrap_or_else(|| !letters(&vocab).any(is_capital));
    let is_accent = |letter: char| !letter.is_ascii() && letter.is_mark_nonspacing();
    let keeps_accents = stated.is_none() && lowercase && letters(&vocab).any(is_accent);
    let mut spec = assemble(file, vocab, lowercase)?;
    if keeps_accents && let [NormalizerSpec::Bert { strip_accents, .. }] = &mut spec.normalizers[..]
    {
        strip_accents.get_or_insert(false);
    }
    adopt_tokens(&mut spec, &BERT)?;
    let roles = &spec.metadata.roles;
    if let (Some(&cls), Some(&sep)) = (roles.get("cls"), roles.get("sep")) {
        spec.template = Template::bert(cls, sep);
    }
    Ok(spec)
}

/// The characters of all words. Special tokens such as `[UNK]` are left out, since they have
/// capitals even in an uncased vocabulary.
fn letters(vocab: &Vocab) -> impl Iterator<Item = char> {
    let words = vocab.iter().filter_map(|(_, word, _)| str::from_utf8(word).ok());
    words.filter(|word| !word.starts_with(['[', '<'])).flat_map(str::chars)
}

/// The caller's `lowercase` option overrides the one given here.
fn assemble(file: &VocabFile, vocab: Vocab, lowercase: bool) -> Result<Spec> {
    let class = &file.class;
    let unk_token = class.token("unk");
    let unk = vocab.id(unk_token.as_bytes());
    unk.ok_or_else(|| Error::format("vocabulary", format!("no line is {unk_token} alone")))?;
    let prefix = String::from("##");
    let mut spec = Spec {
        pre_tokenizers: vec![PreTokenizerSpec::WhitespaceSplit],
        decoders: Some(vec![DecoderSpec::WordPiece { prefix: prefix.clone(), cleanup: true }]),
        ..Spec::new(vocab, ModelSpec::WordPiece(WordPieceSpec { unk, prefix, max_chars: 100 }))
    };
    if class.flag("do_basic_tokenize")? {
        spec.pre_tokenizers = vec![PreTokenizerSpec::Bert];
        spec.normalizers.push(NormalizerSpec::Bert {
            clean_text: true,
            handle_chinese_chars: class.flag("tokenize_chinese_chars")?,
            strip_accents: class.stated("strip_accents")?,
            lowercase: file.options.lowercase.unwrap_or(lowercase),
        });
    } else if file.options.lowercase == Some(true) {
        spec.normalizers.push(NormalizerSpec::Lowercase);
    }
    let never_split = class.at("never_split");
    for word in never_split.read::<Option<Vec<String>>>()?.unwrap_or_default() {
        let absent =
            || never_split.unsupported(format!("{word:?}, which is not in the vocabulary,"));
        let id = spec.vocab.id(word.as_bytes()).ok_or_else(absent)?;
        let token = AddedToken { content: word, id, single_word: true, ..AddedToken::default() };
        spec.add_with_own_ids(vec![token])?;
    }
    Ok(spec)
}
