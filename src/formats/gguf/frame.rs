//! The tokens that llama.cpp puts around a text.

use std::collections::BTreeMap;

use super::header::GgufHeader;
use crate::spec::{Template, TemplateSlot};
use crate::{Error, Result};

/// The id of a token that each text is to get.
pub fn role(roles: &BTreeMap<String, u32>, name: &str) -> Result<u32> {
    let problem = || format!("each text is to get a {name} token, but the file names none");
    roles.get(name).copied().ok_or_else(|| Error::format("tokenizer.ggml", problem()))
}

/// Which tokens go around a text, and between the two of a pair.
#[derive(Clone, Copy, Default)]
pub struct Frame {
    pub bos: bool,
    pub eos: bool,
    pub sep: bool,
}

impl Frame {
    /// What the file states, with `self` for what it does not.
    pub fn stated(self, header: &GgufHeader) -> Result<Self> {
        Ok(Self {
            bos: header.flag("tokenizer.ggml.add_bos_token")?.unwrap_or(self.bos),
            eos: header.flag("tokenizer.ggml.add_eos_token")?.unwrap_or(self.eos),
            sep: header.flag("tokenizer.ggml.add_sep_token")?.unwrap_or(self.sep),
        })
    }

    /// A pair is laid out as llama.cpp does for reranking: `BOS A EOS SEP B EOS`.
    pub fn template(self, roles: &BTreeMap<String, u32>) -> Result<Template> {
        let token = |id| TemplateSlot::Token { id, type_id: 0 };
        let text = |index| Some(TemplateSlot::Text { index, type_id: 0 });
        let bos = self.bos.then(|| role(roles, "bos")).transpose()?.map(token);
        let eos = self.eos.then(|| role(roles, "eos")).transpose()?.map(token);
        let sep = roles.get("sep").copied().filter(|_| self.sep).map(token);
        if [bos, eos, sep] == [None; 3] {
            return Ok(Template::default());
        }
        Ok(Template {
            single: [bos, text(0), eos].into_iter().flatten().collect(),
            pair: [bos, text(0), eos, sep, text(1), eos].into_iter().flatten().collect(),
            trims: Vec::new(),
        })
    }
}
