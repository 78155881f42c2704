//! SentencePiece's `.model`: a protocol buffer, of which only the fields that encode are declared.

use std::collections::HashMap;

use prost::Message;

use super::added::special;
use super::tables::{check_distinct, missing_bytes};
use super::{describe, merges};
use crate::spec::{
    self, BpeSpec, DecoderSpec, Merges, ModelSpec, NormalizerSpec, PreTokenizerSpec, Prepend,
    UnigramSpec,
};
use crate::text::byte_spelling::fallback_byte;
use crate::text::regex::Pattern;
use crate::vocab::{TokenKind, Vocab};
use crate::{Error, Result, Spec};

#[derive(Message)]
struct ModelProto {
    #[prost(message, repeated, tag = "1")]
    pieces: Vec<Piece>,
    #[prost(message, optional, tag = "2")]
    trainer_spec: Option<TrainerSpec>,
    #[prost(message, optional, tag = "3")]
    normalizer_spec: Option<NormalizerProto>,
    #[prost(message, optional, tag = "5")]
    denormalizer_spec: Option<NormalizerProto>,
}

#[derive(Message)]
struct Piece {
    #[prost(string, tag = "1")]
    piece: String,
    #[prost(float, optional, tag = "2")]
    score: Option<f32>,
    /// An index into `KINDS`, from 1.
    #[prost(uint32, optional, tag = "3", default = "1")]
    kind: Option<u32>,
}

const KINDS: [TokenKind; 6] = [
    TokenKind::Normal,
    TokenKind::Unknown,
    TokenKind::Control,
    TokenKind::UserDefined,
    TokenKind::Unused,
    TokenKind::Byte,
];
const UNIGRAM: u32 = 1;
const BPE: u32 = 2;
const WORD: u32 = 3;
const CHAR: u32 = 4;

#[derive(Message)]
struct TrainerSpec {
    #[prost(uint32, optional, tag = "3", default = "1")]
    model_type: Option<u32>,
    #[prost(uint32, tag = "4")]
    vocab_size: u32,
    #[prost(bool, tag = "24")]
    treat_whitespace_as_suffix: bool,
    #[prost(bool, tag = "35")]
    byte_fallback: bool,
    #[prost(string, optional, tag = "44", default = " ⁇ ")]
    unk_surface: Option<String>,
    #[prost(string, optional, tag = "45", default = "<unk>")]
    unk_piece: Option<String>,
    #[prost(string, optional, tag = "46", default = "<s>")]
    bos_piece: Option<String>,
    #[prost(string, optional, tag = "47", default = "</s>")]
    eos_piece: Option<String>,
    #[prost(string, optional, tag = "48", default = "<pad>")]
    pad_piece: Option<String>,
}

#[derive(Message)]
struct NormalizerProto {
    #[prost(bytes, tag = "2")]
    precompiled_charsmap: Vec<u8>,
    #[prost(bool, optional, tag = "3", default = "true")]
    add_dummy_prefix: Option<bool>,
    #[prost(bool, optional, tag = "4", default = "true")]
    remove_extra_whitespaces: Option<bool>,
    #[prost(bool, optional, tag = "5", default = "true")]
    escape_whitespaces: Option<bool>,
}

impl NormalizerProto {
    fn new(step: &spec::SentencePieceNormalizer, escape_whitespaces: bool) -> Self {
        Self {
            precompiled_charsmap: step.charsmap.clone(),
            add_dummy_prefix: Some(step.add_dummy_prefix),
            remove_extra_whitespaces: Some(step.remove_extra_whitespaces),
            escape_whitespaces: Some(escape_whitespaces),
        }
    }

    fn step(self) -> spec::SentencePieceNormalizer {
        spec::SentencePieceNormalizer {
            add_dummy_prefix: self.add_dummy_prefix(),
            remove_extra_whitespaces: self.remove_extra_whitespaces(),
            charsmap: self.precompiled_charsmap,
            ..Default::default()
        }
    }
}

pub const ESCAPE_SPACES: PreTokenizerSpec =
    PreTokenizerSpec::Metaspace { replacement: '▁', prepend: Prepend::Never, split: false };

