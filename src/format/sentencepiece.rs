//! SentencePiece's `.model`: a protocol buffer, of which only the fields that encode are declared.

use prost::Message;

use super::added::special;
use super::json::covers_bytes;
use super::tables::check_distinct;
use crate::spec::{self, Bpe, Decoder, Merges, Model, Normalizer, PreTokenizer, Prepend, Unigram};
use crate::vocab::{Kind, Vocab};
use crate::{Error, Result, Spec};

#[derive(Message)]
struct ModelProto {
    #[prost(message, repeated, tag = "1")]
    pieces: Vec<Piece>,
    #[prost(message, optional, tag = "2")]
    trainer_spec: Option<TrainerSpec>,
    #[prost(message, optional, tag = "3")]
    normalizer_spec: Option<NormalizerSpec>,
    #[prost(message, optional, tag = "5")]
    denormalizer_spec: Option<NormalizerSpec>,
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

const KINDS: [Kind; 6] = [
    Kind::Normal,
    Kind::Unknown,
    Kind::Control,
    Kind::UserDefined,
    Kind::Unused,
    Kind::Byte,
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
struct NormalizerSpec {
    #[prost(bytes, tag = "2")]
    precompiled_charsmap: Vec<u8>,
    #[prost(bool, optional, tag = "3", default = "true")]
    add_dummy_prefix: Option<bool>,
    #[prost(bool, optional, tag = "4", default = "true")]
    remove_extra_whitespaces: Option<bool>,
    #[prost(bool, optional, tag = "5", default = "true")]
    escape_whitespaces: Option<bool>,
}

impl NormalizerSpec {
    fn step(self) -> spec::SentencePieceNormalizer {
        spec::SentencePieceNormalizer {
            add_dummy_prefix: self.add_dummy_prefix(),
            remove_extra_whitespaces: self.remove_extra_whitespaces(),
            charsmap: self.precompiled_charsmap,
            ..Default::default()
        }
    }
}

const ESCAPE_SPACES: PreTokenizer = PreTokenizer::Metaspace {
    replacement: '▁',
    prepend: Prepend::Never,
    split: false,
};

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
    let normalizer = proto
        .normalizer_spec
        .ok_or_else(|| missing("normalizer_spec"))?;
    let vocab = vocab(&proto.pieces, trainer.byte_fallback)?;
    let of_kind = |kind| {
        let pieces = vocab.iter().filter(move |entry| entry.2 == kind);
        pieces.map(|(id, ..)| (id, proto.pieces[id as usize].piece.clone()))
    };
    let unk = match of_kind(Kind::Unknown).collect::<Vec<_>>()[..] {
        [(id, _)] => Some(id),
        [] if trainer.byte_fallback => None,
        _ => {
            return Err(Error::format(
                "pieces",
                "exactly one must be the unknown piece",
            ));
        }
    };
    let mut spec = Spec::new(Vocab::default(), model(&proto.pieces, &trainer, unk)?);
    spec.added = of_kind(Kind::Control)
        .map(|(id, piece)| special(piece, id))
        .collect();
    let roles = [
        ("bos", trainer.bos_piece()),
        ("eos", trainer.eos_piece()),
        ("pad", trainer.pad_piece()),
    ];
    for (role, piece) in roles {
        let token = spec.added.iter().find(|token| token.content == piece);
        spec.metadata
            .roles
            .extend(token.map(|token| (role.into(), token.id)));
    }
    spec.metadata.roles.extend(unk.map(|id| ("unk".into(), id)));

    let denormalizer = proto
        .denormalizer_spec
        .filter(|rules| !rules.precompiled_charsmap.is_empty());
    if denormalizer
        .as_ref()
        .is_some_and(NormalizerSpec::escape_whitespaces)
    {
        return Err(Error::Unsupported(
            "denormalizer_spec.escape_whitespaces is not supported".into(),
        ));
    }
    spec.decoders = Some(vec![Decoder::SentencePiece {
        unk_surface: trainer.unk_surface().into(),
        add_dummy_prefix: normalizer.add_dummy_prefix(),
        remove_extra_whitespaces: normalizer.remove_extra_whitespaces(),
        denormalizer: denormalizer.map(NormalizerSpec::step),
    }]);
    spec.pre_tokenizers
        .extend(normalizer.escape_whitespaces().then_some(ESCAPE_SPACES));
    spec.normalizers
        .push(Normalizer::SentencePiece(spec::SentencePieceNormalizer {
            whitespace_as_suffix: trainer.treat_whitespace_as_suffix,
            verbatim: of_kind(Kind::UserDefined).map(|entry| entry.1).collect(),
            ..normalizer.step()
        }));
    Ok(Spec { vocab, ..spec })
}

fn vocab(pieces: &[Piece], byte_fallback: bool) -> Result<Vocab> {
    let mut vocab = Vocab::new(false);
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
    let bytes = vocab.iter().filter(|entry| entry.2 == Kind::Byte).count();
    if bytes != 256 * byte_fallback as usize || byte_fallback && !covers_bytes(&vocab, true) {
        let problem = "the byte pieces must be <0x00> to <0xFF> with it, and absent without it";
        return Err(Error::format("trainer_spec.byte_fallback", problem));
    }
    Ok(vocab)
}

fn model(pieces: &[Piece], trainer: &TrainerSpec, unk: Option<u32>) -> Result<Model> {
    let (scores, byte_fallback) = (pieces.iter().map(Piece::score), trainer.byte_fallback);
    let bpe = || {
        Model::Bpe(Bpe {
            merges: Merges::ByScore(scores.clone().collect()),
            unk,
            fuse_unk: true,
            byte_fallback,
            ..Bpe::default()
        })
    };
    let unmergeable = |piece: &Piece| piece.kind() != 1 || piece.piece.chars().count() == 1;
    let refuse = |name: &str| {
        Err(Error::Unsupported(format!(
            "trainer_spec.model_type: {name} is not supported"
        )))
    };
    match trainer.model_type() {
        UNIGRAM => Ok(Model::Unigram(Unigram {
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
