//! tiktoken's rank files: a token in base64 and its id on each line.

use base64::prelude::{BASE64_STANDARD, Engine};
use sha2::{Digest, Sha256};

use super::added::special;
use super::tables::check_distinct;
use crate::pattern::Pattern;
use crate::spec::{AddedToken, Behavior, Bpe, Decoder, Model, PreTokenizer};
use crate::split::known;
use crate::vocab::{Kind, Vocab};
use crate::{Error, Result, Spec};

/// What a rank file does not say about itself.
#[derive(Default)]
pub struct RankOptions {
    /// A regex, or the name of a well-known one.
    pub split: Option<String>,
    pub special_tokens: Option<Vec<(String, u32)>>,
}

pub struct Encoding {
    pub name: &'static str,
    /// Of the rank file.
    pub sha256: &'static str,
    tokens: usize,
    split: &'static str,
}

/// Of encodings that share a file, the first is the one that the file alone stands for.
pub const ENCODINGS: [Encoding; 7] = {
    const fn row(
        name: &'static str,
        sha256: &'static str,
        tokens: usize,
        split: &'static str,
    ) -> Encoding {
        Encoding {
            name,
            sha256,
            tokens,
            split,
        }
    }
    let r50k = "306cd27f03c1a714eca7108e03d66b7dc042abe8c258b44c199a7ed9838dd930";
    let p50k = "94b5ca7dff4d00767bc256fdd1b27e5b17361d7b8a5f968547f9f23eb70d2069";
    let cl100k = "223921b76ee99bde995b7ff738513eef100fb51d18c93597a113bcffe865b2a7";
    let o200k = "446a9538cb6c348e3516120d7c08b09f57c36495e2acfffe59a5bf8b0cfb1a2d";
    let llama3 = "82e9d31979e92ab929cd544440f129d9ecd797b69e327f80f17e1c50d5551b55";
    [
        row("r50k_base", r50k, 50_256, known::R50K),
        row("p50k_base", p50k, 50_280, known::R50K),
        row("p50k_edit", p50k, 50_280, known::R50K),
        row("cl100k_base", cl100k, 100_256, known::CL100K),
        row("o200k_base", o200k, 199_998, known::O200K),
        row("o200k_harmony", o200k, 199_998, known::O200K),
        row("llama3", llama3, 128_000, known::LLAMA3),
    ]
};

impl Encoding {
    fn special_tokens(&self) -> Vec<AddedToken> {
        let run = |first: u32, names: &str| -> Vec<_> {
            let token = |(name, id)| special(format!("<|{name}|>"), id);
            names.split_whitespace().zip(first..).map(token).collect()
        };
        let fim = "fim_prefix fim_middle fim_suffix";
        let o200k = [run(199_999, "endoftext"), run(200_018, "endofprompt")].concat();
        match self.name {
            "p50k_edit" => [run(50_256, "endoftext"), run(50_281, fim)].concat(),
            "cl100k_base" => [
                run(100_257, "endoftext"),
                run(100_258, fim),
                run(100_276, "endofprompt"),
            ]
            .concat(),
            "o200k_base" => o200k,
            "o200k_harmony" => {
                let named = [
                    run(199_998, "startoftext"),
                    run(200_002, "return constrain"),
                    run(200_005, "channel start end message"),
                    run(200_012, "call"),
                ]
                .concat();
                // This gives 200018 a second name.
                let free =
                    (200_000..201_088).filter(|&id| named.iter().all(|token| token.id != id));
                let reserved = free
                    .map(|id| special(format!("<|reserved_{id}|>"), id))
                    .collect();
                [o200k, named, reserved].concat()
            }
            "llama3" => {
                let named = "begin_of_text end_of_text reserved_special_token_0 \
                    reserved_special_token_1 finetune_right_pad_id step_id start_header_id \
                    end_header_id eom_id eot_id python_tag image";
                let reserved =
                    |n: u32| special(format!("<|reserved_special_token_{n}|>"), 128_010 + n);
                [run(128_000, named), (2..246).map(reserved).collect()].concat()
            }
            _ => run(50_256, "endoftext"),
        }
    }
}

