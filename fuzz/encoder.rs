//! The encoder against a naive BPE over the general splitter's pieces, on generated vocabularies.
//! Every other way to encode must then agree with it, and decoding must give the text back.
#![no_main]

use std::collections::HashMap;
use std::sync::OnceLock;

use huozi::internals::base::parallel::Control;
use huozi::internals::engine::{Options, Tokenizer};
use huozi::internals::formats;
use huozi::internals::jobs::stream::EncodeStream;
use huozi::internals::pipeline::pretokenize::{Pieces, PreTokenizers, TableUse};
use huozi::internals::spec::{BpeSpec, Merges, ModelSpec, Spec};
use huozi::internals::text::Text;
use huozi::internals::text::edges::Edges;
use huozi::internals::text::origins::TrackedStr;
use huozi::internals::text::regex::known;
use huozi::internals::vocab::{TokenKind, Vocab};
use libfuzzer_sys::fuzz_target;

const SPLITS: [&str; 10] = [
    known::R50K,
    known::CL100K,
    known::LLAMA3,
    known::QWEN,
    known::O200K,
    known::TEKKEN,
    r"\p{Han}+|[^\s\p{N}]?+[\p{L}&&[^\p{Han}]]++|\p{N}{1,2}|\s*\n|\s+(?!\S)|[\s\S]",
    r"\d{1,3}(?=(?:\d{3})*\b)|(?i:'s|'ll)\b| ?\p{Lu}?\p{Ll}+|[\s\S]",
    r"\S+|\s+",
    r"[\s\S]+",
];

/// Compiling a regex takes longer than all the rest of a run.
static SPLITTERS: [OnceLock<PreTokenizers>; SPLITS.len()] =
    [const { OnceLock::new() }; SPLITS.len()];

/// What the bytes from 0x80 stand for, so that a mutation leaves the text UTF-8.
const CHARACTERS: &str =
    "éÉǅʰд٣½〇𝟘中文龥あー，한\u{301}क❤🦊𠀀\u{a0}\u{3000}\u{2028}\u{85}\u{200d}▁ſ";

struct Oracle {
    ids: HashMap<Vec<u8>, u32>,
    /// As tokenizers has it. Without them, any neighbours that spell a token merge, as in tiktoken.
    merges: Option<Vec<[u32; 3]>>,
}

impl Oracle {
    /// Every byte, then merges of random neighbours in `text`, in an order that no trainer gives.
    fn generate(text: &str, listed: bool, rng: &mut fastrand::Rng) -> Self {
        let mut ids: HashMap<_, _> = (0..=255).map(|byte| (vec![byte], byte.into())).collect();
        let mut symbols: Vec<_> = text.bytes().map(|byte| vec![byte]).collect();
        let mut merges = Vec::new();
        for _ in 0..rng.usize(..text.len().clamp(1, 300)) {
            let at = rng.usize(1..symbols.len());
            let (right, next) = (symbols.remove(at), ids.len() as u32);
            let pair = [ids[&symbols[at - 1]], ids[&right]];
            symbols[at - 1].extend(right);
            let merged = *ids.entry(symbols[at - 1].clone()).or_insert(next);
            merges.push([pair[0], pair[1], merged]);
        }
        if rng.bool() {
            rng.shuffle(&mut merges);
        }
        let merges = listed.then_some(merges);
        Self { ids, merges }
    }

    fn spec(&self, split: &str) -> Spec {
        let mut vocab = Vocab::new(true);
        for (token, &id) in &self.ids {
            vocab.insert(id, token, TokenKind::Normal).unwrap();
        }
        let mut spec = formats::from_ranks(vocab, split, &[]).unwrap();
        if let Some(merges) = self.merges.clone() {
            spec.model =
                ModelSpec::Bpe(BpeSpec { merges: Merges::Listed(merges), ..BpeSpec::default() });
        }
        spec
    }

    fn rank(&self, left: &[u8], right: &[u8]) -> Option<usize> {
        let id = *self.ids.get(&[left, right].concat())?;
        let rule = [self.ids[left], self.ids[right], id];
        match &self.merges {
            Some(merges) => merges.iter().rposition(|&listed| listed == rule),
            None => Some(id as usize),
        }
    }

