//! A dictionary's *image*: flat bytes that can be used straight from a mapped file.
//! `docs/formats.md` has the layout.

use bytemuck::{Pod, Zeroable, bytes_of, cast_slice};

use super::{Compiled, Dictionary, DictionaryOptions, Strategy, Totals};
use crate::base::hash::bloom::BloomFilter;
use crate::base::lazy::Once;
use crate::base::memory::reserve;
use crate::vocab::trie::{Array, SharedBytes, Trie};
use crate::{Error, Result};

const VERSION: u16 = 1;
/// By the number that stands for each in an image.
const STRATEGIES: [Strategy; 3] = [Strategy::Longest, Strategy::Fewest, Strategy::Likeliest];

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct ImageHeader {
    version: u16,
    strategy: u8,
    fold_unk: u8,
    unk_id: u32,
    totals: Totals,
    /// The lengths in bytes of the frequencies, pairs, nodes, alphabet and UNK key. In this order
    /// they need no padding.
    sections: [u64; 5],
}

impl Dictionary {
    /// The image, with any patch merged in. One dictionary always gives the same bytes.
    pub fn image(&self) -> Result<Vec<u8>> {
        if !self.patch.is_empty() {
            return self.rebuilt()?.image();
        }
        let sections: [&[u8]; 5] = [
            cast_slice(&self.base.frequencies),
            cast_slice(self.base.pairs.words()),
            cast_slice(self.base.trie.nodes()),
            cast_slice(self.base.trie.alphabet()),
            self.options.unk.as_bytes(),
        ];
        let header = ImageHeader {
            version: VERSION,
            strategy: self.options.strategy as u8,
            fold_unk: self.options.fold_unk as u8,
            unk_id: self.options.unk_id,
            totals: self.totals,
            sections: sections.map(|section| section.len() as u64),
        };
        let mut image = bytes_of(&header).to_vec();
        reserve(&mut image, sections.iter().map(|section| section.len()).sum())?;
        sections.iter().for_each(|section| image.extend_from_slice(section));
        Ok(image)
    }

    /// The dictionary whose image is `bytes[range]`, which it shares if the range is aligned to 8.
    ///
    /// Only sizes are checked. Any content is safe to walk, but the caller's checksum must vouch
    /// for the ids.
    pub fn from_image(bytes: &SharedBytes, range: std::ops::Range<usize>) -> Result<Self> {
        let damaged = || Error::format("dictionary", "its header does not match its content");
        let image = (**bytes).as_ref().get(range.clone()).ok_or_else(damaged)?;
        let header = image.get(..size_of::<ImageHeader>()).ok_or_else(damaged)?;
        let header: ImageHeader = bytemuck::pod_read_unaligned(header);
        // A big-endian machine reads this as another version, and so refuses what it would misread.
        if header.version != VERSION {
            let problem = format!("dictionary image version {}", header.version);
            return Err(Error::Unsupported(problem + " needs a later huozi"));
        }
        let mut end = range.start + size_of::<ImageHeader>();
        let [frequencies, pairs, nodes, alphabet, unk] = header.sections.map(|len| {
            let start = end;
            end = end.saturating_add(len.try_into().unwrap_or(usize::MAX));
            start..end
        });
        let open = || {
            let options = DictionaryOptions {
                strategy: *STRATEGIES.get(header.strategy as usize)?,
                unk: str::from_utf8((**bytes).as_ref().get(unk)?).ok()?.into(),
                unk_id: header.unk_id,
                fold_unk: header.fold_unk != 0,
            };
            let alphabet = Array::<u32>::within(bytes, alphabet)?.to_vec();
            let base = Compiled {
                trie: Trie::from_parts(alphabet, Array::within(bytes, nodes)?)?,
                frequencies: Array::within(bytes, frequencies)?,
                pairs: BloomFilter::from_words(Array::within(bytes, pairs)?),
                words: Once::new(),
            };
            (end == range.end).then(|| Self::of(options, header.totals, base))
        };
        open().ok_or_else(damaged)
    }
}
