//! The input of an encoding.

/// Text to encode. A `&str`, a `&String` or a `&[u8]` converts to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Text<'a> {
    /// A string.
    Utf8(&'a str),
    /// Bytes, which must be UTF-8 unless the vocabulary is byte-level.
    Bytes(&'a [u8]),
}

impl<'a> Text<'a> {
    #[inline]
    pub(super) fn inner(self) -> crate::text::Text<'a> {
        match self {
            Self::Utf8(text) => crate::text::Text::Utf8(text),
            Self::Bytes(bytes) => crate::text::Text::Bytes(bytes),
        }
    }
}

impl<'a> From<&'a str> for Text<'a> {
    fn from(text: &'a str) -> Self {
        Self::Utf8(text)
    }
}

impl<'a> From<&'a String> for Text<'a> {
    fn from(text: &'a String) -> Self {
        Self::Utf8(text)
    }
}

impl<'a> From<&'a [u8]> for Text<'a> {
    fn from(bytes: &'a [u8]) -> Self {
        Self::Bytes(bytes)
    }
}

// These two are what iterating over a slice of texts yields.

impl<'a> From<&&'a str> for Text<'a> {
    fn from(text: &&'a str) -> Self {
        Self::Utf8(text)
    }
}

impl<'a> From<&Text<'a>> for Text<'a> {
    fn from(text: &Text<'a>) -> Self {
        *text
    }
}
