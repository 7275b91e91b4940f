//! An exact sum for each thread, in shared memory, and the way from those to the result.

use samebits_core::{DIGIT_BITS, Finish, Flags, split_limb};

use crate::device::hardware::{self, Merge, WARP};
use crate::device::memory::{Shared, store_unaligned};
use crate::device::{grid, warp};
use crate::launch::reduce::{MAX_TOTALS, Output, TOTALS_BYTES};

/// The `COUNT` limbs of one of `THREADS` threads. A limb's copies lie side by side, so the threads
/// of a warp never meet in a bank, whichever limbs they choose.
pub struct Limbs<const COUNT: u32, const THREADS: u32> {
    own: Shared<u64>,
    additions: u32,
}

impl<const COUNT: u32, const THREADS: u32> Limbs<COUNT, THREADS> {
    /// The offset of the first shared byte after the limbs.
    pub const END: u32 = TOTALS_BYTES + 8 * COUNT * THREADS;

    #[inline(always)]
    pub fn new() -> Self {
        let own = Shared::at(TOTALS_BYTES).skip(hardware::thread_index());
        for limb in 0..COUNT {
            own.set(limb * THREADS, 0);
        }
        Self { own, additions: 0 }
    }

    /// Makes room for `count` more additions of less than 2^`bits` to any limb but the last.
    #[inline(always)]
    pub fn reserve(&mut self, count: u32, bits: u32) {
        self.additions += count;
        if self.additions >= 1 << (63 - bits) {
            self.additions = count;
            let mut carry = 0;
            for limb in 0..COUNT - 1 {
                let digit;
                (digit, carry) = split_limb(self.own.get(limb * THREADS).cast_signed() + carry);
                self.own.set(limb * THREADS, digit.cast_unsigned());
            }
            self.add(COUNT - 1, [carry]);
        }
    }

    /// Adds `parts` to the limbs from `first` on. What NaN and infinity add is never used, and may wrap.
    #[inline(always)]
    pub fn add<const N: usize>(&mut self, first: u32, parts: [i64; N]) {
        let limbs = self.own.skip(first * THREADS);
        let old: [u64; N] = core::array::from_fn(|part| limbs.get(part as u32 * THREADS));
        for part in 0..N {
            limbs.set(part as u32 * THREADS, old[part].wrapping_add_signed(parts[part]));
        }
    }

    /// Merges the limbs and `flags` of all threads, and writes the result. Limb 0 weighs 2^`exponent`.
    #[inline(always)]
    pub fn finish(self, flags: Flags, exponent: i32, finish: &Finish, output: &Output) {
        let (totals, flags_index) = (Shared::<u64>::at(0), COUNT + 1);
        let merge = |index| if index == flags_index { Merge::Or } else { Merge::Add };
        if !Self::merge_block(totals, flags)
            || !grid::merge(totals, COUNT + 2, output.workspace, merge)
        {
            return;
        }

        // One thread rounds, so it is told which few limbs are in use.
        let mut used = 0_u128;
        for first in (0..=COUNT).step_by(WARP as usize) {
            let index = first + warp::lane();
            used |= u128::from(hardware::ballot(index <= COUNT && totals.get(index) != 0)) << first;
        }
        if warp::lane() != 0 {
            return;
        }
        let (start, end) = (used.trailing_zeros() % 128, 128 - used.leading_zeros());
        let limbs = (start..end).map(|index| totals.get(index).cast_signed());
        match finish.code(
            limbs,
            exponent + (start * DIGIT_BITS) as i32,
            Flags(totals.get(flags_index) as u32),
        ) {
            Some(code) => store_unaligned(output.address, finish.output.size(), code),
            None => hardware::store(output.nan_report, 1_u32),
        }
    }

    /// Puts the block's `COUNT + 1` limbs and then its flags in `totals`. Returns true in the warp
    /// that wrote them.
    #[inline(always)]
    fn merge_block(totals: Shared<u64>, flags: Flags) -> bool {
        let warps = THREADS / WARP;
        let carries = totals.skip(MAX_TOTALS as u32);
        let warp_flags = carries.skip(COUNT);
        const { assert!(COUNT + 2 <= MAX_TOTALS as u32 && COUNT + THREADS / WARP <= MAX_TOTALS as u32) };

        let flags = warp::reduce(flags.0.into(), Merge::Or);
        if warp::lane() == 0 {
            warp_flags.set(warp::index(), flags);
        }
        hardware::sync_block();

        // A team of threads sums each limb's copies. Every thread starts at its own bank.
        let team = const { team_size(COUNT, THREADS) };
        let thread = hardware::thread_index();
        for first in (0..COUNT).step_by((THREADS / team) as usize) {
            let limb = first + thread / team;
            let (mut digits, mut carry) = (0, 0);
            if limb < COUNT {
                let copies = Shared::<u64>::at(TOTALS_BYTES).skip(limb * THREADS);
                for step in 0..THREADS / team {
                    let (low, high) =
                        split_limb(copies.get((thread + step * team) % THREADS).cast_signed());
                    (digits, carry) = (digits + low, carry + high);
                }
            }
            let digits = warp::reduce_teams(digits.cast_unsigned(), team, Merge::Add);
            let carry = warp::reduce_teams(carry.cast_unsigned(), team, Merge::Add);
            if limb < COUNT && thread.is_multiple_of(team) {
                totals.set(limb, digits);
                carries.set(limb, carry);
            }
        }
        hardware::sync_block();
        if warp::index() != 0 {
            return false;
        }

        for first in (0..COUNT).step_by(WARP as usize) {
            let limb = first + warp::lane() + 1;
            if limb <= COUNT {
                let digits = if limb < COUNT { totals.get(limb) } else { 0 };
                totals.set(limb, digits.wrapping_add(carries.get(limb - 1)));
            }
        }
        if warp::lane() == 0 {
            totals.set(COUNT + 1, (0..warps).fold(0, |flags, warp| flags | warp_flags.get(warp)));
        }
        true
    }
}

/// The most threads, up to a warp, that each of `limbs` limbs can have at once.
const fn team_size(limbs: u32, threads: u32) -> u32 {
    match threads / limbs {
        0 => 1,
        WARP.. => WARP,
        share => 1 << share.ilog2(),
    }
}
