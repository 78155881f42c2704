//! Loading, saving, and tokenizers made from others.

use std::collections::BTreeMap;
use std::path::PathBuf;

use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict};

use super::convert::objects;
use super::tokenizer::PyTokenizer;
use crate::Result;
use crate::formats::{self, InputDefaults, LoadOptions};
use crate::pipeline::normalize::{NormalizeScratch, Normalizers};
use crate::pipeline::pretokenize::{Pieces, PreTokenizers};
use crate::spec::AddedToken;
use crate::text::edges::Edges;
use crate::text::origins::TrackedString;
use crate::vocab::{TokenKind, Vocab};

#[pyfunction]
#[pyo3(signature = (path, split=None, special_tokens=None, encoding=None, lowercase=None, mmap=false))]
fn load_path(
    py: Python,
    path: PathBuf,
    split: Option<String>,
    special_tokens: Option<Vec<(String, u32)>>,
    encoding: Option<String>,
    lowercase: Option<bool>,
    mmap: bool,
) -> Result<PyTokenizer> {
    let options = LoadOptions { split, special_tokens, encoding, lowercase, mmap };
    py.detach(|| PyTokenizer::compile(formats::load(&path, &options)?))
}

/// The sets of files that may hold the vocabulary of a folder with this configuration, in order.
#[pyfunction]
fn wanted_files(folder: Option<PathBuf>) -> Vec<&'static [&'static str]> {
    formats::wanted_files(folder.as_deref())
}

/// The tokenizer file that `path` is or holds, and the name of its format.
#[pyfunction]
fn locate(path: PathBuf) -> Result<(std::ffi::OsString, String)> {
    let (file, format) = formats::locate(&path)?;
    Ok((file.into(), format!("{format:?}")))
}

#[pyfunction]
fn save(py: Python, tokenizer: &PyTokenizer, path: PathBuf, format: &str) -> Result<()> {
    py.detach(|| formats::save(tokenizer.inner.spec(), &path, format.parse()?))
}

#[pyfunction]
fn write_atomically(path: PathBuf, content: &[u8]) -> Result<()> {
    crate::base::files::write_atomically(&path, content)
}

/// The tokenizer in the native format, with or without the settings of its model's folder.
#[pyfunction]
#[pyo3(signature = (tokenizer, *, settings=true))]
fn to_bytes<'py>(
    py: Python<'py>,
    tokenizer: &PyTokenizer,
    settings: bool,
) -> PyResult<Bound<'py, PyBytes>> {
    let write = if settings { formats::to_bytes } else { formats::to_bytes_without_settings };
    let data = py.detach(|| write(tokenizer.inner.spec()))?;
    objects::bytes(py, &data)
}

/// Whether the model takes type ids, the side that is padded, and the side that is cut.
#[pyfunction]
fn input_defaults(tokenizer: &PyTokenizer) -> (bool, &'static str, &'static str) {
    let defaults = InputDefaults::of(tokenizer.inner.spec());
    let side = |left| if left { "left" } else { "right" };
    (defaults.type_ids, side(defaults.pads_left), side(defaults.truncates_left))
}

#[pyfunction]
fn from_bytes(py: Python, data: &[u8]) -> Result<PyTokenizer> {
    // A copy of the data, and the tables that are made of it.
    crate::base::memory::check_room(3 * data.len())?;
    py.detach(|| PyTokenizer::compile(formats::from_bytes(data.to_vec())?))
}

#[pyfunction]
fn from_json(py: Python, text: &str) -> Result<PyTokenizer> {
    py.detach(|| PyTokenizer::compile(formats::from_json(text)?))
}

/// The same pipeline with these roles and chat templates, and with `settings`, each as JSON text.
#[pyfunction]
fn with_metadata(
    py: Python,
    tokenizer: &PyTokenizer,
    roles: BTreeMap<String, u32>,
    chat_templates: BTreeMap<String, String>,
    settings: BTreeMap<String, String>,
) -> Result<PyTokenizer> {
    py.detach(|| {
        let mut spec = tokenizer.inner.spec().clone();
        spec.metadata.roles = roles;
        spec.metadata.chat_templates = chat_templates;
        spec.metadata.settings.config.extend(settings);
        PyTokenizer::compile(spec)
    })
}

/// What the normalizers make of a text without added tokens, and the pieces that the
/// pre-tokenizers then cut, spelled as `tokenizer.json` would.
#[pyfunction]
fn pieces(py: Python, tokenizer: &PyTokenizer, text: &str) -> Result<(String, Vec<String>)> {
    let spec = tokenizer.inner.spec();
    py.detach(|| {
        let mut scratch = NormalizeScratch::default();
        // A `Metaspace` tells the start of the text by its origins.
        let mut source = TrackedString::default();
        for (at, c) in text.char_indices() {
            source.push_char(c, Some([at as u32, (at + c.len_utf8()) as u32]));
        }
        let normalizers = Normalizers::new(&spec.normalizers)?.before_first_metaspace();
        let normal = normalizers.apply(source.view(), Edges::default(), &mut scratch)?;
        let mut pieces = Pieces::default();
        PreTokenizers::new(&spec.pre_tokenizers, false)?.split(
            normal,
            Edges::default(),
            &mut pieces,
        )?;
        let piece = |(&start, &end)| pieces.text.text[start as usize..end as usize].to_owned();
        Ok((normal.text.to_owned(), pieces.starts.iter().zip(&pieces.ends).map(piece).collect()))
    })
}

