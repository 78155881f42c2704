//! Reading a `.model` file, and refusing those that sentencepiece refuses.

use prost::Message;

use super::ESCAPE_SPACES;
use super::proto::{
    BPE, CHAR, KINDS, ModelProto, NORMAL, NormalizerProto, PieceProto, TrainerProto, UNIGRAM, WORD,
};
use crate::formats::checks::{check_distinct, missing_bytes};
use crate::spec::{
    AddedToken, BpeSpec, DecoderSpec, Merges, ModelSpec, NormalizerSpec, SentencePieceDecoder,
    SentencePieceNormalizer, Spec, UnigramSpec,
};
use crate::vocab::{TokenKind, Vocab};
use crate::{Error, Result};

/// Whether `data` starts with a well-formed piece. Its first byte is a newline, as a text file's
/// may be, so the whole piece is decoded to tell them apart.
pub fn recognises(data: &[u8]) -> bool {
    let mut rest = data.strip_prefix(b"\n").unwrap_or_default();
    let piece = PieceProto::decode_length_delimited(&mut rest);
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
        let pieces = vocab.iter().filter(move |&(.., found)| found == kind);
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
    spec.added =
        of_kind(TokenKind::Control).map(|(id, piece)| AddedToken::special(piece, id)).collect();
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
    spec.decoders = Some(vec![DecoderSpec::SentencePiece(SentencePieceDecoder {
        unk_surface: trainer.unk_surface().into(),
        add_dummy_prefix: normalizer.add_dummy_prefix(),
        remove_extra_whitespaces: normalizer.remove_extra_whitespaces(),
        denormalizer: denormalizer.map(NormalizerProto::step),
    })]);
    spec.pre_tokenizers.extend(normalizer.escape_whitespaces().then_some(ESCAPE_SPACES));
    spec.normalizers.push(NormalizerSpec::SentencePiece(SentencePieceNormalizer {
        whitespace_as_suffix: trainer.treat_whitespace_as_suffix,
        verbatim: of_kind(TokenKind::UserDefined).map(|(_, piece)| piece).collect(),
        ..normalizer.step()
    }));
    spec.vocab = vocab;
    Ok(spec)
}

fn vocab(pieces: &[PieceProto], byte_fallback: bool) -> Result<Vocab> {
    let mut vocab = Vocab::new(false);
    vocab.reserve(pieces.len(), pieces.iter().map(|piece| piece.piece.len()).sum());
    for (piece, id) in pieces.iter().zip(0..) {
        let fail = |problem| Error::format(format!("pieces[{id}] ({:?})", piece.piece), problem);
        let kind = KINDS.get((piece.kind() as usize).wrapping_sub(1));
        let kind = *kind.ok_or_else(|| fail("its type is unknown"))?;
        if piece.piece.is_empty() || !piece.score().is_finite() {
            return Err(fail("a piece needs text and a finite score"));
        }
        // sentencepiece spells U+0000 as `<0x00>`, even if a converter has added a piece for it.
        let kind = if byte_fallback && piece.piece == "\0" { TokenKind::Unused } else { kind };
        vocab.insert(id, piece.piece.as_bytes(), kind)?;
    }
    check_distinct(&vocab)?;
    let byte_pieces = vocab.iter().filter(|&(.., kind)| kind == TokenKind::Byte).count();
    let expected = if byte_fallback { 256 } else { 0 };
    let lacks_a_byte = missing_bytes(&vocab, byte_fallback).is_some_and(|bytes| !bytes.is_empty());
    if byte_pieces != expected || lacks_a_byte {
        let problem = "the byte pieces must be <0x00> to <0xFF> with it, and absent without it";
        return Err(Error::format("trainer_spec.byte_fallback", problem));
    }
    Ok(vocab)
}

fn model(pieces: &[PieceProto], trainer: &TrainerProto, unk: Option<u32>) -> Result<ModelSpec> {
    let scores = pieces.iter().map(PieceProto::score);
    let byte_fallback = trainer.byte_fallback;
    let bpe = || {
        ModelSpec::Bpe(BpeSpec {
            merges: Merges::ByScore(scores.clone().collect()),
            unk,
            fuse_unk: true,
            byte_fallback,
            ..BpeSpec::default()
        })
    };
    let unmergeable =
        |piece: &PieceProto| piece.kind() != NORMAL || piece.piece.chars().count() == 1;
    let refuse = |name: &str| refuse!("trainer_spec.model_type: {name} is not supported");
    match trainer.model_type() {
        UNIGRAM => Ok(ModelSpec::Unigram(UnigramSpec {
            scores: scores.map(f64::from).collect(),
            unk,
            byte_fallback,
            sentencepiece: true,
        })),
        BPE => Ok(bpe()),
        // A model of characters is BPE in which nothing merges.
        CHAR if pieces.iter().all(unmergeable) => Ok(bpe()),
        CHAR => refuse("CHAR with pieces of several characters"),
        WORD => refuse("WORD"),
        other => refuse(&other.to_string()),
    }
}
