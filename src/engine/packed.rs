//! A span's ids in 16 bytes: the ids themselves if they are few, and else where to find them.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};

use crate::base::simd::Vector;

/// Ids are read and written in blocks of this many, so that no branch depends on their number.
pub const BLOCK: usize = 8;

/// A slot: up to seven ids, or a [`Reference`]. The last byte is the number of ids, or else one of
/// the tags below.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C, align(16))]
pub struct Packed([u8; 16]);

const IN_ARENA: u8 = 0x80;
const ASIDE: u8 = 0x81;
const IN_CONTEXT: u8 = 0x82;
const ROW_END: u8 = 0x83;

/// What a slot holds in place of ids.
#[cfg_attr(test, derive(Clone, Debug, PartialEq))]
pub enum Reference {
    /// Ids in the cache's arena, and the length of the span's bytes, which follow them there.
    InArena(Range<usize>, usize),
    /// Ids that the cache does not hold, as a range of `Misses::ids`.
    Aside(Range<usize>),
    /// The index of a span whose ids depend on its place, and must come from the model.
    InContext(usize),
    /// No ids: a text of a batch ends here.
    RowEnd,
}

/// How many bits an id takes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Width {
    /// 16, so that seven fit.
    Narrow,
    /// 24 of 32, so that four fit.
    Wide,
}

impl Width {
    /// The narrowest that holds every id below `bound`.
    pub fn for_ids_below(bound: u32) -> Self {
        if bound <= 1 << 16 { Self::Narrow } else { Self::Wide }
    }
}

impl From<Reference> for Packed {
    #[inline(always)]
    fn from(reference: Reference) -> Self {
        let (tag, range, more) = match reference {
            Reference::InArena(range, len) => (IN_ARENA, range, len),
            Reference::Aside(range) => (ASIDE, range, 0),
            Reference::InContext(span) => (IN_CONTEXT, 0..0, span),
            Reference::RowEnd => (ROW_END, 0..0, 0),
        };
        Self::tagged(bytemuck::cast([range.start as u32, range.end as u32, more as u32, 0]), tag)
    }
}

impl Packed {
    /// The first `count` of `ids`, if they fit.
    #[inline(always)]
    pub fn new(width: Width, ids: &[u32; BLOCK], count: usize) -> Option<Self> {
        let bytes = match width {
            Width::Narrow if count < BLOCK => bytemuck::cast(ids.map(|id| id as u16)),
            Width::Wide if count <= 4 => bytemuck::cast([ids[0], ids[1], ids[2], ids[3]]),
            _ => return None,
        };
        Some(Self::tagged(bytes, count as u8))
    }

    #[inline(always)]
    fn tagged(mut bytes: [u8; 16], tag: u8) -> Self {
        bytes[15] = tag;
        Self(bytes)
    }

    /// A block that starts with the ids, and their number, unless this is a reference.
    #[inline(always)]
    pub fn ids<B: Vector>(&self, width: Width) -> Option<([u32; BLOCK], usize)> {
        let block = match width {
            Width::Narrow => B::widen(bytemuck::cast_ref(self)),
            Width::Wide => {
                let wide: &[u32; 4] = bytemuck::cast_ref(self);
                std::array::from_fn(|i| wide.get(i).map_or(0, |id| id % (1 << 24)))
            }
        };
        let count = self.0[15] as usize;
        (count < BLOCK).then_some((block, count))
    }

    /// The reference, unless the slot holds ids.
    #[inline(always)]
    pub fn reference(&self) -> Option<Reference> {
        let [start, end, more, _] = bytemuck::cast::<_, [u32; 4]>(self.0).map(|word| word as usize);
        Some(match self.0[15] {
            IN_ARENA => Reference::InArena(start..end, more),
            ASIDE => Reference::Aside(start..end),
            IN_CONTEXT => Reference::InContext(more),
            ROW_END => Reference::RowEnd,
            _ => return None,
        })
    }
}

