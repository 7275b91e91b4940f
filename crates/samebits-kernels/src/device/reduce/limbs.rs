//! An exact sum for each thread, in shared memory, and the way from those to the result.

use samebits_core::{DIGIT_BITS, Encoding, Finish, Flags, split_limb};

use crate::device::hardware::{self, Merge, WARP};
use crate::device::memory::Shared;
use crate::device::{grid, warp};
use crate::launch::reduce::{Output, TOTALS_BYTES};

/// The `COUNT` limbs of one of `THREADS` threads. A limb's copies lie side by side, so the threads
/// of a warp never meet in a bank, whichever limbs they choose.
pub struct Limbs<const COUNT: u32, const THREADS: u32> {
    own: Shared<u64>,
    additions: u32,
}

impl<const COUNT: u32, const THREADS: u32> Limbs<COUNT, THREADS> {
    /// The offset of the first shared byte after the limbs.
    pub const END: u32 = TOTALS_BYTES + 8 * (COUNT + 1) * THREADS;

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

    /// Merges the limbs and `flags` of all threads, and writes the result. Limb 0 weighs
    /// 2^`exponent`. A warp holds the merged limbs and flags in `ROUNDS` words a lane. A plain
    /// sum to the `usual` type gets code of its own, which is a few tenths of a microsecond shorter.
    #[inline(always)]
    pub fn finish<const ROUNDS: usize>(
        self,
        flags: Flags,
        exponent: i32,
        usual: Encoding,
        finish: &Finish,
        output: &Output,
    ) {
        const { assert!(COUNT + 2 <= ROUNDS as u32 * WARP) };
        self.own.set(COUNT * THREADS, flags_to_counts(flags));
        hardware::sync_block();
        let (digits, carries) = (Shared::at(0), Shared::at(TOTALS_BYTES / 2));
        Self::sum_copies(digits, carries);
        hardware::sync_block();
        if warp::index() != 0 {
            return;
        }

        // The block has one more limb than a thread, and after it come the flags.
        let index = |round: usize| round as u32 * WARP + warp::lane();
        let block_flags =
            flags_to_counts(counts_to_flags(digits.get(COUNT) | carries.get(COUNT) << DIGIT_BITS));
        let totals: [u64; ROUNDS] = core::array::from_fn(|round| {
            let (index, below) = (index(round), index(round).wrapping_sub(1));
            let part =
                |of: Shared<u64>, limb: u32| of.get(limb.min(COUNT)) * u64::from(limb < COUNT);
            part(digits, index).wrapping_add(part(carries, below))
                | if index == COUNT + 1 { block_flags } else { 0 }
        });
        let Some(totals) = grid::merge(totals, Merge::Add, output.workspace) else { return };

        // One thread rounds, so it is told which few limbs are in use.
        let (mut start, mut end) = (u32::MAX, 0);
        hardware::sync_warp();
        for (round, &total) in totals.iter().enumerate() {
            let used = hardware::ballot(total != 0 && index(round) <= COUNT);
            if used != 0 {
                start = start.min(round as u32 * WARP + used.trailing_zeros());
                end = round as u32 * WARP + used.ilog2() + 1;
            }
            digits.set(index(round), total);
        }
        hardware::sync_warp();
        if warp::lane() == 0 {
            let start = start.min(end);
            let limbs = (start..end).map(|index| digits.get(index).cast_signed());
            let (exponent, flags) =
                (exponent + (start * DIGIT_BITS) as i32, counts_to_flags(digits.get(COUNT + 1)));
            let plain = Finish { output: usual, multiplier: 1, divisor: 1 };
            if *finish == plain {
                write(&plain, limbs, exponent, flags, output);
            } else {
                write(finish, limbs, exponent, flags, output);
            }
        }
    }

    /// Sums the digits and the carries of each limb's copies, and likewise of the flags.
    #[inline(always)]
    fn sum_copies(digits: Shared<u64>, carries: Shared<u64>) {
        let (thread, mut first) = (hardware::thread_index(), 0);
        for _ in 0..=COUNT / THREADS {
            // A team takes each limb. Spare teams repeat the last, since a warp that splits shuffles slowly.
            let team = team_size(COUNT + 1 - first, THREADS);
            let limb = COUNT.min(first + thread / team);
            let copies = Shared::<u64>::at(TOTALS_BYTES).skip(limb * THREADS);
            let (mut wrapped, mut carry) = (0_u64, 0);
            for step in 0..THREADS / team {
                // Each thread starts at its own bank.
                let copy = copies.get(thread ^ (step * team));
                (wrapped, carry) =
                    (wrapped.wrapping_add(copy), carry + split_limb(copy.cast_signed()).1);
            }
            let wrapped = warp::reduce_teams(wrapped, team, Merge::Add);
            let carry = warp::reduce_teams(carry.cast_unsigned(), team, Merge::Add);
            if first + thread / team <= COUNT && thread.is_multiple_of(team) {
                digits.set(limb, wrapped.wrapping_sub(carry << DIGIT_BITS));
                carries.set(limb, carry);
            }
            first += THREADS / team;
        }
    }
}

#[inline(always)]
fn write(
    finish: &Finish,
    limbs: impl Iterator<Item = i64> + Clone,
    exponent: i32,
    flags: Flags,
    output: &Output,
) {
    match finish.code(limbs, exponent, flags) {
        Some(code) => output.store(finish.output.size(), code),
        None => hardware::store(output.nan_report, 1_u32),
    }
}

/// Each flag as a 16-bit count, so that flags merge by addition as limbs do.
#[inline(always)]
pub(crate) fn flags_to_counts(flags: Flags) -> u64 {
    (0..4).fold(0, |counts, flag| counts | u64::from(flags.0 >> flag & 1) << (16 * flag))
}

#[inline(always)]
pub(crate) fn counts_to_flags(counts: u64) -> Flags {
    Flags(
        (0..4)
            .fold(0, |flags, flag| flags | u32::from((counts >> (16 * flag)) as u16 != 0) << flag),
    )
}

/// The most threads, up to a warp, that each of `limbs` limbs can have at once.
#[inline(always)]
const fn team_size(limbs: u32, threads: u32) -> u32 {
    match threads / limbs {
        0 => 1,
        WARP.. => WARP,
        share => 1 << share.ilog2(),
    }
}
