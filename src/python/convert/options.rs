//! The keywords that every encoding call has, as the engine's [`Options`].

use pyo3::prelude::*;
use pyo3::types::PyString;

use super::texts::borrow_str;
use crate::Error;
use crate::engine::{Options, Sampling, Special, Tokenizer};
use crate::python::errors::type_error;
use crate::python::runtime::exiting::guard_thread;
use crate::text::Text;

/// What `special` may be, for messages.
const SPECIAL_CHOICES: &str = r#""text", "parse", "raise" or a set of special tokens"#;

/// `special` arrives unread, since the names of tokens mean something only to a tokenizer.
#[inline(always)]
pub fn options(
    tokenizer: &Tokenizer,
    add_special_tokens: bool,
    special: Option<&Bound<PyAny>>,
    max_length: Option<usize>,
) -> PyResult<Options> {
    guard_thread();
    let special = match special {
        Some(special) => special_mode(tokenizer, special)?,
        None => Special::Text,
    };
    Ok(Options { add_special_tokens, special, max_length, sampling: None })
}

/// The keywords `sample` and `seed`.
#[inline]
pub fn sampling(sample: Option<f64>, seed: Option<u64>) -> Option<Sampling> {
    sample.map(|alpha| Sampling { alpha, seed: seed.unwrap_or_else(random_seed) })
}

/// Mixes in the process id, since the children of a `fork` share their generator's state.
fn random_seed() -> u64 {
    fastrand::u64(..) ^ fastrand::Rng::with_seed(std::process::id().into()).u64(..)
}

#[inline(always)]
fn special_mode(tokenizer: &Tokenizer, special: &Bound<PyAny>) -> PyResult<Special> {
    let Ok(mode) = special.cast::<PyString>() else {
        return named_tokens(tokenizer, special);
    };
    match borrow_str(mode)? {
        Text::Latin1(b"text") => Ok(Special::Text),
        Text::Latin1(b"parse") => Ok(Special::Parse),
        Text::Latin1(b"raise") => Ok(Special::Raise),
        _ => {
            let mode = mode.to_string_lossy();
            Err(Error::Invalid(format!("special must be {SPECIAL_CHOICES}, not {mode:?}")).into())
        }
    }
}

/// `special` as a collection of the special tokens that the text may spell.
fn named_tokens(tokenizer: &Tokenizer, special: &Bound<PyAny>) -> PyResult<Special> {
    let refusal =
        |found: &Bound<PyAny>| type_error(found, &format!("special to be {SPECIAL_CHOICES}"));
    let mut tokens = Vec::new();
    for name in special.try_iter().map_err(|_| refusal(special))? {
        let name = name?;
        let name = name.cast::<PyString>().map_err(|_| refusal(&name))?.to_string_lossy();
        let Some(token) = tokenizer.added_by_content(&name).filter(|token| token.special) else {
            return Err(Error::Invalid(format!("{name:?} is not a special token")).into());
        };
        tokens.push((token.id, token.content.clone()));
    }
    tokens.sort_unstable();
    Ok(Special::Only(tokens))
}
