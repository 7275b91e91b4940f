//! The skeleton of a whole-array reduction: it feeds each element to one thread's [`Fold`].

mod extreme;
mod float_sum;
mod integer_sum;
mod limbs;
mod search;
mod small_sum;
mod transform;

pub use extreme::ExtremeFold;
pub use float_sum::{F32Sum, F64Sum};
pub use integer_sum::IntegerFold;
pub(crate) use limbs::{counts_to_flags, flags_to_counts};
use samebits_core::Word;
pub(crate) use search::SearchFold;
pub(crate) use small_sum::{Bf16, F16, SmallSum, Table};
pub use transform::{Transform, Transformed};

use super::memory::{Packet, load_unaligned, store_unaligned};
use super::{grid, hardware};
use crate::launch::reduce::{Dense, Output, Reduce, Strided, Unit};
use crate::launch::{Block, PACKET_BYTES};

/// One thread's part of a reduction. The whole block calls `new` and `finish` together.
pub trait Fold {
    /// The bits of an element.
    type Word: Word;
    /// Its part of the kernel's parameter.
    type Operation;
    /// How its kernel must be launched.
    const BLOCK: Block;

    /// The state for no elements.
    fn new(operation: &Self::Operation) -> Self;

    /// Makes room for `count` more elements, 128 at most.
    #[inline(always)]
    fn reserve(&mut self, _count: u32) {}

    /// Takes in an element.
    fn add(&mut self, code: Self::Word);

    /// Takes in all elements of `packets`.
    #[inline(always)]
    fn add_packets<const COUNT: usize>(&mut self, packets: [Packet; COUNT]) {
        for packet in packets {
            for code in packet.lanes() {
                self.add(code);
            }
        }
    }

    /// Merges all threads of the grid and writes the result.
    fn finish(self, operation: &Self::Operation, output: &Output);
}

impl Output {
    /// Writes the low `size` bytes of `code` as the result.
    #[inline(always)]
    pub fn store(&self, size: usize, code: u64) {
        store_unaligned(self.address, size, code);
    }
}

#[inline(always)]
fn add_packets<F: Fold, const COUNT: usize>(fold: &mut F, packets: [Packet; COUNT]) {
    fold.reserve((COUNT * PACKET_BYTES / F::Word::BYTES) as u32);
    fold.add_packets(packets);
}

/// Reduces adjacent elements. `LOADS` is that of the fold's block. Blocks take tiles in turn, and load each while they add the last.
#[inline(always)]
pub fn dense<F: Fold, const LOADS: usize>(parameter: &Reduce<Dense, F::Operation>) {
    let Dense { address, packets, head, tail } = parameter.source;
    let (threads, thread) = (u64::from(F::BLOCK.threads), u64::from(hardware::thread_index()));
    let (blocks, block) = (u64::from(hardware::block_count()), u64::from(hardware::block_index()));
    let packet_address = |index: u64| address + index * PACKET_BYTES as u64;
    let load_tile = |tile: u64| {
        let first = packet_address(tile * F::BLOCK.tile() + thread);
        core::array::from_fn(|load| {
            Packet::stream(first + load as u64 * threads * PACKET_BYTES as u64)
        })
    };

    let tiles = packets / F::BLOCK.tile();
    let mut tile = block;
    let mut loaded: [Packet; LOADS] =
        if tile < tiles { load_tile(tile) } else { [Packet([0; 4]); LOADS] };
    let mut fold = F::new(&parameter.operation);
    while tile < tiles {
        let current = loaded;
        tile += blocks;
        if tile < tiles {
            loaded = load_tile(tile);
        }
        add_packets(&mut fold, current);
    }

    // The last blocks have the fewest tiles, so they take what is left.
    let rank = (blocks - 1 - block) * threads + thread;
    let mut packet = tiles * F::BLOCK.tile() + rank;
    while packet < packets {
        add_packets(&mut fold, [Packet::stream(packet_address(packet))]);
        packet += blocks * threads;
    }
    if rank < u64::from(head + tail) {
        let edge = if rank < head.into() { address } else { packet_address(packets) };
        let size = F::Word::BYTES as u64;
        fold.reserve(1);
        fold.add(hardware::load(edge + rank * size - u64::from(head) * size));
    }
    fold.finish(&parameter.operation, &parameter.output);
}

/// Reduces elements in any layout.
#[inline(always)]
pub fn strided<F: Fold>(parameter: &Reduce<Strided, F::Operation>) {
    let source = &parameter.source;
    let mut fold = F::new(&parameter.operation);
    match source.unit {
        Unit::Packet => gather::<F, _, { Unit::Packet.strand_members() }>(
            source,
            &mut fold,
            Packet::stream,
            |fold, packet| fold.add_packets([packet]),
        ),
        Unit::Element => gather::<F, _, { Unit::Element.strand_members() }>(
            source,
            &mut fold,
            hardware::load,
            F::add,
        ),
        Unit::Unaligned => gather::<F, _, { Unit::Unaligned.strand_members() }>(
            source,
            &mut fold,
            load_unaligned,
            F::add,
        ),
    }
    fold.finish(&parameter.operation, &parameter.output);
}

#[inline(always)]
fn gather<F: Fold, T: Copy, const MEMBERS: usize>(
    source: &Strided,
    fold: &mut F,
    load: impl Fn(u64) -> T,
    add: impl Fn(&mut F, T),
) {
    for index in grid::share(source.strands.count(), F::BLOCK.threads) {
        let strand = source.strands.get(index);
        // A missing member loads any element instead, so that no load waits for a branch.
        let offset = |member| if strand.has(member) { strand.offset(member, 0) } else { 0 };
        let units: [T; MEMBERS] =
            core::array::from_fn(|member| load(source.address.wrapping_add_signed(offset(member))));
        fold.reserve((size_of_val(&units) / F::Word::BYTES) as u32);
        for (member, &unit) in units.iter().enumerate() {
            if strand.has(member) {
                add(fold, unit);
            }
        }
    }
}