/// A model starts with its first piece. The tags are newlines, but the lengths are not text.
pub fn recognises(data: &[u8]) -> bool {
    let mut rest = data.strip_prefix(b"\n").unwrap_or_default();
    let piece = Piece::decode_length_delimited(&mut rest);
    piece.is_ok_and(|piece| {
        !piece.piece.is_empty() && (piece.score.is_some() || piece.kind.is_some())
    })
}

pub fn read(data: &[u8]) -> Result<Spec> {
    let proto =
        ModelProto::decode(data).map_err(|error| Error::format("SentencePiece model", error))?;
    // Both follow the pieces, and a protocol buffer that is cut between fields still decodes.
    let missing = |field| Error::format(field, "it is missing, so the file is cut short");
    let trainer = proto.trainer_spec.ok_or_else(|| missing("trainer_spec"))?;
    let normalizer = proto.normalizer_spec.ok_or_else(|| missing("normalizer_spec"))?;
    let vocab = vocab(&proto.pieces, trainer.byte_fallback)?;
    let of_kind = |kind| {
        let pieces = vocab.iter().filter(move |entry| entry.2 == kind);
        pieces.map(|(id, ..)| (id, proto.pieces[id as usize].piece.clone()))
    };
    let unk = match of_kind(TokenKind::Unknown).collect::<Vec<_>>()[..] {
        [(id, _)] => Some(id),
        [] if trainer.byte_fallback => None,
        _ => {
            return Err(Error::format("pieces", "exactly one must be the unknown piece"));
        }
    };
    let mut spec = Spec::new(Vocab::default(), model(&proto.pieces, &trainer, unk)?);
    spec.added = of_kind(TokenKind::Control).map(|(id, piece)| special(piece, id)).collect();
    let roles =
        [("bos", trainer.bos_piece()), ("eos", trainer.eos_piece()), ("pad", trainer.pad_piece())];
    for (role, piece) in roles {
        let token = spec.added.iter().find(|token| token.content == piece);
        spec.metadata.roles.extend(token.map(|token| (role.into(), token.id)));
    }
    spec.metadata.roles.extend(unk.map(|id| ("unk".into(), id)));

    let denormalizer =
        proto.denormalizer_spec.filter(|rules| !rules.precompiled_charsmap.is_empty());
    if denormalizer.as_ref().is_some_and(NormalizerProto::escape_whitespaces) {
        refuse!("denormalizer_spec.escape_whitespaces is not supported");
    }
    spec.decoders = Some(vec![DecoderSpec::SentencePiece(spec::SentencePieceDecoder {
        unk_surface: trainer.unk_surface().into(),
        add_dummy_prefix: normalizer.add_dummy_prefix(),
        remove_extra_whitespaces: normalizer.remove_extra_whitespaces(),
        denormalizer: denormalizer.map(NormalizerProto::step),
    })]);
    spec.pre_tokenizers.extend(normalizer.escape_whitespaces().then_some(ESCAPE_SPACES));
    spec.normalizers.push(NormalizerSpec::SentencePiece(spec::SentencePieceNormalizer {
        whitespace_as_suffix: trainer.treat_whitespace_as_suffix,
        verbatim: of_kind(TokenKind::UserDefined).map(|entry| entry.1).collect(),
        ..normalizer.step()
    }));
    Ok(Spec { vocab, ..spec })
}

fn vocab(pieces: &[Piece], byte_fallback: bool) -> Result<Vocab> {
    let mut vocab = Vocab::new(false);
    vocab.reserve(pieces.len(), pieces.iter().map(|piece| piece.piece.len()).sum());
    for (piece, id) in pieces.iter().zip(0..) {
        let fail = |problem| Error::format(format!("pieces[{id}] ({:?})", piece.piece), problem);
        let kind = KINDS.get((piece.kind() as usize).wrapping_sub(1));
        let kind = *kind.ok_or_else(|| fail("its type is unknown"))?;
        if piece.piece.is_empty() || !piece.score().is_finite() {
            return Err(fail("a piece needs text and a finite score"));
        }
        vocab.insert(id, piece.piece.as_bytes(), kind)?;
    }
    check_distinct(&vocab)?;
    let bytes = vocab.iter().filter(|entry| entry.2 == TokenKind::Byte).count();
    if bytes != 256 * byte_fallback as usize
        || missing_bytes(&vocab, byte_fallback).is_some_and(|bytes| !bytes.is_empty())
    {
        let problem = "the byte pieces must be <0x00> to <0xFF> with it, and absent without it";
        return Err(Error::format("trainer_spec.byte_fallback", problem));
    }
    Ok(vocab)
}

