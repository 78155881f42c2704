//! The back ends for x86-64: AVX-512 and AVX2.

use std::arch::x86_64::*;
use std::mem::MaybeUninit;

use super::vector::{SCRAMBLE, in_memory};
use super::{GROUP, Kernel, Lane, Vector};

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
        && is_x86_feature_detected!("avx512vbmi")
        && is_x86_feature_detected!("avx512vbmi2")
}

#[target_feature(enable = "avx2,bmi1,bmi2,lzcnt,popcnt")]
pub fn run_avx2<J: Kernel>(job: J) -> J::Output {
    job.run::<Avx2>()
}

#[target_feature(
    enable = "avx2,bmi1,bmi2,lzcnt,popcnt,avx512bw,avx512dq,avx512vl,avx512vbmi,avx512vbmi2"
)]
pub fn run_avx512<J: Kernel>(job: J) -> J::Output {
    job.run::<Avx512>()
}

/// 0, 1, 2, ...
const INDICES: [u8; 64] = {
    let mut indices = [0; 64];
    let mut i = 0;
    while i < 64 {
        indices[i] = i as u8;
        i += 1;
    }
    indices
};

#[derive(Clone, Copy)]
struct Avx512(__m512i);

impl Avx512 {
    #[inline(always)]
    fn all_below(numbers: &[u32; GROUP], bound: usize) -> bool {
        let bound = [bound.min(u32::MAX as usize) as u32; GROUP];
        // SAFETY: only `run_avx512` names this type.
        unsafe { _mm512_cmpge_epu32_mask(bytemuck::cast(*numbers), bytemuck::cast(bound)) == 0 }
    }
}

impl Vector for Avx512 {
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
    fn translate(bytes: &[u8; 64], table: &[u8; 256], out: &mut [u8; 64]) {
        let [low, high, ..]: [__m512i; 4] = bytemuck::cast(*table);
        let block = Self::load(bytes);
        let ascii = block.within(0, 0x7F);
        // SAFETY: only `run_avx512` names this type.
        *out = bytemuck::cast(unsafe { _mm512_maskz_permutex2var_epi8(ascii, low, block.0, high) });
    }

