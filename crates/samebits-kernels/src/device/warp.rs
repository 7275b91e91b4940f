//! What the 32 threads of a warp do together. All of them must make each call.

use samebits_core::Word;

use super::hardware::{self, Merge, WARP};

/// This thread's place in its warp.
#[inline(always)]
pub fn lane() -> u32 {
    hardware::thread_index() % WARP
}

/// This warp's place in its block.
#[inline(always)]
pub fn index() -> u32 {
    hardware::thread_index() / WARP
}

/// All lanes' values merged, in every lane.
#[inline(always)]
pub fn reduce(value: u64, merge: Merge) -> u64 {
    reduce_teams(value, WARP, merge)
}

/// Like [`reduce`], within each run of `team` lanes, a power of two.
#[inline(always)]
pub fn reduce_teams(mut value: u64, team: u32, merge: Merge) -> u64 {
    for step in 0..team.ilog2() {
        value = merge.apply(value, exchange(value, step));
    }
    value
}

/// The `value` of the lane whose number differs from this one's in `bit`.
#[inline(always)]
pub fn exchange(value: u64, bit: u32) -> u64 {
    from_lane(value, lane() ^ (1 << bit))
}

/// The `value` of lane `source`.
#[inline(always)]
pub fn from_lane(value: u64, source: u32) -> u64 {
    let low = hardware::shuffle(value as u32, source);
    u64::from(hardware::shuffle((value >> 32) as u32, source)) << 32 | u64::from(low)
}

/// The least of the lanes' values, in every lane.
#[inline(always)]
pub(crate) fn least(value: u32) -> u32 {
    if hardware::is_ampere() {
        return hardware::least_in_warp(value);
    }
    (0..WARP.ilog2())
        .fold(value, |least, bit| least.min(hardware::shuffle(least, lane() ^ 1 << bit)))
}

/// The sum of the values of this lane and those before it.
#[inline(always)]
pub fn sum_up_to<W: Word>(mut sum: W) -> W {
    hardware::sync_warp();
    for distance in [1, 2, 4, 8, 16] {
        let source = lane().wrapping_sub(distance) % WARP;
        let other = if W::BITS == 64 {
            from_lane(sum.extend(), source)
        } else {
            hardware::shuffle(sum.extend() as u32, source).into()
        };
        sum = sum.wrapping_add(if lane() >= distance { W::truncate(other) } else { W::ZERO });
    }
    sum
}

/// Has ever larger *groups* of lanes work for the lanes that have a `task`: log2 of the group that it
/// needs, which is one of `sizes` or the whole warp. Each group takes the tasks of its own lanes in turn. `work` is
/// given the lane whose task that is, if the group has one, and log2 of the group.
#[inline(always)]
pub(crate) fn share_tasks(
    task: Option<u32>,
    sizes: [u32; 2],
    mut work: impl FnMut(Option<u32>, u32),
) {
    let ([mut bits, middle], mut task) = (sizes, task);
    loop {
        hardware::sync_warp();
        let (waiting, first) = (hardware::ballot(task == Some(bits)), lane() >> bits << bits);
        if waiting == 0 {
            if bits == WARP.ilog2() {
                return;
            }
            bits = if bits < middle { middle } else { WARP.ilog2() };
            continue;
        }
        let in_group = waiting >> first << (WARP - (1 << bits)) >> (WARP - (1 << bits));
        let owner = (in_group != 0).then(|| first + in_group.trailing_zeros());
        work(owner, bits);
        task = task.filter(|_| owner != Some(lane()));
    }
}
