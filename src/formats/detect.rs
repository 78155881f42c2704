//! Telling a file's format from its content. Its name plays no part.

use super::file::without_bom;
use super::{
    codes, gguf, huozi, rwkv, sentencepiece, tekken, tiktoken, tokenizer_json, vocab_json,
    vocab_txt,
};
use crate::{Error, Result};

/// A kind of file that holds a vocabulary.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// huozi's own.
    Huozi,
    /// The `tokenizer.json` of Hugging Face's tokenizers.
    TokenizerJson,
    /// A rank file of tiktoken.
    Ranks,
    /// SentencePiece's `.model`.
    SentencePiece,
    /// Mistral's `tekken.json`.
    Tekken,
    /// GPT-2's `vocab.json`, which has its merges in a file beside it.
    VocabJson,
    /// BERT's `vocab.txt`.
    VocabTxt,
    /// The vocabulary of RWKV's World models.
    Rwkv,
    /// The codes of subword-nmt or fastBPE.
    Codes,
    /// The model file of llama.cpp.
    Gguf,
}

impl Format {
    /// The format of a file's content, or an error that says what the file seems to be instead.
    ///
    /// The order matters: each test assumes that those before it failed.
    pub(super) fn detect(data: &[u8]) -> Result<Self> {
        let text = without_bom(data).trim_ascii_start();
        let unknown = |hint: &str| Err(Error::format("not a tokenizer", hint));
        if huozi::recognises(data) {
            Ok(Self::Huozi)
        } else if gguf::recognises(data) {
            Ok(Self::Gguf)
        } else if sentencepiece::recognises(data) {
            Ok(Self::SentencePiece)
        } else if vocab_json::recognises(text) {
            Ok(Self::VocabJson)
        } else if tekken::recognises(text) {
            Ok(Self::Tekken)
        } else if tokenizer_json::recognises(text) {
            Ok(Self::TokenizerJson)
        } else if text.contains(&b'\r') && !text.contains(&b'\n') {
            unknown("its lines end in CR, not LF")
        } else if text.starts_with(b"version https://git-lfs") {
            // Before rank files, since its line "size 5" would pass for a token and a rank.
            unknown("this is a Git LFS pointer to the real file")
        } else if rwkv::recognises(text) {
            Ok(Self::Rwkv)
        } else if codes::recognises(text) {
            Ok(Self::Codes)
        } else if tiktoken::recognises(text) {
            Ok(Self::Ranks)
        } else if vocab_txt::recognises(text) {
            Ok(Self::VocabTxt)
        } else if text.is_empty() {
            unknown("the file is empty")
        } else if text.starts_with(b"#version") {
            unknown("these are merges; load the vocab.json beside them")
        } else {
            unknown(
                "line 1 starts no UTF-8 JSON, rank file, SentencePiece model or vocab.txt \
                 (for a word list, use huozi.longest_match)",
            )
        }
    }
}
