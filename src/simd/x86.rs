//! AVX-512 and AVX2.

use std::arch::x86_64::*;

use super::{Block, Job};

pub fn has_avx2() -> bool {
    is_x86_feature_detected!("avx2")
        && is_x86_feature_detected!("bmi1")
        && is_x86_feature_detected!("bmi2")
        && is_x86_feature_detected!("lzcnt")
        && is_x86_feature_detected!("popcnt")
}

pub fn has_avx512() -> bool {
    has_avx2()
        && is_x86_feature_detected!("avx512bw")
        && is_x86_feature_detected!("avx512dq")
        && is_x86_feature_detected!("avx512vl")
        && is_x86_feature_detected!("avx512vbmi2")
}

#[target_feature(enable = "avx2,bmi1,bmi2,lzcnt,popcnt")]
pub fn run_avx2<J: Job>(job: J) -> J::Output {
    job.run::<Avx2>()
}

#[target_feature(enable = "avx2,bmi1,bmi2,lzcnt,popcnt,avx512bw,avx512dq,avx512vl,avx512vbmi2")]
pub fn run_avx512<J: Job>(job: J) -> J::Output {
    job.run::<Avx512>()
}

const INDICES: [u8; 64] = {
    let (mut indices, mut i) = ([0; 64], 0);
    while i < 64 {
        indices[i] = i as u8;
        i += 1;
    }
    indices
};

#[derive(Clone, Copy)]
struct Avx512(__m512i);

impl Block for Avx512 {
    #[inline(always)]
    fn load(bytes: &[u8; 64]) -> Self {
        // SAFETY: only `run_avx512` names this type, and the array is as long as the load.
        Self(unsafe { _mm512_loadu_si512(bytes.as_ptr().cast()) })
    }

    #[inline(always)]
    fn within(self, low: u8, high: u8) -> u64 {
        // SAFETY: only `run_avx512` names this type.
        unsafe {
            let above = _mm512_sub_epi8(self.0, _mm512_set1_epi8(low as i8));
            _mm512_cmple_epu8_mask(above, _mm512_set1_epi8((high - low) as i8))
        }
    }

    #[inline(always)]
    fn equal(self, byte: u8) -> u64 {
        // SAFETY: only `run_avx512` names this type.
        unsafe { _mm512_cmpeq_epi8_mask(self.0, _mm512_set1_epi8(byte as i8)) }
    }

    #[inline(always)]
    fn flatten(bits: u64, base: u32, out: &mut [u32; 64]) {
        let indices = Self::load(&INDICES).0;
        // SAFETY: only `run_avx512` names this type, and the four stores fill `out` exactly.
        unsafe {
            let found = _mm512_maskz_compress_epi8(bits, indices);
            let (base, out) = (_mm512_set1_epi32(base as i32), out.as_mut_ptr());
            let store = |at, quarter| {
                let positions = _mm512_add_epi32(_mm512_cvtepu8_epi32(quarter), base);
                _mm512_storeu_si512(out.add(at).cast(), positions)
            };
            store(0, _mm512_castsi512_si128(found));
            store(16, _mm512_extracti32x4_epi32::<1>(found));
            if bits.count_ones() > 32 {
                store(32, _mm512_extracti32x4_epi32::<2>(found));
                store(48, _mm512_extracti32x4_epi32::<3>(found));
            }
        }
    }

    #[inline(always)]
    fn least(numbers: &[u32; 32]) -> u32 {
        Avx2::least(numbers)
    }

    #[inline(always)]
    fn pack(words: &[u32; 16], out: &mut [u8; 68]) -> usize {
        let block = Self::load(bytemuck::cast_ref(words));
        let keep = !block.equal(0) | 0x1111_1111_1111_1111;
        // SAFETY: only `run_avx512` names this type, and `out` is longer than the store.
        unsafe {
            let packed = _mm512_maskz_compress_epi8(keep, block.0);
            _mm512_storeu_si512(out.as_mut_ptr().cast(), packed);
        }
        keep.count_ones() as usize
    }
}

#[derive(Clone, Copy)]
struct Avx2([__m256i; 2]);

impl Avx2 {
    /// Which bytes of `self` equal those of `other`.
    #[inline(always)]
    fn same(self, other: [__m256i; 2]) -> u64 {
        // SAFETY: only `run_avx2` names this type.
        unsafe {
            let low = _mm256_movemask_epi8(_mm256_cmpeq_epi8(self.0[0], other[0])) as u32;
            let high = _mm256_movemask_epi8(_mm256_cmpeq_epi8(self.0[1], other[1])) as u32;
            low as u64 | (high as u64) << 32
        }
    }
}

impl Block for Avx2 {
    #[inline(always)]
    fn load(bytes: &[u8; 64]) -> Self {
        Self(bytemuck::cast(*bytes))
    }

    #[inline(always)]
    fn within(self, low: u8, high: u8) -> u64 {
        // SAFETY: only `run_avx2` names this type.
        unsafe {
            let (low, high) = (_mm256_set1_epi8(low as i8), _mm256_set1_epi8(high as i8));
            self.same([
                _mm256_min_epu8(_mm256_max_epu8(self.0[0], low), high),
                _mm256_min_epu8(_mm256_max_epu8(self.0[1], low), high),
            ])
        }
    }

    #[inline(always)]
    fn equal(self, byte: u8) -> u64 {
        self.same(Self::load(&[byte; 64]).0)
    }

    #[inline(always)]
    fn least(numbers: &[u32; 32]) -> u32 {
        let [a, b, c, d]: [__m256i; 4] = bytemuck::cast(*numbers);
        // SAFETY: only `run_avx2` and `run_avx512`, which has AVX2 too, reach this.
        unsafe {
            let eight = _mm256_min_epu32(_mm256_min_epu32(a, b), _mm256_min_epu32(c, d));
            let four =
                _mm_min_epu32(_mm256_castsi256_si128(eight), _mm256_extracti128_si256::<1>(eight));
            let two = _mm_min_epu32(four, _mm_shuffle_epi32::<0b1110>(four));
            _mm_cvtsi128_si32(_mm_min_epu32(two, _mm_shuffle_epi32::<0b01>(two))) as u32
        }
    }
}
