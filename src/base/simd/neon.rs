//! NEON, which every 64-bit Arm CPU has.

use std::arch::aarch64::*;

use super::Vector;

#[derive(Clone, Copy)]
pub(super) struct Neon([uint8x16_t; 4]);

/// One bit for each lane. NEON has no such instruction, so lanes are weighted and summed in pairs.
#[inline(always)]
fn mask(lanes: [uint8x16_t; 4]) -> u64 {
    let weights: uint8x16_t = bytemuck::cast([[1u8, 2, 4, 8, 16, 32, 64, 128]; 2]);
    // SAFETY: NEON is part of AArch64.
    unsafe {
        let [a, b, c, d] = lanes.map(|lane| vandq_u8(lane, weights));
        let quads = vpaddq_u8(vpaddq_u8(a, b), vpaddq_u8(c, d));
        vgetq_lane_u64::<0>(vreinterpretq_u64_u8(vpaddq_u8(quads, quads)))
    }
}

impl Vector for Neon {
    #[inline(always)]
    fn load(bytes: &[u8; 64]) -> Self {
        Self(bytemuck::cast(*bytes))
    }

    #[inline(always)]
    fn within(self, low: u8, high: u8) -> u64 {
        // SAFETY: NEON is part of AArch64.
        mask(
            self.0
                .map(|v| unsafe { vcleq_u8(vsubq_u8(v, vdupq_n_u8(low)), vdupq_n_u8(high - low)) }),
        )
    }

    #[inline(always)]
    fn least(numbers: &[u32; 32]) -> u32 {
        let [first, rest @ ..]: [uint32x4_t; 8] = bytemuck::cast(*numbers);
        // SAFETY: NEON is part of AArch64.
        unsafe { vminvq_u32(rest.into_iter().fold(first, |least, four| vminq_u32(least, four))) }
    }

    #[inline(always)]
    fn equal(self, byte: u8) -> u64 {
        // SAFETY: NEON is part of AArch64.
        mask(self.0.map(|v| unsafe { vceqq_u8(v, vdupq_n_u8(byte)) }))
    }
}
