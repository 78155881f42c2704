//! The operations that kernels are written in. The default bodies are plain Rust, and a back end
//! overrides those for which it has better instructions.

use std::mem::MaybeUninit;

/// Sixteen bytes: a key or a value of the span cache.
pub type Lane = [u64; 2];
/// How many strings [`Vector::cut`], [`Vector::hash`] and [`Vector::fetch`] take at a time.
pub const GROUP: usize = 16;

/// A block of 64 bytes in vector registers. A comparison gives a mask whose bit `i` describes byte
/// `i`.
pub trait Vector: Copy {
    fn load(bytes: &[u8; 64]) -> Self;

    /// A mask of the bytes from `low` to `high`, inclusive.
    fn within(self, low: u8, high: u8) -> u64;

    /// A mask of the bytes that equal `byte`.
    fn equal(self, byte: u8) -> u64;

    /// Writes `table[byte]` for each of `bytes`. The table's upper half must be all zeros.
    #[inline(always)]
    fn translate(bytes: &[u8; 64], table: &[u8; 256], out: &mut [u8; 64]) {
        for (out, &byte) in out.iter_mut().zip(bytes) {
            *out = table[usize::from(byte)];
        }
    }

    /// Writes `base + i` for each set bit `i`, in order. The rest of `out` may be overwritten.
    #[inline(always)]
    fn flatten(mut bits: u64, base: u32, out: &mut [u32; 64]) {
        // Going past the last bit costs less than a mispredicted exit from the loop.
        for group in out.as_chunks_mut::<16>().0 {
            for position in group {
                *position = base + bits.trailing_zeros();
                bits &= bits.wrapping_sub(1);
            }
            if bits == 0 {
                break;
            }
        }
    }

    /// The minimum.
    #[inline(always)]
    fn least(numbers: &[u32; 32]) -> u32 {
        numbers.iter().fold(u32::MAX, |least, &number| least.min(number))
    }

    /// The entry whose bits under `mask` equal `wanted`, or 0 if there is none. If several match,
    /// all but the first must be 0.
    #[inline(always)]
    fn find(entries: &[u64; 8], mask: u64, wanted: u64) -> u64 {
        let mut found = 0;
        for &entry in entries {
            found |= entry & ((entry & mask == wanted) as u64).wrapping_neg();
        }
        found
    }

    /// Makes a key of each `text[start..end]`: its bytes inverted, so that a NUL differs from
    /// padding, and then zeros. A string of over 16 bytes gives all zeros. 16 bytes must be
    /// readable at each start.
    #[inline(always)]
    fn cut(text: &[u8], starts: &[u32; GROUP], ends: &[u32; GROUP], out: &mut [Lane; GROUP]) {
        static KEEP: [u8; 48] = bytemuck::must_cast([[u8::MAX; 16], [0; 16], [0; 16]]);
        let last = text.len().checked_sub(16).expect("a lane");
        let mut skips = [0; GROUP];
        for i in 0..GROUP {
            skips[i] = 16u32.wrapping_sub(ends[i].wrapping_sub(starts[i])).min(16);
        }
        for ((out, &start), &skip) in out.iter_mut().zip(starts).zip(in_memory(&skips)) {
            let bytes = &text[last.min(start as usize)..][..16];
            let keep = &KEEP[skip as usize % 32..][..16];
            *out = bytemuck::cast(std::array::from_fn::<_, 16, _>(|at| !bytes[at] & keep[at]));
        }
    }

    /// Writes [`hash`] of each key.
    #[inline(always)]
    fn hash(keys: &[Lane; GROUP], seeds: Lane, shift: u32, out: &mut [u32; GROUP]) {
        for (out, &key) in out.iter_mut().zip(keys) {
            *out = hash(key, seeds, shift);
        }
    }

    /// Zero-extends each number.
    #[inline(always)]
    fn widen(numbers: &[u16; 8]) -> [u32; 8] {
        numbers.map(u32::from)
    }

    /// Joins four short lists, and returns their total length. Each list is a lane of 16-bit numbers,
    /// or if `WIDE` of 24-bit numbers in 32 bits each, whose last byte is how many there are. `None`
    /// if such a byte is 128 or more, or if this back end does no better than one list at a time.
    #[inline(always)]
    fn join<const WIDE: bool>(_: &[Lane; 4], _: &mut [MaybeUninit<u32>; 32]) -> Option<usize> {
        None
    }

    /// Looks up a group of keys in `table`, whose cache lines each start with a key and a value.
    /// Copies the value of each of `lines`, and returns a mask of those whose key differs from the
    /// one in `keys`.
    #[inline(always)]
    fn fetch(
        table: &[[Lane; 4]],
        lines: &[u32; GROUP],
        keys: &[Lane; GROUP],
        values: &mut [Lane; GROUP],
    ) -> u16 {
        const HIGH: u64 = 0x8000_8000_8000_8000;
        let mut absent = 0;
        for first in (0..GROUP).step_by(4) {
            let mut differences = [0; 64];
            for (i, difference) in (first..).zip(differences.as_chunks_mut::<16>().0) {
                let line = &table[lines[i] as usize];
                values[i] = line[1];
                let [held, key]: [&[u8; 16]; 2] = [&line[0], &keys[i]].map(bytemuck::cast_ref);
                *difference = std::array::from_fn(|at| held[at] ^ key[at]);
            }
            // Any of a key's 16 bits carries into the highest, and the product gathers those four.
            let bits = !Self::load(&differences).equal(0);
            let any = (((bits & !HIGH) + !HIGH) | bits) & HIGH;
            absent |= ((any >> 15).wrapping_mul(0x0001_0002_0004_0008) >> 48) << first;
        }
        absent as u16
    }

    /// Joins UTF-8 sequences, each a zero-padded little-endian word, and returns their length.
    #[inline(always)]
    fn pack(words: &[u32; 16], out: &mut [u8; 68]) -> usize {
        let mut len = 0;
        for word in words {
            out[len & 63..][..4].copy_from_slice(&word.to_le_bytes());
            len += (word | 1).ilog2() as usize / 8 + 1;
        }
        len
    }
}

/// Makes the compiler load each number, which is quicker than taking it out of a vector.
#[inline(always)]
pub(super) fn in_memory(numbers: &[u32; GROUP]) -> &[u32; GROUP] {
    std::hint::black_box(numbers)
}

/// 2^32 divided by the golden ratio, the usual multiplier of Fibonacci hashing.
pub(super) const SCRAMBLE: u32 = 0x9E37_79B1;

/// A hash of `32 - shift` bits, made by operations that all vector instructions have.
#[inline(always)]
pub fn hash(key: Lane, seeds: Lane, shift: u32) -> u32 {
    let product = |word: u64| (word & u32::MAX as u64) * (word >> 32);
    let sum = product(key[0] ^ seeds[0]).wrapping_add(product(key[1] ^ seeds[1]));
    ((sum ^ sum >> 32) as u32).wrapping_mul(SCRAMBLE) >> shift
}
