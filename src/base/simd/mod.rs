//! Vector instructions, chosen at run time. No other module names an intrinsic.
//!
//! An algorithm is written once, as a [`Kernel`] over any [`Vector`]. The back ends' types are private,
//! so only [`Backend::run`] can reach one, and only after its instructions were detected.
#![allow(unsafe_code)]

use crate::base::lazy::Lazy;

#[cfg(target_arch = "aarch64")]
mod neon;
mod portable;
#[cfg(target_arch = "x86_64")]
mod x86;

/// Sixteen bytes.
pub type Lane = [u64; 2];
/// How many strings are cut, and fetched, at a time.
pub const GROUP: usize = 16;

/// 64 bytes. In each mask, bit `i` describes byte `i`.
pub trait Vector: Copy {
    fn load(bytes: &[u8; 64]) -> Self;

    /// The bytes from `low` to `high`, inclusive.
    fn within(self, low: u8, high: u8) -> u64;

    fn equal(self, byte: u8) -> u64;

    /// Writes `base + i` for each set bit `i`, in order, and anything after those.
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

    #[inline(always)]
    fn least(numbers: &[u32; 32]) -> u32 {
        numbers.iter().fold(u32::MAX, |least, &number| least.min(number))
    }

    /// The entry whose bits under `mask` are `wanted`, or 0. Any others like it are 0, and come later.
    #[inline(always)]
    fn find(entries: &[u64; 8], mask: u64, wanted: u64) -> u64 {
        let mut found = 0;
        for &entry in entries {
            found |= entry & ((entry & mask == wanted) as u64).wrapping_neg();
        }
        found
    }

    /// Writes the complement of each string of `text`, padded with zeros. One that is too long for
    /// that is all zeros. A lane must be readable at each start.
    #[inline(always)]
    fn cut(text: &[u8], starts: &[u32; GROUP], ends: &[u32; GROUP], out: &mut [Lane; GROUP]) {
        static KEEP: [u8; 48] = bytemuck::must_cast([[u8::MAX; 16], [0; 16], [0; 16]]);
        let (last, mut skips) = (text.len().checked_sub(16).expect("a lane"), [0; GROUP]);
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

    #[inline(always)]
    fn widen(numbers: &[u16; 8]) -> [u32; 8] {
        numbers.map(u32::from)
    }

    /// Each line of `table` starts with a key and a value. Copies the values of `lines`, and returns
    /// a bit for each whose key is not the one in `keys`.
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
fn in_memory(numbers: &[u32; GROUP]) -> &[u32; GROUP] {
    std::hint::black_box(numbers)
}

const SCRAMBLE: u32 = 0x9E37_79B1;

/// A hash of `32 - shift` bits, made by operations that all vector instructions have.
#[inline(always)]
pub fn hash(key: Lane, seeds: Lane, shift: u32) -> u32 {
    let product = |word: u64| (word & u32::MAX as u64) * (word >> 32);
    let sum = product(key[0] ^ seeds[0]).wrapping_add(product(key[1] ^ seeds[1]));
    ((sum ^ sum >> 32) as u32).wrapping_mul(SCRAMBLE) >> shift
}

pub trait Kernel {
    type Output;

    /// Must be `#[inline(always)]`, like all that it calls, to be compiled for `B`'s instructions.
    fn run<B: Vector>(self) -> Self::Output;
}

/// A set of instructions that this CPU has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Backend(InstructionSet);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum InstructionSet {
    #[cfg(target_arch = "x86_64")]
    Avx512,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    #[cfg(target_arch = "aarch64")]
    Neon,
    Portable,
}

static CHOSEN: Lazy<Backend> = Lazy::new(|| {
    let (all, wanted) = (Backend::available(), std::env::var("HUOZI_SIMD"));
    let named = all.iter().find(|b| wanted.as_ref() == Ok(&b.name()));
    *named.unwrap_or(&all[0])
});

impl Backend {
    /// Fastest first.
    pub fn available() -> Vec<Self> {
        let kinds = [
            #[cfg(target_arch = "x86_64")]
            x86::has_avx512().then_some(InstructionSet::Avx512),
            #[cfg(target_arch = "x86_64")]
            x86::has_avx2().then_some(InstructionSet::Avx2),
            #[cfg(target_arch = "aarch64")]
            Some(Kind::Neon),
            Some(InstructionSet::Portable),
        ];
        kinds.into_iter().flatten().map(Self).collect()
    }

    /// The fastest, unless the variable `HUOZI_SIMD` names another that is available.
    #[inline]
    pub fn chosen() -> Self {
        *CHOSEN
    }

    pub fn name(self) -> String {
        format!("{:?}", self.0).to_lowercase()
    }