/// Appends the ids of `items` up to the first reference, and returns how many items that took.
/// `out` must have room for a block for each item.
#[inline(always)]
#[allow(unsafe_code)]
pub fn unpack<B: Vector>(width: Width, items: &[Packed], out: &mut Vec<u32>) -> usize {
    let room = out.spare_capacity_mut()[..items.len() * BLOCK].as_mut_ptr();
    let mut taken = 0;
    let mut written = 0;
    for four in items.as_chunks::<4>().0 {
        // SAFETY: no item moves `written` on by more than a block, so these four are within `room`.
        let blocks = unsafe { &mut *room.add(written).cast() };
        let joined = match width {
            Width::Narrow => B::join::<false>(bytemuck::cast_ref(four), blocks),
            Width::Wide => B::join::<true>(bytemuck::cast_ref(four), blocks),
        };
        let Some(count) = joined else { break };
        taken += 4;
        written += count;
    }
    while let Some((block, count)) = items.get(taken).and_then(|item| item.ids::<B>(width)) {
        let most = if width == Width::Narrow { BLOCK } else { 4 };
        // SAFETY: no item moves `written` on by more than a block, so this one is within `room`.
        unsafe { room.add(written).copy_from_nonoverlapping(block.as_ptr().cast(), most) };
        taken += 1;
        written += count;
    }
    // SAFETY: each write began where the ids before it ended, and held all of its item's ids.
    unsafe { out.set_len(out.len() + written) };
    taken
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::simd::{Backend, Kernel};

    /// What [`unpack`] makes of some slots: the ids, and how many slots it took.
    struct Unpack<'a>(Width, &'a [Packed]);

    impl Kernel for Unpack<'_> {
        type Output = (Vec<u32>, usize);

        fn run<B: Vector>(self) -> Self::Output {
            let Self(width, slots) = self;
            let mut ids = Vec::with_capacity(slots.len() * BLOCK);
            let taken = unpack::<B>(width, slots, &mut ids);
            (ids, taken)
        }
    }

    #[test]
    fn ids_come_back_as_long_as_they_fit() {
        for (width, most, highest) in [(Width::Narrow, 7, 0xFFFF), (Width::Wide, 4, 0xFF_FFFF)] {
            let block: [u32; BLOCK] = std::array::from_fn(|i| highest - i as u32);
            let slots: Vec<_> =
                (0..=most).map(|count| Packed::new(width, &block, count).unwrap()).collect();
            let expected = (0..=most).flat_map(|count| block[..count].to_vec()).collect();
            assert_eq!(Backend::chosen().run(Unpack(width, &slots)), (expected, slots.len()));
            assert!(slots.iter().all(|slot| slot.reference().is_none()));
            assert!(Packed::new(width, &block, most + 1).is_none());
        }
    }

    #[test]
    fn a_reference_comes_back_and_stops_the_unpacking() {
        let ids = Packed::new(Width::Narrow, &[5; BLOCK], 2).unwrap();
        for reference in [
            Reference::InArena(3..70_000, 255),
            Reference::Aside(1..9),
            Reference::InContext(1 << 20),
            Reference::RowEnd,
        ] {
            let slot = Packed::from(reference.clone());
            assert_eq!(slot.reference(), Some(reference));
            assert_eq!(
                Backend::chosen().run(Unpack(Width::Narrow, &[ids, slot, ids])),
                (vec![5, 5], 1)
            );
        }
    }

    #[test]
    fn every_back_end_unpacks_any_slots_up_to_a_reference() {
        let mut rng = fastrand::Rng::with_seed(0);
        for (width, most, highest) in [(Width::Narrow, 7, 0xFFFF), (Width::Wide, 4, 0xFF_FFFF)] {
            for _ in 0..500 {
                let taken = rng.usize(..14);
                let mut expected = Vec::new();
                let mut slots = Vec::new();
                for _ in 0..taken {
                    let block = [(); BLOCK].map(|()| rng.u32(..=highest));
                    let count = rng.usize(..=most);
                    expected.extend(&block[..count]);
                    slots.push(Packed::new(width, &block, count).unwrap());
                }
                slots.push(Reference::InArena(1..9, 0).into());
                slots.extend_from_within(..taken);
                for backend in Backend::available() {
                    assert_eq!(backend.run(Unpack(width, &slots)), (expected.clone(), taken));
                }
            }
        }
    }

    #[test]
    fn the_narrow_width_ends_at_16_bits() {
        assert!(Width::for_ids_below(1 << 16) == Width::Narrow);
        assert!(Width::for_ids_below((1 << 16) + 1) == Width::Wide);
    }
}
