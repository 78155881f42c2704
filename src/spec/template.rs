//! Templates: the tokens that go around a text, or around and between the texts of a pair.

/// The layout of a model's input. Every post-processor of `tokenizer.json` comes down to this.
#[derive(Clone, Debug, PartialEq)]
pub struct Template {
    /// For one text, which it must hold exactly once.
    pub single: Vec<TemplateSlot>,
    /// For two texts.
    pub pair: Vec<TemplateSlot>,
    /// One entry for each post-processor that trims spaces from offsets: its `add_prefix_space`.
    pub trims: Vec<bool>,
}

/// One item of a [`Template`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TemplateSlot {
    /// A fixed token.
    Token {
        /// Its id.
        id: u32,
        /// Its entry in `token_type_ids`.
        type_id: u32,
    },
    /// The tokens of a text.
    Text {
        /// 0 for the first text, and 1 for the second.
        index: u8,
        /// Their entry in `token_type_ids`.
        type_id: u32,
    },
}

impl TemplateSlot {
    /// The id of a fixed token; `None` for a text.
    pub fn id(&self) -> Option<u32> {
        match *self {
            Self::Token { id, .. } => Some(id),
            Self::Text { .. } => None,
        }
    }
}

impl Template {
    /// `[CLS] A [SEP]`, and for a pair `[CLS] A [SEP] B [SEP]` with type 1 from `B` on.
    pub fn bert(cls: u32, sep: u32) -> Self {
        let second = [
            TemplateSlot::Text { index: 1, type_id: 1 },
            TemplateSlot::Token { id: sep, type_id: 1 },
        ];
        Self::framed(cls, sep, &second)
    }

    /// `<s> A </s>`, and for a pair `<s> A </s> </s> B </s>`, all of type 0.
    pub fn roberta(cls: u32, sep: u32) -> Self {
        let separator = TemplateSlot::Token { id: sep, type_id: 0 };
        Self::framed(cls, sep, &[separator, TemplateSlot::Text { index: 1, type_id: 0 }, separator])
    }

    /// The first text stands between `cls` and `sep`. In a pair, `second` follows.
    fn framed(cls: u32, sep: u32, second: &[TemplateSlot]) -> Self {
        let token = |id| TemplateSlot::Token { id, type_id: 0 };
        let single = vec![token(cls), TemplateSlot::Text { index: 0, type_id: 0 }, token(sep)];
        Self { pair: [&single, second].concat(), single, trims: Vec::new() }
    }

    /// The ids of the tokens that it adds.
    pub fn ids(&self) -> impl Iterator<Item = u32> {
        self.single.iter().chain(&self.pair).filter_map(TemplateSlot::id)
    }
}

impl Default for Template {
    fn default() -> Self {
        let text = |index| TemplateSlot::Text { index, type_id: index as u32 };
        Self { single: vec![text(0)], pair: vec![text(0), text(1)], trims: Vec::new() }
    }
}