    #[inline]
    pub fn run<J: Kernel>(self, job: J) -> J::Output {
        match self.0 {
            // SAFETY: `available` made this value, having detected the features.
            #[cfg(target_arch = "x86_64")]
            InstructionSet::Avx512 => unsafe { x86::run_avx512(job) },
            // SAFETY: as above.
            #[cfg(target_arch = "x86_64")]
            InstructionSet::Avx2 => unsafe { x86::run_avx2(job) },
            #[cfg(target_arch = "aarch64")]
            Kind::Neon => job.run::<neon::Neon>(),
            InstructionSet::Portable => portable::run(job),
        }
    }
}

/// Runs `code`, which must be `#[inline(always)]`, compiled for the chosen instructions.
#[inline]
pub fn widened<T>(code: impl FnOnce() -> T) -> T {
    struct Widened<F>(F);
    impl<T, F: FnOnce() -> T> Kernel for Widened<F> {
        type Output = T;

        #[inline(always)]
        fn run<B: Vector>(self) -> T {
            (self.0)()
        }
    }
    Backend::chosen().run(Widened(code))
}

/// Starts to bring an address into the cache. Any address will do: a prefetch never faults.
#[inline(always)]
pub fn prefetch<T>(_address: *const T) {
    // SAFETY: a prefetch changes no memory, and SSE is part of x86-64.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(_address.cast());
    }
    // SAFETY: a prefetch changes no memory and no register.
    #[cfg(target_arch = "aarch64")]
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) _address, options(nostack, preserves_flags));
    }
}

/// The positions of the set bits, lowest first.
#[inline(always)]
pub fn ones(mut bits: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let position = (bits != 0).then_some(bits.trailing_zeros() as usize);
        bits &= bits.wrapping_sub(1);
        position
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Agrees(u64);

    impl Kernel for Agrees {
        type Output = ();

        fn run<B: Vector>(self) {
            let mut rng = fastrand::Rng::with_seed(self.0);
            let bytes: [u8; 64] = std::array::from_fn(|_| rng.u8(..));
            let mask = |test: &dyn Fn(u8) -> bool| {
                (0..64).map(|i| (test(bytes[i]) as u64) << i).sum::<u64>()
            };
            let (block, low) = (B::load(&bytes), bytes[rng.usize(..64)]);
            let high = rng.u8(low..);
            let bits = block.within(low, high);
            assert_eq!(bits, mask(&|byte| (low..=high).contains(&byte)));
            assert_eq!(block.equal(low), mask(&|byte| byte == low));

            let numbers = [(); 32].map(|()| rng.u32(..));
            assert_eq!(Some(&B::least(&numbers)), numbers.iter().min());

            let entries = [(); 8].map(|()| rng.u64(..));
            let wanted = entries[rng.usize(..8)];
            assert_eq!(B::find(&entries, !0xFF, wanted & !0xFF), wanted);
            assert_eq!(B::find(&entries, !0xFF, !wanted & !0xFF), 0);
            let narrow = [(); 8].map(|()| rng.u16(..));
            assert_eq!(B::widen(&narrow), narrow.map(u32::from));

            let starts = [(); GROUP].map(|()| rng.u32(..=48));
            let ends = starts.map(|start| (start + rng.u32(..20)).min(64));
            let (mut keys, mut hashes, seeds) =
                ([[0; 2]; GROUP], [0; GROUP], [rng.u64(..), rng.u64(..)]);
            B::cut(&bytes, &starts, &ends, &mut keys);
            for i in 0..GROUP {
                let string = &bytes[starts[i] as usize..ends[i] as usize];
                let byte =
                    |at| string.get(at).filter(|_| string.len() <= 16).map_or(0, |byte: &u8| !byte);
                assert_eq!(bytemuck::cast::<_, [u8; 16]>(keys[i]), std::array::from_fn(byte));
            }
            B::hash(&keys, seeds, 7, &mut hashes);
            assert_eq!(hashes, keys.map(|key| hash(key, seeds, 7)));

            let (absent, mut values) = (rng.u16(..), [[0; 2]; GROUP]);
            let mut table = keys.map(|key| [key, [rng.u64(..), rng.u64(..)], [1; 2], [2; 2]]);
            ones(absent.into()).for_each(|i| table[i][0][rng.usize(..2)] ^= 1 << rng.u32(..64));
            let expected = table.map(|line| line[1]);
            table.reverse();
            let lines = std::array::from_fn(|i| (GROUP - 1 - i) as u32);
            assert_eq!((B::fetch(&table, &lines, &keys, &mut values), values), (absent, expected));

            let mut positions = [0; 64];
            B::flatten(bits, 640, &mut positions);
            assert!(ones(bits).zip(positions).all(|(i, found)| found == 640 + i as u32));

            let chars = [(); 16].map(|()| rng.choice(['\0', 'a', 'é', '活', '🦊']).unwrap());
            let words = chars.map(|c| {
                let mut word = [0; 4];
                c.encode_utf8(&mut word);
                u32::from_le_bytes(word)
            });
            let mut packed = [0; 68];
            let len = B::pack(&words, &mut packed);
            assert_eq!(&packed[..len], String::from_iter(chars).as_bytes());
        }
    }

    #[test]
    fn every_back_end_agrees_with_scalar_code() {
        for backend in Backend::available() {
            (0..2000).for_each(|seed| backend.run(Agrees(seed)));
        }
    }
}