fn model(pieces: &[Piece], trainer: &TrainerSpec, unk: Option<u32>) -> Result<ModelSpec> {
    let (scores, byte_fallback) = (pieces.iter().map(Piece::score), trainer.byte_fallback);
    let bpe = || {
        ModelSpec::Bpe(BpeSpec {
            merges: Merges::ByScore(scores.clone().collect()),
            unk,
            fuse_unk: true,
            byte_fallback,
            ..BpeSpec::default()
        })
    };
    let unmergeable = |piece: &Piece| piece.kind() != 1 || piece.piece.chars().count() == 1;
    let refuse = |name: &str| refuse!("trainer_spec.model_type: {name} is not supported");
    match trainer.model_type() {
        UNIGRAM => Ok(ModelSpec::Unigram(UnigramSpec {
            scores: scores.map(f64::from).collect(),
            unk,
            byte_fallback,
            sentencepiece: true,
        })),
        BPE => Ok(bpe()),
        CHAR if pieces.iter().all(unmergeable) => Ok(bpe()),
        CHAR => refuse("CHAR with pieces of several characters"),
        WORD => refuse("WORD"),
        other => refuse(&other.to_string()),
    }
}

/// How `tokenizer.json` writes spaces as `▁`.
pub fn escape_spaces() -> NormalizerSpec {
    NormalizerSpec::Replace { pattern: Pattern::Literal(" ".into()), content: "▁".into() }
}

/// Refuses a Unigram model that tokenizers and sentencepiece would search differently. One adds
/// scores in 64 bits and can match any piece; the other adds in 32 and matches only text pieces.
pub fn refuse_other_search(
    vocab: &Vocab,
    scores: &[f64],
    is_text: impl Fn(u32) -> bool,
) -> Result<()> {
    let text_scores =
        vocab.iter().filter(|entry| is_text(entry.0)).map(|entry| scores[entry.0 as usize]);
    if text_scores.clone().any(|score| (score * 128.0).fract() != 0.0) {
        refuse!("these Unigram scores, whose sums tokenizers and sentencepiece round differently");
    }
    let lowest = text_scores.fold(0.0, f64::min);
    let could_win = |&(id, piece, _): &(u32, &[u8], TokenKind)| {
        !is_text(id) && scores[id as usize] >= lowest * piece.len() as f64
    };
    if let Some((id, ..)) = vocab.iter().find(could_win) {
        let piece = vocab.spelled(id).unwrap_or_default();
        refuse!("the piece {piece:?}, which only tokenizers matches in text");
    }
    Ok(())
}

