//! A row of the table: what one tokenizer class holds in its code.

use std::path::{Path, PathBuf};

use super::ClassOptions;
use crate::Result;
use crate::formats::file::{utf8, without_bom};
use crate::formats::{Format, LoadOptions};
use crate::spec::Spec;

/// A tokenizer class with its slow and fast variants, and the classes that differ only in name.
/// Rows start from [`Family::new`], or from the row of a relative.
#[derive(Clone, Copy)]
pub struct Family {
    /// The names of its classes, without "Tokenizer" or "TokenizerFast", with spaces between them.
    pub classes: &'static str,
    /// The values of `model_type` in `config.json` that imply its first class, likewise.
    pub model_types: &'static str,
    /// The files that it needs if there is no `tokenizer.json`. `read` is given the first.
    pub files: &'static [&'static str],
    /// The format of that first file.
    pub format: Format,
    /// Builds the model and its steps, and adds the tokens whose ids are fixed in the class's code.
    pub read: fn(&VocabFile) -> Result<Spec>,
    /// The token that each role has unless the folder says otherwise.
    pub roles: &'static [(&'static str, &'static str)],
    /// The default mask token takes the place of a word, with the space before it.
    pub mask_lstrip: bool,
    /// The default of `additional_special_tokens`, with spaces between them.
    pub extra_tokens: &'static str,
    /// The boolean options that it honours, with their defaults.
    pub flags: &'static [(&'static str, bool)],
    /// The tokens around a text and around a pair, as [`set_template`](super::set_template) reads
    /// them. A `tokenizer.json` keeps its own.
    pub template: [&'static str; 2],
    /// The roles, of "bos" and "eos", whose `add_bos_token` or `add_eos_token` overrides even the
    /// template of a `tokenizer.json`.
    pub reframes: &'static [&'static str],
    /// What the class does once all tokens are known, even to the pipeline of a `tokenizer.json`.
    pub finish: fn(&mut Spec, &ClassOptions) -> Result<()>,
    /// Its model inputs include `token_type_ids`.
    pub takes_type_ids: bool,
    /// It pads before the text unless told otherwise.
    pub pads_left: bool,
    /// transformers 5 builds a class's pipeline in code, ignoring that of `tokenizer.json`. This
    /// tells whether the two are the same, so that a saved folder may still name the class.
    pub matches_pipeline: fn(&Spec) -> bool,
}

impl Family {
    /// A row without names, tokens or options. It adds BOS and EOS only if its folder says so.
    pub const fn new(
        files: &'static [&'static str],
        format: Format,
        read: fn(&VocabFile) -> Result<Spec>,
    ) -> Self {
        Self {
            classes: "",
            model_types: "",
            files,
            format,
            read,
            roles: &[],
            mask_lstrip: false,
            extra_tokens: "",
            flags: &[],
            template: ["bos? $A eos?", "bos? $A eos? bos?:1 $B:1 eos?:1"],
            reframes: &[],
            finish: |_, _| Ok(()),
            takes_type_ids: false,
            pads_left: false,
            matches_pipeline: |_| false,
        }
    }

    /// The default of a boolean option; `None` if the class does not honour it.
    pub fn default_of(&self, key: &str) -> Option<bool> {
        self.flags.iter().find(|(name, _)| *name == key).map(|&(_, default)| default)
    }
}

/// The first of a family's files, with all else that its reader may need.
pub struct VocabFile<'a> {
    pub data: &'a [u8],
    /// `None` if the content came from memory.
    pub path: Option<&'a Path>,
    pub class: ClassOptions<'a>,
    /// What the caller asked for.
    pub options: &'a LoadOptions,
}

impl VocabFile<'_> {
    /// The content of a text file.
    pub fn text(&self) -> Result<&str> {
        utf8(without_bom(self.data))
    }

    /// The path of another file in the same folder.
    pub fn beside(&self, name: &str) -> Result<PathBuf> {
        match self.path {
            Some(path) => Ok(path.with_file_name(name)),
            None => refuse!("this file needs the {name} beside it, so load it by its path"),
        }
    }
}
