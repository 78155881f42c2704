//! huozi's own format: a preamble, then tagged sections. The first is a JSON header and the others
//! are flat tables. `docs/formats.md` gives the layout, which every later release must read.

mod read;
mod write;

pub use read::read;
pub use write::{summary, write, write_without_settings};

use crate::vocab::TokenKind;

const MAGIC: &[u8; 8] = b"\x89HUOZI\r\n";
const VERSION: u32 = 1;
/// Where the CRC-32 of all that follows the preamble is stored.
const CHECKSUM_AT: usize = 12;
/// The bytes of the magic, the version and the checksum.
const PREAMBLE: usize = 16;
/// The bytes of a section's tag.
const TAG: usize = 4;
/// The bytes before a section's content: its tag and its size.
const SECTION_HEAD: usize = 8;
/// Sections start at multiples of this, so that a dictionary's tables can be used in place.
const ALIGNMENT: usize = 8;

/// The kinds of token, each at the index that stores it. `None` is a gap between ids.
const KINDS: [Option<TokenKind>; 8] = [
    None,
    Some(TokenKind::Normal),
    Some(TokenKind::Unknown),
    Some(TokenKind::Control),
    Some(TokenKind::UserDefined),
    Some(TokenKind::Unused),
    Some(TokenKind::Byte),
    Some(TokenKind::Literal),
];

pub fn recognises(data: &[u8]) -> bool {
    data.starts_with(MAGIC)
}