    #[inline(always)]
    fn flatten(bits: u64, base: u32, out: &mut [u32; 64]) {
        let indices = Self::load(&INDICES).0;
        // SAFETY: only `run_avx512` names this type, and the four stores fill `out` exactly.
        unsafe {
            let found = _mm512_maskz_compress_epi8(bits, indices);
            let base = _mm512_set1_epi32(base as i32);
            let out = out.as_mut_ptr();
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
    fn find(entries: &[u64; 8], mask: u64, wanted: u64) -> u64 {
        let [entries, mask, wanted]: [__m512i; 3] =
            bytemuck::cast([*entries, [mask; 8], [wanted; 8]]);
        // SAFETY: only `run_avx512` names this type.
        unsafe {
            let same = _mm512_cmpeq_epi64_mask(_mm512_and_si512(entries, mask), wanted);
            _mm_cvtsi128_si64(_mm512_castsi512_si128(_mm512_maskz_compress_epi64(same, entries)))
                as u64
        }
    }

    #[inline(always)]
    fn cut(text: &[u8], starts: &[u32; GROUP], ends: &[u32; GROUP], out: &mut [Lane; GROUP]) {
        assert!(Self::all_below(starts, text.len().saturating_sub(15)));
        let indices = Self::load(&INDICES).0;
        let each = in_memory(starts);
        // SAFETY: only `run_avx512` names this type, and 16 bytes follow each start.
        unsafe {
            let lens = _mm512_sub_epi32(bytemuck::cast(*ends), bytemuck::cast(*starts));
            let fits = _mm512_cmple_epu32_mask(lens, _mm512_set1_epi32(16));
            let lens = _mm512_maskz_mov_epi32(fits, lens);
            let ones = _mm512_set1_epi8(-1);
            let within_lane = _mm512_and_si512(indices, _mm512_set1_epi8(15));
            let lane = _mm512_and_si512(_mm512_srli_epi16::<2>(indices), _mm512_set1_epi8(12));
            let read = |i: usize| _mm_loadu_si128(text.as_ptr().add(each[i] as usize).cast());
            for (i, out) in (0..GROUP).step_by(4).zip(out.as_chunks_mut::<4>().0) {
                let mut bytes = _mm512_castsi128_si512(read(i));
                bytes = _mm512_inserti32x4::<1>(bytes, read(i + 1));
                bytes = _mm512_inserti32x4::<2>(bytes, read(i + 2));
                bytes = _mm512_inserti32x4::<3>(bytes, read(i + 3));
                let places = _mm512_add_epi8(lane, _mm512_set1_epi8(4 * i as i8));
                let keep =
                    _mm512_cmplt_epu8_mask(within_lane, _mm512_permutexvar_epi8(places, lens));
                *out = bytemuck::cast(_mm512_maskz_sub_epi8(keep, ones, bytes));
            }
        }
    }

    #[inline(always)]
    fn hash(keys: &[Lane; GROUP], seeds: Lane, shift: u32, out: &mut [u32; GROUP]) {
        let seeds: __m512i = bytemuck::cast([seeds; 4]);
        let keys: [__m512i; 4] = bytemuck::cast(*keys);
        let evens = bytemuck::cast(std::array::from_fn::<_, 16, _>(|i| 2 * i as u32));
        // SAFETY: only `run_avx512` names this type.
        unsafe {
            let mut sums = [seeds; 2];
            for (sum, eight) in sums.iter_mut().zip(keys.as_chunks::<2>().0) {
                let (a, b) = (_mm512_xor_si512(eight[0], seeds), _mm512_xor_si512(eight[1], seeds));
                let a = _mm512_mul_epu32(a, _mm512_srli_epi64::<32>(a));
                let b = _mm512_mul_epu32(b, _mm512_srli_epi64::<32>(b));
                let lows =
                    _mm512_permutex2var_epi64(a, _mm512_setr_epi64(0, 2, 4, 6, 8, 10, 12, 14), b);
                let highs =
                    _mm512_permutex2var_epi64(a, _mm512_setr_epi64(1, 3, 5, 7, 9, 11, 13, 15), b);
                *sum = _mm512_add_epi64(lows, highs);
                *sum = _mm512_xor_si512(*sum, _mm512_srli_epi64::<32>(*sum));
            }
            let folded = _mm512_permutex2var_epi32(sums[0], evens, sums[1]);
            let scrambled = _mm512_mullo_epi32(folded, _mm512_set1_epi32(SCRAMBLE as i32));
            *out = bytemuck::cast(_mm512_srlv_epi32(scrambled, _mm512_set1_epi32(shift as i32)));
        }
    }

    #[inline(always)]
    fn widen(numbers: &[u16; 8]) -> [u32; 8] {
        Avx2::widen(numbers)
    }

    #[inline(always)]
    fn join<const WIDE: bool>(
        lists: &[Lane; 4],
        out: &mut [MaybeUninit<u32>; 32],
    ) -> Option<usize> {
        let lists: __m512i = bytemuck::cast(*lists);
        let out = out.as_mut_ptr();
        // SAFETY: only `run_avx512` names this type, and two vectors fill `out` exactly.
        unsafe {
            let store = |at, numbers| _mm512_storeu_si512(out.add(at).cast(), numbers);
            // Each list's length, in the low byte of each of its numbers.
            let lengths = _mm512_shuffle_epi8(
                lists,
                if WIDE { _mm512_set1_epi32(!0xF0) } else { _mm512_set1_epi16(!0xF0) },
            );
            if _mm512_movepi8_mask(lengths) != 0 {
                return None;
            }
            if WIDE {
                let kept = _mm512_cmplt_epu32_mask(bytemuck::cast([[0u32, 1, 2, 3]; 4]), lengths);
                let numbers = _mm512_and_si512(lists, _mm512_set1_epi32(0xFF_FFFF));
                store(0, _mm512_maskz_compress_epi32(kept, numbers));
                return Some(kept.count_ones() as usize);
            }
            let places = bytemuck::cast([[0u16, 1, 2, 3, 4, 5, 6, 7]; 4]);
            let kept = _mm512_cmplt_epu16_mask(places, lengths);
            let numbers = _mm512_maskz_compress_epi16(kept, lists);
            store(0, _mm512_cvtepu16_epi32(_mm512_castsi512_si256(numbers)));
            if kept.count_ones() > 16 {
                store(16, _mm512_cvtepu16_epi32(_mm512_extracti64x4_epi64::<1>(numbers)));
            }
            Some(kept.count_ones() as usize)
        }
    }

    #[inline(always)]
    fn fetch(
        table: &[[Lane; 4]],
        lines: &[u32; GROUP],
        keys: &[Lane; GROUP],
        values: &mut [Lane; GROUP],
    ) -> u16 {
        assert!(Self::all_below(lines, table.len()));
        let lines = in_memory(lines);
        let keys = keys.as_chunks::<4>().0;
        let values = values.as_chunks_mut::<4>().0;
        // Two bits for each key: whether each of its halves differs.
        let mut halves = 0;
        // SAFETY: only `run_avx512` names this type, and each line is in the table.
        unsafe {
            let read = |i: usize| _mm256_loadu_si256(table.as_ptr().add(lines[i] as usize).cast());
            for four in 0..GROUP / 4 {
                let i = 4 * four;
                let low = _mm512_inserti64x4::<1>(_mm512_castsi256_si512(read(i)), read(i + 1));
                let high =
                    _mm512_inserti64x4::<1>(_mm512_castsi256_si512(read(i + 2)), read(i + 3));
                values[four] = bytemuck::cast(_mm512_shuffle_i64x2::<0b11_01_11_01>(low, high));
                let held = _mm512_shuffle_i64x2::<0b10_00_10_00>(low, high);
                halves |=
                    (_mm512_cmpneq_epi64_mask(held, bytemuck::cast(keys[four])) as u32) << (2 * i);
            }
            _pext_u32(halves | halves >> 1, 0x5555_5555) as u16
        }
    }

    #[inline(always)]
    fn pack(words: &[u32; 16], out: &mut [u8; 68]) -> usize {
        let block = Self::load(bytemuck::cast_ref(words));
        // The first byte of each word is kept even if it is a NUL.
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

impl Vector for Avx2 {
    #[inline(always)]
    fn translate(bytes: &[u8; 64], table: &[u8; 256], out: &mut [u8; 64]) {
        let rows: [__m128i; 16] = bytemuck::cast(*table);
        let mut found: [__m256i; 2] = bytemuck::Zeroable::zeroed();
        for (found, half) in found.iter_mut().zip(Self::load(bytes).0) {
            for (first, &row) in (0..128).step_by(16).zip(&rows) {
                // SAFETY: only `run_avx2` names this type.
                unsafe {
                    // The sum sets the top bit, which looks up 0, unless the byte is in this row.
                    let column = _mm256_xor_si256(half, _mm256_set1_epi8(first as i8));
                    let column = _mm256_adds_epu8(column, _mm256_set1_epi8(0x70));
                    let entries = _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(row), column);
                    *found = _mm256_or_si256(*found, entries);
                }
            }
        }
        *out = bytemuck::cast(found);
    }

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

    #[inline(always)]
    fn widen(numbers: &[u16; 8]) -> [u32; 8] {
        // SAFETY: as in `least`, and the array is as long as the load.
        bytemuck::cast(unsafe { _mm256_cvtepu16_epi32(_mm_loadu_si128(numbers.as_ptr().cast())) })
    }

    #[inline(always)]
    fn hash(keys: &[Lane; GROUP], seeds: Lane, shift: u32, out: &mut [u32; GROUP]) {
        let seeds: __m256i = bytemuck::cast([seeds; 2]);
        let keys: [[[__m256i; 2]; 2]; 2] = bytemuck::cast(*keys);
        let order = bytemuck::cast([0, 4, 1, 5, 2, 6, 3, 7]);
        for (out, eight) in out.as_chunks_mut::<8>().0.iter_mut().zip(keys) {
            // SAFETY: only `run_avx2` names this type.
            unsafe {
                let mut sums = [_mm256_setzero_ps(); 2];
                for (folded, [a, b]) in sums.iter_mut().zip(eight) {
                    let (a, b) = (_mm256_xor_si256(a, seeds), _mm256_xor_si256(b, seeds));
                    let a = _mm256_mul_epu32(a, _mm256_srli_epi64::<32>(a));
                    let b = _mm256_mul_epu32(b, _mm256_srli_epi64::<32>(b));
                    let sum =
                        _mm256_add_epi64(_mm256_unpacklo_epi64(a, b), _mm256_unpackhi_epi64(a, b));
                    *folded =
                        _mm256_castsi256_ps(_mm256_xor_si256(sum, _mm256_srli_epi64::<32>(sum)));
                }
                let mixed =
                    _mm256_castps_si256(_mm256_shuffle_ps::<0b10_00_10_00>(sums[0], sums[1]));
                let folded = _mm256_permutevar8x32_epi32(mixed, order);
                let scrambled = _mm256_mullo_epi32(folded, _mm256_set1_epi32(SCRAMBLE as i32));
                *out =
                    bytemuck::cast(_mm256_srlv_epi32(scrambled, _mm256_set1_epi32(shift as i32)));
            }
        }
    }
}
