//! Byte strings as fixed-size hash keys, for the vocabulary's index and for counting words.

use std::hash::BuildHasher;
use std::ops::Range;

use foldhash::fast::RandomState;

/// The longest string that a [`TableKey`] holds in full.
pub const INLINE: usize = 15;

/// A byte string in two words. Up to 15 bytes are held in full: zero-padded, with the length in the
/// last byte. A longer string is its hash in the first word and its length in the second.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct TableKey(pub [u64; 2]);

/// For each length, a mask of the bytes that belong to the string.
static MASKS: [[u64; 2]; INLINE + 1] = {
    let mut masks = [[0; 2]; INLINE + 1];
    let mut len = 0;
    while len <= INLINE {
        let keep = (1u128 << (8 * len)) - 1;
        masks[len] = [keep as u64, (keep >> 64) as u64];
        len += 1;
    }
    masks
};

impl TableKey {
    /// Whether this is the hash of a long string, so that equal keys do not prove equal strings.
    #[inline(always)]
    pub fn is_hash(self) -> bool {
        (1..=u32::MAX as u64).contains(&self.0[1])
    }
}

/// Makes and hashes keys. It is seeded at random, so no file or text can be built to collide.
#[derive(Clone, Debug)]
pub struct Hasher {
    /// Hashes the strings that are too long for a key.
    long: RandomState,
    pub seeds: HashSeeds,
}

/// The secret that turns a key into a hash. It is `Copy`, so that a loop can keep it in registers.
#[derive(Clone, Copy, Debug)]
pub struct HashSeeds(pub [u64; 2]);

impl Default for Hasher {
    fn default() -> Self {
        let long = RandomState::default();
        let seeds = HashSeeds([long.hash_one(0u8), long.hash_one(1u8)]);
        Self { long, seeds }
    }
}

impl Hasher {
    #[inline(always)]
    pub fn hash_bytes(&self, bytes: &[u8]) -> u64 {
        self.long.hash_one(bytes)
    }

    /// The key of `bytes[..len]`.
    #[inline(always)]
    pub fn key(&self, bytes: &[u8], len: usize) -> TableKey {
        self.key_within(bytes, 0..len, INLINE)
    }

    /// The key of `bytes[range]`, which is a hash if the range is longer than `max_inline`. It is
    /// quickest when 16 bytes can be read from the start of the range.
    #[inline(always)]
    pub fn key_within(&self, bytes: &[u8], range: Range<usize>, max_inline: usize) -> TableKey {
        let len = range.end - range.start;
        let (low, high) = match bytes.get(range.start..range.start + 16) {
            Some(head) if len <= max_inline => {
                let [low, high] = bytemuck::pod_read_unaligned::<[u64; 2]>(head).map(u64::from_le);
                let keep = MASKS[len & INLINE];
                (low & keep[0], high & keep[1] | (len as u64) << 56)
            }
            _ => self.unpadded_key(&bytes[range], max_inline),
        };
        TableKey([low, high])
    }

    /// The slow path of [`Self::key_within`]. It returns a tuple because that comes back in
    /// registers, where a `TableKey` would force the fast path's key into memory too.
    #[inline(never)]
    fn unpadded_key(&self, bytes: &[u8], max_inline: usize) -> (u64, u64) {
        if bytes.len() > max_inline {
            return (self.hash_bytes(bytes), bytes.len().min(u32::MAX as usize) as u64);
        }
        // Two reads that overlap, since a copy of variable length would stall the load after it.
        let len = bytes.len();
        let value = if let (Some(head), Some(tail)) = (bytes.first_chunk(), bytes.last_chunk()) {
            u64::from_le_bytes(*head) as u128
                | (u64::from_le_bytes(*tail) as u128) << (8 * len - 64)
        } else if let (Some(head), Some(tail)) = (bytes.first_chunk(), bytes.last_chunk()) {
            u32::from_le_bytes(*head) as u128
                | (u32::from_le_bytes(*tail) as u128) << (8 * len - 32)
        } else {
            bytes.iter().rev().fold(0, |sum, &b| sum << 8 | b as u128)
        };
        (value as u64, (value >> 64) as u64 | (len as u64) << 56)
    }
}

impl HashSeeds {
    #[inline(always)]
    pub fn hash(self, key: TableKey) -> u64 {
        let product = (key.0[0] ^ self.0[0]) as u128 * (key.0[1] ^ self.0[1]) as u128;
        product as u64 ^ (product >> 64) as u64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_key_is_its_bytes_and_length_whatever_follows_it() {
        let hasher = Hasher::default();
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let text: Vec<u8> = (0..rng.usize(..40)).map(|_| rng.u8(..)).collect();
            let start = rng.usize(..=text.len());
            let len = rng.usize(..=INLINE.min(text.len() - start));
            let mut expected = [0; 16];
            expected[..len].copy_from_slice(&text[start..][..len]);
            expected[15] = len as u8;
            let key = hasher.key_within(&text, start..start + len, INLINE);
            assert_eq!(key.0.map(u64::to_le_bytes).as_flattened(), expected);
            assert!(!key.is_hash());
        }
    }

    #[test]
    fn a_long_key_is_a_hash_of_the_whole_string() {
        let hasher = Hasher::default();
        let key = hasher.key(b"sixteen bytes: a and more", 16);
        assert!(key.is_hash());
        assert_eq!(key, hasher.key(b"sixteen bytes: a", 16));
        assert_ne!(key, hasher.key(b"sixteen bytes: b", 16));
    }
}