/// A tokenizer from what tiktoken takes: each token's bytes and rank, and the splitting regex.
#[pyfunction]
fn from_ranks(
    ranks: &Bound<PyDict>,
    pattern: &str,
    special_tokens: Vec<(String, u32)>,
) -> PyResult<PyTokenizer> {
    let mut vocab = Vocab::new(true);
    for (token, id) in ranks {
        vocab.insert(id.extract()?, token.extract()?, TokenKind::Normal)?;
    }
    Ok(ranks
        .py()
        .detach(|| PyTokenizer::compile(formats::from_ranks(vocab, pattern, &special_tokens)?))?)
}

#[pyfunction]
fn split_regex(tokenizer: &PyTokenizer) -> Option<&str> {
    formats::split_regex(tokenizer.inner.spec())
}

/// A summary of the pipeline, as JSON.
#[pyfunction]
fn describe(tokenizer: &PyTokenizer) -> String {
    formats::summary(tokenizer.inner.spec()).to_string()
}

/// Why encoding is slower than for most tokenizers, if it is.
#[pyfunction]
fn slow_paths(tokenizer: &PyTokenizer) -> Vec<String> {
    tokenizer.inner.slow_paths()
}

#[pyfunction]
fn merges(py: Python, tokenizer: &PyTokenizer) -> Result<Vec<(String, String)>> {
    let spec = tokenizer.inner.spec();
    let token = |id| spec.vocab.spelled(id).unwrap_or_default().into_owned();
    py.detach(|| {
        Ok(formats::merges(spec)?.iter().map(|merge| (token(merge[0]), token(merge[1]))).collect())
    })
}

#[pyfunction]
fn roles(tokenizer: &PyTokenizer) -> BTreeMap<String, u32> {
    tokenizer.inner.spec().metadata.roles.clone()
}

/// The declared pad token's id, or else that of the padding stored in the file.
#[pyfunction]
fn pad_id(tokenizer: &PyTokenizer) -> Option<u32> {
    tokenizer.inner.pad_id()
}

/// The length that the folder states. One that states none has about 10^30, which gives `None`.
#[pyfunction]
fn model_max_length(tokenizer: &PyTokenizer) -> Option<u64> {
    tokenizer.inner.spec().metadata.settings.get("model_max_length").as_u64()
}

#[pyfunction]
fn chat_templates(tokenizer: &PyTokenizer) -> BTreeMap<String, String> {
    tokenizer.inner.spec().metadata.chat_templates.clone()
}

/// `options` are special, lstrip, rstrip and single_word.
#[pyfunction]
fn with_tokens(
    py: Python,
    tokenizer: &PyTokenizer,
    tokens: Vec<String>,
    options: [bool; 4],
    normalized: Option<bool>,
) -> Result<PyTokenizer> {
    let [special, lstrip, rstrip, single_word] = options;
    let like = AddedToken { special, lstrip, rstrip, single_word, ..Default::default() };
    let tokens = tokens.into_iter().map(|content| AddedToken { content, ..like }).collect();
    let new = py.detach(|| tokenizer.inner.with_tokens(tokens, normalized))?;
    Ok(PyTokenizer::new(new.into(), tokenizer.backtracks))
}

#[pyfunction]
fn without_tokens(py: Python, tokenizer: &PyTokenizer, tokens: Vec<String>) -> Result<PyTokenizer> {
    py.detach(|| PyTokenizer::compile(tokenizer.inner.spec().without_tokens(&tokens)?))
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    let hashes = formats::ENCODINGS.map(|known| (known.name, known.sha256));
    module.add("RANK_FILE_HASHES", BTreeMap::from(hashes))?;
    module.add_function(wrap_pyfunction!(load_path, module)?)?;
    module.add_function(wrap_pyfunction!(locate, module)?)?;
    module.add_function(wrap_pyfunction!(wanted_files, module)?)?;
    module.add_function(wrap_pyfunction!(save, module)?)?;
    module.add_function(wrap_pyfunction!(write_atomically, module)?)?;
    module.add_function(wrap_pyfunction!(to_bytes, module)?)?;
    module.add_function(wrap_pyfunction!(input_defaults, module)?)?;
    module.add_function(wrap_pyfunction!(from_bytes, module)?)?;
    module.add_function(wrap_pyfunction!(from_json, module)?)?;
    module.add_function(wrap_pyfunction!(with_metadata, module)?)?;
    module.add_function(wrap_pyfunction!(pieces, module)?)?;
    module.add_function(wrap_pyfunction!(from_ranks, module)?)?;
    module.add_function(wrap_pyfunction!(split_regex, module)?)?;
    module.add_function(wrap_pyfunction!(describe, module)?)?;
    module.add_function(wrap_pyfunction!(slow_paths, module)?)?;
    module.add_function(wrap_pyfunction!(merges, module)?)?;
    module.add_function(wrap_pyfunction!(roles, module)?)?;
    module.add_function(wrap_pyfunction!(pad_id, module)?)?;
    module.add_function(wrap_pyfunction!(model_max_length, module)?)?;
    module.add_function(wrap_pyfunction!(chat_templates, module)?)?;
    module.add_function(wrap_pyfunction!(with_tokens, module)?)?;
    module.add_function(wrap_pyfunction!(without_tokens, module)?)
}
