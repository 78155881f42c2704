//! Vector instructions, chosen at run time. No other module names an intrinsic.
//!
//! An algorithm is written once, as a [`Job`] over any [`Block`]. The back ends' types are private,
//! so only [`Backend::run`] can reach one, and only after its instructions were detected.
#![allow(unsafe_code)]

#[cfg(target_arch = "aarch64")]
mod neon;
mod portable;
#[cfg(target_arch = "x86_64")]
mod x86;

use std::sync::LazyLock;

/// Sixteen bytes.
pub type Lane = [u64; 2];
/// How many strings are cut, and fetched, at a time.
pub const GROUP: usize = 16;

/// 64 bytes. In each mask, bit `i` describes byte `i`.
pub trait Block: Copy {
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
    /// that is all zeros, and has its bit set in the result. A lane must be readable at each start.
    #[inline(always)]
    fn cut(
        text: &[u8],
        starts: &[u32; GROUP],
        ends: &[u32; GROUP],
        out: &mut [Lane; GROUP],
    ) -> u16 {
        static KEEP: [u8; 32] = bytemuck::must_cast([[u8::MAX; 16], [0; 16]]);
        let (mut long, mut skips) = (0, [0; GROUP]);
        for i in 0..GROUP {
            let len = ends[i].wrapping_sub(starts[i]);
            long |= ((len > 16) as u16) << i;
            skips[i] = if len > 16 { 16 } else { 16 - len };
        }
        for i in 0..GROUP {
            let (bytes, keep) =
                (&text[starts[i] as usize..][..16], &KEEP[skips[i] as usize..][..16]);
            out[i] = bytemuck::cast(std::array::from_fn::<_, 16, _>(|at| !bytes[at] & keep[at]));
        }
        long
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
        let mut absent = 0;
        for i in (0..GROUP).rev() {
            let [key, value, ..] = &table[lines[i] as usize];
            values[i] = *value;
            absent = 2 * absent + (*key != keys[i]) as u16;
        }
        absent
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

const SCRAMBLE: u32 = 0x9E37_79B1;

/// A hash of `32 - shift` bits, made by operations that all vector instructions have.
#[inline(always)]
pub fn hash(key: Lane, seeds: Lane, shift: u32) -> u32 {
    let product = |word: u64| (word & u32::MAX as u64) * (word >> 32);
    let sum = product(key[0] ^ seeds[0]).wrapping_add(product(key[1] ^ seeds[1]));
    ((sum ^ sum >> 32) as u32).wrapping_mul(SCRAMBLE) >> shift
}

pub trait Job {
    type Output;

    /// Must be `#[inline(always)]`, like all that it calls, to be compiled for `B`'s instructions.
    fn run<B: Block>(self) -> Self::Output;
}

/// A set of instructions that this CPU has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Backend(Kind);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    #[cfg(target_arch = "x86_64")]
    Avx512,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    #[cfg(target_arch = "aarch64")]
    Neon,
    Portable,
}

static CHOSEN: LazyLock<Backend> = LazyLock::new(|| {
    let (all, wanted) = (Backend::available(), std::env::var("HUOZI_SIMD"));
    let named = all.iter().find(|b| wanted.as_ref() == Ok(&b.name()));
    *named.unwrap_or(&all[0])
});

impl Backend {
    /// Fastest first.
    pub fn available() -> Vec<Self> {
        let kinds = [
            #[cfg(target_arch = "x86_64")]
            x86::has_avx512().then_some(Kind::Avx512),
            #[cfg(target_arch = "x86_64")]
            x86::has_avx2().then_some(Kind::Avx2),
            #[cfg(target_arch = "aarch64")]
            Some(Kind::Neon),
            Some(Kind::Portable),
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
    pub fn run<J: Job>(self, job: J) -> J::Output {
        match self.0 {
            // SAFETY: `available` made this value, having detected the features.
            #[cfg(target_arch = "x86_64")]
            Kind::Avx512 => unsafe { x86::run_avx512(job) },
            // SAFETY: as above.
            #[cfg(target_arch = "x86_64")]
            Kind::Avx2 => unsafe { x86::run_avx2(job) },
            #[cfg(target_arch = "aarch64")]
            Kind::Neon => job.run::<neon::Neon>(),
            Kind::Portable => portable::run(job),
        }
    }
}

/// Runs `code`, which must be `#[inline(always)]`, compiled for the chosen instructions.
#[inline]
pub fn widened<T>(code: impl FnOnce() -> T) -> T {
    struct Widened<F>(F);
    impl<T, F: FnOnce() -> T> Job for Widened<F> {
        type Output = T;

        #[inline(always)]
        fn run<B: Block>(self) -> T {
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

    impl Job for Agrees {
        type Output = ();

        fn run<B: Block>(self) {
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
