//! Byte strings as fixed-size hash keys, for the vocabulary's index and the piece cache.

use std::hash::BuildHasher;
use std::ops::Range;

use foldhash::fast::RandomState;

/// The longest string that a [`Key`] holds in full.
pub const INLINE: usize = 15;

/// Up to 15 bytes, zero-padded, then their length in the low half of the last byte. The high half
/// is left zero for the cache's use. A longer string is its hash, with length 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Key(pub [u64; 2]);

/// For each length, the bytes to keep and the length byte to set.
static SHAPES: [[[u64; 2]; 2]; INLINE + 1] = {
    let mut shapes = [[[0; 2]; 2]; INLINE + 1];
    let mut len = 0;
    while len <= INLINE {
        let keep = (1u128 << (8 * len)) - 1;
        shapes[len] = [[keep as u64, (keep >> 64) as u64], [0, (len as u64) << 56]];
        len += 1;
    }
    shapes
};

impl Key {
    /// Whether this stands for a string that it does not hold.
    #[inline(always)]
    pub fn is_hash(self) -> bool {
        self.0[1] == 1
    }

    /// The key of the first `len` of `bytes`, without a branch. Needs `len <= INLINE`.
    #[inline(always)]
    pub fn masked(bytes: &[u8; 16], len: usize) -> Self {
        let [keep, set] = SHAPES[len & INLINE];
        let [low, high]: [u64; 2] = bytemuck::cast(*bytes);
        Self([u64::from_le(low) & keep[0] | set[0], u64::from_le(high) & keep[1] | set[1]])
    }
}

/// Makes and hashes keys. It is seeded at random, so no file or text can be built to collide.
#[derive(Clone, Debug)]
pub struct Hasher {
    long: RandomState,
    pub seeds: Seeds,
}

#[derive(Clone, Copy, Debug)]
pub struct Seeds([u64; 2]);

impl Default for Hasher {
    fn default() -> Self {
        let long = RandomState::default();
        let seeds = Seeds([long.hash_one(0u8), long.hash_one(1u8)]);
        Self { long, seeds }
    }
}

impl Hasher {
    /// The key of a string that is too long to be held.
    #[inline(always)]
    pub fn hashed(&self, bytes: &[u8]) -> Key {
        Key([self.long.hash_one(bytes), 1])
    }

    /// The key of `bytes[..len]`.
    #[inline(always)]
    pub fn key(&self, bytes: &[u8], len: usize) -> Key {
        self.key_within(bytes, 0..len, INLINE)
    }

    /// The key of `bytes[range]`, hashed if it is longer than `most`. It is quickest when 16 bytes
    /// can be read.
    #[inline(always)]
    pub fn key_within(&self, bytes: &[u8], range: Range<usize>, most: usize) -> Key {
        let len = range.end - range.start;
        match bytes.get(range.start..range.start + 16).and_then(<[u8]>::first_chunk) {
            Some(head) if len <= most => Key::masked(head, len),
            _ => self.unpadded_key(&bytes[range], most),
        }
    }

    #[inline(never)]
    fn unpadded_key(&self, bytes: &[u8], most: usize) -> Key {
        if bytes.len() > most {
            return self.hashed(bytes);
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
        Key([value as u64, (value >> 64) as u64 | (len as u64) << 56])
    }
}

impl Seeds {
    #[inline(always)]
    pub fn hash(self, key: Key) -> u64 {
        let product = (key.0[0] ^ self.0[0]) as u128 * (key.0[1] ^ self.0[1]) as u128;
        product as u64 ^ (product >> 64) as u64
    }
}