    fn merge(&self, piece: &[u8]) -> Vec<u32> {
        if let (None, Some(&id)) = (&self.merges, self.ids.get(piece)) {
            return vec![id];
        }
        let mut symbols: Vec<_> = piece.iter().map(|&byte| vec![byte]).collect();
        while let Some((_, at)) = (1..symbols.len())
            .filter_map(|at| Some((self.rank(&symbols[at - 1], &symbols[at])?, at)))
            .min()
        {
            let right = symbols.remove(at);
            symbols[at - 1].extend(right);
        }
        symbols.iter().map(|symbol| self.ids[symbol]).collect()
    }

    fn encode(&self, splitter: &PreTokenizers, text: &str) -> Vec<u32> {
        let (view, mut pieces) = (TrackedStr::untracked(text), Pieces::default());
        splitter.split(view, Edges::default(), &mut pieces).unwrap();
        let (bytes, mut merged) = (pieces.text.view().text.as_bytes(), HashMap::new());
        let mut ids = Vec::new();
        for (&start, &end) in pieces.starts.iter().zip(&pieces.ends) {
            let piece = &bytes[start as usize..end as usize];
            ids.extend(&*merged.entry(piece).or_insert_with(|| self.merge(piece)));
        }
        ids
    }
}

fuzz_target!(|data: &[u8]| {
    let &[split, seed, ref body @ ..] = data else {
        return;
    };
    let mut rng = fastrand::Rng::with_seed(seed.into());
    let character = |&byte: &u8| match byte.checked_sub(0x80) {
        Some(index) => CHARACTERS.chars().cycle().nth(index.into()).unwrap(),
        None => byte.into(),
    };
    let mut text: String = body.iter().take(160).map(character).collect();
    let oracle = Oracle::generate(&text, rng.bool(), &mut rng);
    let split = usize::from(split) % SPLITS.len();
    if seed % 32 == 0 && split + 1 < SPLITS.len() {
        // Past the encoder's window. The line break keeps pieces short enough for the oracle.
        text = (text + "a\n").repeat(20_000 / (body.len().min(160) + 2));
    }
    let spec = oracle.spec(SPLITS[split]);
    let general =
        || PreTokenizers::new(&spec.pre_tokenizers, true).unwrap().with_tables(TableUse::Never);
    let expected = oracle.encode(SPLITTERS[split].get_or_init(general), &text);
    let (tokenizer, options) = (Tokenizer::new(spec).unwrap(), Options::default());
    let (whole, control) = (Text::from(&*text), Control::default().at_most(1));

    // The first form finds the cache empty, and the others find it filled.
    let narrow: Vec<_> = text.encode_utf16().collect();
    let wide: Vec<_> = text.chars().map(u32::from).collect();
    let forms = [whole, Text::Bytes(text.as_bytes()), Text::Ucs2(&narrow), Text::Ucs4(&wide)];
    for form in forms {
        let mut ids = Vec::new();
        tokenizer.encoder().encode(form, &options, &mut ids).unwrap();
        assert_eq!(ids, expected, "{form:?}");
    }
    assert_eq!(tokenizer.encoder().count(whole, &options).unwrap(), expected.len());
    assert_eq!(tokenizer.encoder().tokenize(whole, &options).unwrap().ids, expected);
    let batch = tokenizer.encode_batch(&[whole; 2], &options, control).unwrap();
    assert_eq!(batch.ids, expected.repeat(2));

    let (mut stream, mut ids) = (EncodeStream::new(options), Vec::new());
    for feed in text.as_bytes().chunks(rng.usize(1..9) + text.len() / 64) {
        stream.feed(&tokenizer, Text::Bytes(feed), control, &mut ids).unwrap();
    }
    stream.rest(&tokenizer, control, &mut ids).unwrap();
    assert_eq!(ids, expected, "streaming {text:?}");

    let decoded = tokenizer.decoder().decode(tokenizer.spec(), &ids, Default::default());
    assert_eq!(decoded.unwrap(), text);
});
