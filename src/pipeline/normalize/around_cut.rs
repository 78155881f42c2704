//! What is known of the text around a cut, as it passes from one normalizer to the next.

/// The characters at a cut, `a | b c`. `c` is `None` where it is not known.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct AroundCut {
    pub(super) a: char,
    pub(super) b: char,
    pub(super) c: Option<char>,
}

impl AroundCut {
    /// From text that surely ends the left half and text that surely starts the right.
    pub(super) fn of(left: &str, right: &str) -> Option<Self> {
        let mut right = right.chars();
        Some(Self { a: left.chars().next_back()?, b: right.next()?, c: right.next() })
    }
}
