//! Vector instructions, chosen at run time. No other module names an intrinsic.
//!
//! An algorithm is written once, as a [`Kernel`] over any [`Vector`]. The back ends' types are private,
//! so only [`Backend::run`] can reach one, and only after its instructions were detected.
#![allow(unsafe_code)]

use crate::base::lazy::Lazy;

#[cfg(target_arch = "aarch64")]
mod neon;
mod portable;
#[cfg(test)]
mod tests;
mod vector;
#[cfg(target_arch = "x86_64")]
mod x86;

pub use vector::{GROUP, Lane, Vector, hash};

/// An algorithm with its arguments, written once for every back end.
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
    let available = Backend::available();
    let wanted = std::env::var("HUOZI_SIMD");
    let named = available.iter().find(|backend| wanted.as_ref() == Ok(&backend.name()));
    *named.unwrap_or(&available[0])
});

impl Backend {
    /// The back ends that this CPU can run, fastest first.
    pub fn available() -> Vec<Self> {
        let kinds = [
            #[cfg(target_arch = "x86_64")]
            x86::has_avx512().then_some(InstructionSet::Avx512),
            #[cfg(target_arch = "x86_64")]
            x86::has_avx2().then_some(InstructionSet::Avx2),
            #[cfg(target_arch = "aarch64")]
            Some(InstructionSet::Neon),
            Some(InstructionSet::Portable),
        ];
        kinds.into_iter().flatten().map(Self).collect()
    }

    /// The fastest, unless the variable `HUOZI_SIMD` names another that is available.
    #[inline]
    pub fn chosen() -> Self {
        *CHOSEN
    }

    /// The name by which `HUOZI_SIMD` chooses it.
    pub fn name(self) -> String {
        format!("{:?}", self.0).to_lowercase()
    }

    /// Runs `job`, compiled for these instructions.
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
            InstructionSet::Neon => job.run::<neon::Neon>(),
            InstructionSet::Portable => portable::run(job),
        }
    }
}

/// Runs `code`, which must be `#[inline(always)]`, compiled for the chosen instructions. It is for
/// plain loops that the compiler can vectorize by itself.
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