pub fn write(spec: &Spec) -> Result<Vec<u8>> {
    if spec.vocab.is_byte_level() {
        refuse!("byte-level BPE, whose tokens may be parts of characters");
    }
    let mut pieces = pieces(spec)?;
    let is_text = |id: u32| pieces[id as usize].kind() == 1;
    let (model_type, scores): (_, Vec<f32>) = match &spec.model {
        ModelSpec::Unigram(model) => {
            if !model.sentencepiece {
                refuse_other_search(&spec.vocab, &model.scores, is_text)?;
            }
            (UNIGRAM, model.scores.iter().map(|&score| score as f32).collect())
        }
        ModelSpec::Bpe(model) => (BPE, bpe_scores(&spec.vocab, model)?),
        other => refuse!("a {} model", other.name()),
    };
    describe::refuse_extras(spec)?;
    for (piece, score) in pieces.iter_mut().zip(scores) {
        piece.score = Some(score);
    }
    let bare = spec::SentencePieceNormalizer::default();
    let (step, escaped) = match &spec.normalizers[..] {
        [] => (bare, false),
        [NormalizerSpec::SentencePiece(step)] => (step.clone(), false),
        [escape] if *escape == escape_spaces() => (bare, true),
        [NormalizerSpec::Prepend { prepend }, escape]
            if prepend == "▁" && *escape == escape_spaces() =>
        {
            (spec::SentencePieceNormalizer { add_dummy_prefix: true, ..bare }, true)
        }
        steps => refuse!("the normalizer {}", describe::kinds(steps)),
    };
    let escaped = match &spec.pre_tokenizers[..] {
        [] => escaped,
        [ESCAPE_SPACES] => true,
        steps => refuse!("the pre-tokenizer {}", describe::kinds(steps)),
    };
    let (unk_surface, denormalizer) = match spec.decoders.as_deref() {
        Some([DecoderSpec::SentencePiece(step)]) => {
            (Some(step.unk_surface.clone()), step.denormalizer.as_ref())
        }
        _ => (None, None),
    };
    let piece = |id: Option<&u32>| Some(pieces.get(*id? as usize)?.piece.clone());
    let role = |name| piece(spec.metadata.roles.get(name));
    let trainer = TrainerSpec {
        model_type: Some(model_type),
        vocab_size: pieces.len() as u32,
        treat_whitespace_as_suffix: step.whitespace_as_suffix,
        byte_fallback: spec.model.byte_fallback(),
        unk_surface,
        unk_piece: piece(spec.model.unk().as_ref()),
        bos_piece: role("bos"),
        eos_piece: role("eos"),
        pad_piece: role("pad"),
    };
    let data = ModelProto {
        pieces,
        trainer_spec: Some(trainer),
        normalizer_spec: Some(NormalizerProto::new(&step, escaped)),
        denormalizer_spec: denormalizer.map(|step| NormalizerProto::new(step, false)),
    }
    .encode_to_vec();
    // The reader holds sentencepiece's rules about pieces.
    read(&data).map_err(|error| Error::Unsupported(format!("this vocabulary ({error})")))?;
    Ok(data)
}

/// A piece for each id, without its score.
fn pieces(spec: &Spec) -> Result<Vec<Piece>> {
    let added: HashMap<u32, &str> =
        spec.added.iter().map(|token| (token.id, &*token.content)).collect();
    let piece = |id| {
        let text = spec.vocab.spelled(id).or_else(|| added.get(&id).map(|&text| text.into()));
        let piece =
            text.ok_or_else(|| Error::Unsupported(format!("the gap at id {id}")))?.into_owned();
        if piece.contains('\0') {
            refuse!("the piece {piece:?}, which holds a NUL");
        }
        let is_byte = fallback_byte(piece.as_bytes()).is_some();
        let kind = match spec.vocab.kind(id) {
            _ if spec.model.unk() == Some(id) => TokenKind::Unknown,
            _ if added.contains_key(&id) => TokenKind::Control,
            Some(TokenKind::Normal) if is_byte && spec.model.byte_fallback() => TokenKind::Byte,
            kind => kind.unwrap_or(TokenKind::Normal),
        };
        let kind = KINDS.iter().zip(1..).find(|known| *known.0 == kind).map(|known| known.1);
        Ok(Piece { piece, score: Some(0.0), kind: kind.filter(|&kind| kind != 1) })
    };
    (0..spec.id_bound()).map(piece).collect()
}

/// Scores by which sentencepiece merges as `model` does.
fn bpe_scores(vocab: &Vocab, model: &BpeSpec) -> Result<Vec<f32>> {
    let features = [
        (!model.prefix.is_empty(), "continuing_subword_prefix"),
        (!model.suffix.is_empty() || model.end_of_word.is_some(), "an end-of-word mark"),
        (model.ignore_merges, "ignore_merges"),
        (!model.fuse_unk && !model.byte_fallback, "BPE without fuse_unk"),
    ];
    if let Some((_, name)) = features.iter().find(|feature| feature.0) {
        refuse!("{name}");
    }
    if let Merges::ByScore(scores) = &model.merges {
        return Ok(scores.clone());
    }
    let effective = merges::effective(vocab, &model.merges)?;
    let mut scores = vec![-(effective.len() as f32); vocab.id_bound() as usize];
    for (rank, merge) in effective.iter().enumerate() {
        scores[merge[2] as usize] = -(rank as f32);
    }
    let by_score = merges::effective(vocab, &Merges::ByScore(scores.clone()))?;
    merges::refuse_difference(vocab, &effective, &by_score)?;
    Ok(scores)
}