pub fn read(data: &[u8], options: &RankOptions) -> Result<Spec> {
    let vocab = parse(data)?;
    let known = ENCODINGS.iter().find(|known| known.tokens == vocab.len());
    let hash = |data: &[u8]| format!("{:x}", Sha256::digest(data));
    let known =
        known.filter(|known| hash(data) == known.sha256 || hash(&lines(&vocab)) == known.sha256);
    if known.is_none() {
        check_distinct(&vocab)?;
    }
    let Some(split) = options.split.as_deref().or(known.map(|known| known.split)) else {
        let problem = "these ranks are not of a known encoding, so split= must give their regex";
        return Err(Error::Invalid(problem.into()));
    };
    let specials = match &options.special_tokens {
        Some(given) => given.iter().map(|(name, id)| special(name, *id)).collect(),
        None => known.map(Encoding::special_tokens).unwrap_or_default(),
    };
    assemble(vocab, split, specials)
}

fn parse(data: &[u8]) -> Result<Vocab> {
    let (mut vocab, mut token) = (Vocab::new(true), Vec::new());
    for (line, number) in data.split(|&byte| byte == b'\n').zip(1..) {
        let line = line.trim_ascii();
        if line.is_empty() {
            continue;
        }
        let fail = |problem: &str| Error::format(format!("line {number}"), problem);
        let id = entry(line, &mut token)
            .ok_or_else(|| fail("a base64 token and a rank are expected"))?;
        vocab
            .insert(id, &token, Kind::Normal)
            .map_err(|error| fail(&error.to_string()))?;
    }
    Ok(vocab)
}

/// Decodes a line's token into `token`, and returns its rank.
fn entry(line: &[u8], token: &mut Vec<u8>) -> Option<u32> {
    let (encoded, rank) = line.split_at(line.iter().rposition(u8::is_ascii_whitespace)?);
    token.clear();
    // Whisper's file writes an empty token as "=".
    if encoded != b"=" {
        BASE64_STANDARD
            .decode_vec(encoded.trim_ascii_end(), token)
            .ok()?;
    }
    str::from_utf8(&rank[1..]).ok()?.parse().ok()
}

fn lines(vocab: &Vocab) -> Vec<u8> {
    let line = |(id, token, _)| format!("{} {id}\n", BASE64_STANDARD.encode(token));
    vocab.iter().map(line).collect::<String>().into()
}

/// The tokenizer that tiktoken makes of ranks, a regex and special tokens.
pub fn assemble(vocab: Vocab, split: &str, specials: Vec<AddedToken>) -> Result<Spec> {
    if let Some(byte) = (0..=255u8).find(|&byte| vocab.id(&[byte]).is_none()) {
        return Err(Error::format(
            "ranks",
            format!("the byte 0x{byte:02X} has no token"),
        ));
    }
    for AddedToken { content, id, .. } in &specials {
        if content.is_empty()
            || vocab
                .get(*id)
                .is_some_and(|token| token != content.as_bytes())
        {
            let problem =
                format!("the special token {content:?} is empty, or its id {id} is taken");
            return Err(Error::Invalid(problem));
        }
    }
    let bpe = Bpe {
        ignore_merges: true,
        ..Bpe::default()
    };
    Ok(Spec {
        added: specials,
        pre_tokenizers: vec![
            PreTokenizer::Split {
                pattern: Pattern::Tiktoken(split.into()),
                behavior: Behavior::Removed,
                invert: true,
            },
            PreTokenizer::ByteLevel {
                add_prefix_space: false,
                use_regex: false,
            },
        ],
        decoders: Some(vec![Decoder::ByteLevel]),
        ..Spec::new(vocab, Model::Bpe(bpe))
    })
}
