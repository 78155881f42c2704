//! A span's ids in 16 bytes: the ids themselves if they are few, and else where to find them.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};

use crate::base::simd::Vector;

/// Ids are read and written in blocks of this many, so that their number is no branch.
pub const BLOCK: usize = 8;

/// The last byte is the number of ids, or one of the tags below.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C, align(16))]
pub struct Packed([u8; 16]);

const IN_ARENA: u8 = 0x80;
const ASIDE: u8 = 0x81;
const IN_CONTEXT: u8 = 0x82;
const ROW_END: u8 = 0x83;

/// What stands in place of ids.
pub enum Reference {
    /// Ids in the cache's arena, and the length of the span that follows them there.
    InArena(Range<usize>, usize),
    /// Ids that the cache does not hold.
    Aside(Range<usize>),
    /// A span whose ids depend on its place.
    InContext(usize),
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
    let (mut taken, mut written) = (0, 0);
    while let Some((block, count)) = items.get(taken).and_then(|item| item.ids::<B>(width)) {
        let most = if width == Width::Narrow { BLOCK } else { 4 };
        // SAFETY: no item moves `written` on by more than a block, so this one is within `room`.
        unsafe { room.add(written).copy_from_nonoverlapping(block.as_ptr().cast(), most) };
        (taken, written) = (taken + 1, written + count);
    }
    // SAFETY: each write began where the ids before it ended, and held all of its item's ids.
    unsafe { out.set_len(out.len() + written) };
    taken
}
