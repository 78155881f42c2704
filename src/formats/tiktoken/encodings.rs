//! Well-known rank files, with the splits and special tokens that belong to them.

use sha2::{Digest, Sha256};

use super::write::rank_lines;
use crate::spec::AddedToken;
use crate::text::regex::known;
use crate::vocab::Vocab;

/// What tiktoken calls an encoding: a rank file, a split and special tokens, under one name.
pub struct KnownEncoding {
    /// tiktoken's name for it.
    pub name: &'static str,
    /// The hash of the rank file, in hexadecimal.
    pub sha256: &'static str,
    /// The number of ranks, which spares hashing a file that cannot be this one.
    ranks: usize,
    pub(super) split: &'static str,
    pub(super) special_tokens: fn() -> Vec<AddedToken>,
}

const R50K: KnownEncoding = KnownEncoding {
    name: "r50k_base",
    sha256: "306cd27f03c1a714eca7108e03d66b7dc042abe8c258b44c199a7ed9838dd930",
    ranks: 50_256,
    split: known::R50K,
    special_tokens: || numbered(50_256, "endoftext"),
};

const P50K: KnownEncoding = KnownEncoding {
    name: "p50k_base",
    sha256: "94b5ca7dff4d00767bc256fdd1b27e5b17361d7b8a5f968547f9f23eb70d2069",
    ranks: 50_280,
    ..R50K
};

const P50K_EDIT: KnownEncoding = KnownEncoding {
    name: "p50k_edit",
    special_tokens: || {
        [numbered(50_256, "endoftext"), numbered(50_281, FILL_IN_THE_MIDDLE)].concat()
    },
    ..P50K
};

const CL100K: KnownEncoding = KnownEncoding {
    name: "cl100k_base",
    sha256: "223921b76ee99bde995b7ff738513eef100fb51d18c93597a113bcffe865b2a7",
    ranks: 100_256,
    split: known::CL100K,
    special_tokens: || {
        [
            numbered(100_257, "endoftext"),
            numbered(100_258, FILL_IN_THE_MIDDLE),
            numbered(100_276, "endofprompt"),
        ]
        .concat()
    },
};

const O200K: KnownEncoding = KnownEncoding {
    name: "o200k_base",
    sha256: "446a9538cb6c348e3516120d7c08b09f57c36495e2acfffe59a5bf8b0cfb1a2d",
    ranks: 199_998,
    split: known::O200K,
    special_tokens: o200k_specials,
};

const O200K_HARMONY: KnownEncoding =
    KnownEncoding { name: "o200k_harmony", special_tokens: harmony_specials, ..O200K };

const LLAMA3: KnownEncoding = KnownEncoding {
    name: "llama3",
    sha256: "82e9d31979e92ab929cd544440f129d9ecd797b69e327f80f17e1c50d5551b55",
    ranks: 128_000,
    split: known::LLAMA3,
    special_tokens: llama3_specials,
};

/// The known encodings. Of those that share a file, the first is what the file alone loads as.
pub const ENCODINGS: [KnownEncoding; 7] =
    [R50K, P50K, P50K_EDIT, CL100K, O200K, O200K_HARMONY, LLAMA3];

const FILL_IN_THE_MIDDLE: &str = "fim_prefix fim_middle fim_suffix";

/// The encoding whose rank file is `data`, which parsed as `vocab`. With `name`, only that one.
pub fn identify(data: &[u8], vocab: &Vocab, name: Option<&str>) -> Option<&'static KnownEncoding> {
    let mut named = ENCODINGS.iter().filter(|known| name.is_none_or(|name| name == known.name));
    let candidate = named.find(|known| known.ranks == vocab.len())?;
    let has_its_hash = |data: &[u8]| format!("{:x}", Sha256::digest(data)) == candidate.sha256;
    // Writing the ranks out again undoes other line ends, blank lines and another order.
    (has_its_hash(data) || has_its_hash(&rank_lines(vocab))).then_some(candidate)
}

/// A special token `<|name|>` for each word of `names`, with ids that count from `first`.
fn numbered(first: u32, names: &str) -> Vec<AddedToken> {
    let token = |(name, id)| AddedToken::special(format!("<|{name}|>"), id);
    names.split_whitespace().zip(first..).map(token).collect()
}

fn o200k_specials() -> Vec<AddedToken> {
    [numbered(199_999, "endoftext"), numbered(200_018, "endofprompt")].concat()
}

fn harmony_specials() -> Vec<AddedToken> {
    let named = [
        numbered(199_998, "startoftext"),
        numbered(200_002, "return constrain"),
        numbered(200_005, "channel start end message"),
        numbered(200_012, "call"),
    ]
    .concat();
    // As in tiktoken, this gives 200018 a second name beside `<|endofprompt|>`.
    let free = (200_000..201_088).filter(|&id| named.iter().all(|token| token.id != id));
    let reserved = free.map(|id| AddedToken::special(format!("<|reserved_{id}|>"), id)).collect();
    [o200k_specials(), named, reserved].concat()
}

fn llama3_specials() -> Vec<AddedToken> {
    let named = "begin_of_text end_of_text reserved_special_token_0 reserved_special_token_1 \
        finetune_right_pad_id step_id start_header_id end_header_id eom_id eot_id python_tag image";
    let reserved =
        |n: u32| AddedToken::special(format!("<|reserved_special_token_{n}|>"), 128_010 + n);
    [numbered(128_000, named), (2..246).map(reserved).collect()].concat()
}
