//! The skeleton of an elementwise kernel: it loads the inputs of an [`Operation`] and stores its results.

mod pick;
mod unary;

pub use pick::*;
use samebits_core::Word;
pub use unary::*;

use super::memory::{Packet, load_unaligned, store_unaligned};
use super::{grid, hardware};
use crate::launch::PACKET_BYTES;
use crate::launch::map::{Dense, INPUTS, Input, Map, Strided};

/// Each input's elements for one group.
pub type Group = [Packet; INPUTS];

pub trait Operation {
    type In: Word;
    type Out: Word;
    type Parameter;
    /// How many inputs it reads.
    const ARITY: usize = 1;

    /// The whole block calls this together.
    fn new(parameter: &Self::Parameter, inputs: &[Input; INPUTS]) -> Self;

    /// The results for the first `lanes` elements of each group.
    fn apply<const COUNT: usize>(&self, groups: &[Group; COUNT], lanes: usize) -> [Packet; COUNT];
}

/// Applies `each` to the first `lanes` elements of each group.
#[inline(always)]
fn lanewise<In: Word, Out: Word, const COUNT: usize>(
    groups: &[Group; COUNT],
    lanes: usize,
    each: impl Fn([In; INPUTS]) -> Out,
) -> [Packet; COUNT] {
    let mut results = [Packet([0; 4]); COUNT];
    for (result, [x, a, b]) in results.iter_mut().zip(groups) {
        *result = Packet::from_lanes(
            lanes,
            #[inline(always)]
            |lane| each([x.lane(lane), a.lane(lane), b.lane(lane)]),
        );
    }
    results
}

/// Computes `COUNT` groups of `lanes` elements. `offset(group, array)` locates one that `exists`, in
/// the output (array 0) or an input.
#[inline(always)]
fn compute<O: Operation, Indexing, const COUNT: usize, const ALIGNED: bool>(
    map: &Map<Indexing, O::Parameter>,
    operation: &O,
    lanes: usize,
    exists: impl Fn(usize) -> bool,
    offset: impl Fn(usize, usize) -> i64,
) {
    let mut groups = [[Packet([0; 4]); INPUTS]; COUNT];
    for (index, Input { address, constant }) in map.inputs.into_iter().enumerate().take(O::ARITY) {
        for (group, packets) in groups.iter_mut().enumerate() {
            packets[index] = Packet::from_lanes(2, |_| constant);
            if address != 0 && exists(group) {
                let address = address.wrapping_add_signed(offset(group, 1 + index));
                packets[index] = if ALIGNED {
                    Packet::load(address, lanes * O::In::BYTES)
                } else {
                    Packet::of(load_unaligned::<O::In>(address))
                };
            }
        }
    }
    for (group, result) in operation.apply(&groups, lanes).iter().enumerate() {
        if exists(group) {
            let address = map.output.wrapping_add_signed(offset(group, 0));
            if ALIGNED {
                result.store(address, lanes * O::Out::BYTES);
            } else {
                store_unaligned(address, O::Out::BYTES, result.lane(0));
            }
        }
    }
}

#[inline(always)]
fn is_vetoed<Indexing, Parameter>(map: &Map<Indexing, Parameter>) -> bool {
    map.veto != 0 && hardware::load::<u8>(map.veto) != 0
}

#[inline(always)]
pub fn dense<O: Operation, const THREADS: u32, const LOADS: usize>(map: &Map<Dense, O::Parameter>) {
    if is_vetoed(map) {
        return;
    }
    let operation = O::new(&map.operation, &map.inputs);
    let lanes = PACKET_BYTES / O::In::BYTES.max(O::Out::BYTES);
    let (threads, thread, block) =
        (u64::from(THREADS), u64::from(hardware::thread_index()), hardware::block_index());
    let offset = |element: u64, array: usize| {
        (element * if array == 0 { O::Out::BYTES } else { O::In::BYTES } as u64) as i64
    };

    let (groups, first) =
        (map.indexing.len / lanes as u64, u64::from(block) * threads * LOADS as u64 + thread);
    let index = |group: usize| first + group as u64 * threads;
    compute::<O, _, LOADS, true>(
        map,
        &operation,
        lanes,
        |group| index(group) < groups,
        |group, array| offset(index(group) * lanes as u64, array),
    );

    let left_over = groups * lanes as u64 + thread;
    if block + 1 == hardware::block_count() && left_over < map.indexing.len {
        compute::<O, _, 1, true>(map, &operation, 1, |_| true, |_, array| offset(left_over, array));
    }
}

#[inline(always)]
pub fn strided<O: Operation, const THREADS: u32>(map: &Map<Strided, O::Parameter>) {
    if is_vetoed(map) {
        return;
    }
    let operation = O::new(&map.operation, &map.inputs);
    for index in grid::share(map.indexing.strands.count(), THREADS) {
        let strand = map.indexing.strands.get(index);
        let (exists, offset) =
            (|member| strand.has(member), |member, array| strand.offset(member, array));
        if map.indexing.aligned {
            compute::<O, _, { Strided::members(true) }, true>(map, &operation, 1, exists, offset);
        } else {
            compute::<O, _, { Strided::members(false) }, false>(map, &operation, 1, exists, offset);
        }
    }
}
