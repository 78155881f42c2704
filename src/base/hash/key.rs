//! Byte strings as fixed-size hash keys, for the vocabulary's index and for counting words.

use std::hash::BuildHasher;
use std::ops::Range;

use foldhash::fast::RandomState;

/// The longest string that a [`TableKey`] holds in full.
pub const INLINE: usize = 15;

/// Up to 15 bytes, zero-padded, and then their length. A longer string is its hash, its length in 32
/// bits, and zeros.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct TableKey(pub [u64; 2]);

/// For each length, the bytes to keep.
static MASKS: [[u64; 2]; INLINE + 1] = {
    let (mut masks, mut len) = ([[0; 2]; INLINE + 1], 0);
    while len <= INLINE {
        let keep = (1u128 << (8 * len)) - 1;
        masks[len] = [keep as u64, (keep >> 64) as u64];
        len += 1;
    }
    masks
};

impl TableKey {
    /// Whether this stands for a string that it does not hold.
    #[inline(always)]
    pub fn is_hash(self) -> bool {
        (1..=u32::MAX as u64).contains(&self.0[1])
    }
}

/// Makes and hashes keys. It is seeded at random, so no file or text can be built to collide.
#[derive(Clone, Debug)]
pub struct Hasher {
    long: RandomState,
    pub seeds: HashSeeds,
}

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

    /// The key of `bytes[range]`, hashed if it is longer than `most`. It is quickest when 16 bytes
    /// can be read.
    #[inline(always)]
    pub fn key_within(&self, bytes: &[u8], range: Range<usize>, most: usize) -> TableKey {
        let len = range.end - range.start;
        let (low, high) = match bytes.get(range.start..range.start + 16) {
            Some(head) if len <= most => {
                let [low, high] = bytemuck::pod_read_unaligned::<[u64; 2]>(head).map(u64::from_le);
                let keep = MASKS[len & INLINE];
                (low & keep[0], high & keep[1] | (len as u64) << 56)
            }
            _ => self.unpadded_key(&bytes[range], most),
        };
        TableKey([low, high])
    }

    /// A tuple comes back in registers, and so keeps the caller's other keys out of memory.
    #[inline(never)]
    fn unpadded_key(&self, bytes: &[u8], most: usize) -> (u64, u64) {
        if bytes.len() > most {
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
