//! Plain Rust, for any CPU.

use super::{Kernel, Vector};

#[derive(Clone, Copy)]
struct Portable([u8; 64]);

#[inline(never)]
pub fn run<J: Kernel>(job: J) -> J::Output {
    job.run::<Portable>()
}

impl Vector for Portable {
    #[inline(always)]
    fn load(bytes: &[u8; 64]) -> Self {
        Self(*bytes)
    }

    #[inline(always)]
    fn within(self, low: u8, high: u8) -> u64 {
        // The product gathers the lowest bits of eight bytes in its top byte.
        const GATHER: u64 = 0x0102_0408_1020_4080;
        let flags = self.0.map(|byte| (byte.wrapping_sub(low) <= high - low) as u8);
        let words: [u64; 8] = bytemuck::cast(flags);
        u64::from_le_bytes(words.map(|word| (u64::from_le(word).wrapping_mul(GATHER) >> 56) as u8))
    }

    #[inline(always)]
    fn equal(self, byte: u8) -> u64 {
        self.within(byte, byte)
    }
}
