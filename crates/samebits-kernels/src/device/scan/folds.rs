//! The sums that a scan runs.

use core::marker::PhantomData;

use samebits_core::Word;
use samebits_core::statistic::{Adding, FineSum, Running, Tally, TallyState};

use super::{Prefixes, Run};
use crate::device::axes::{
    Any, Bracket, Fp64, Short, SliceFold, Source, State, Tallied, WrappingSum,
};
use crate::device::hardware;
use crate::launch::axes::{Estimating, WrappingInto};

impl<S: Word> Run<S> {
    #[inline(always)]
    fn code<W: Word>(self, index: u32) -> W {
        W::truncate(self.slots.get(index).extend())
    }

    #[inline(always)]
    fn total<F: SliceFold>(self, operation: &F::Operation) -> State {
        (0..self.len).fold(
            F::start(),
            #[inline(always)]
            |state, index| F::add(operation, state, self.code(index), 0),
        )
    }

    #[inline(always)]
    fn batch<W: Word>(self, first: u32) -> [W; BATCH] {
        core::array::from_fn(|step| self.code(first + step as u32))
    }
}

/// The elements that a rough tally takes at once.
const BATCH: usize = 4;

/// Integers, modulo 2^64.
pub struct WrappingPrefixes<W>(PhantomData<W>);

impl<W: Word> Prefixes for WrappingPrefixes<W> {
    type Fold = WrappingSum<W>;

    #[inline(always)]
    fn total<S: Word>(operation: &WrappingInto, run: Run<S>) -> (State, bool) {
        (run.total::<Self::Fold>(operation), true)
    }

    #[inline(always)]
    fn write<S: Word>(operation: &WrappingInto, run: Run<S>, mut state: State, _: bool) -> bool {
        for index in 0..run.len {
            state = Self::Fold::add(operation, state, run.code(index), 0);
            run.slots.set(index, S::truncate(state[0]));
        }
        true
    }

    #[inline(always)]
    fn pack([total, ..]: State) -> State {
        [total | 1, total << 63 | 1, 1, 1]
    }

    #[inline(always)]
    fn unpack([upper, lowest, ..]: State) -> State {
        [upper & !1 | lowest >> 63, 0, 0, 0]
    }
}

/// The elements of `T` in a [`Running`] tally. Where it is not fine, one `f64` goes as far as it can.
pub struct Floats<T>(PhantomData<T>);

pub type RoughPrefixes<W> = Floats<Short<W>>;
pub type FinePrefixes<W> = Floats<Any<W>>;
pub type F64Prefixes<S> = Floats<S>;

impl<T: Source> Floats<T> {
    /// Writes batches of results for as long as `round` is sure of them. The sums within the run must
    /// be exact. Returns the number of results, and the total of their elements.
    #[inline(always)]
    fn write_roughly<S: Word>(
        operation: &Estimating,
        run: Run<S>,
        [high, low, slack, _]: TallyState,
        round: impl Fn(f64, f64) -> (u32, bool),
    ) -> (u32, f64) {
        let above = hardware::fma_up(slack, 2.0, low);
        // The sign of a zero is that of `high`.
        let upper = if above == 0.0 { high } else { hardware::fma_up(above, 1.0, high) };
        let lower = hardware::fma_down(hardware::fma_down(slack, -2.0, low), 1.0, high);
        let (mut done, mut total) = (0, -0.0);
        while done + BATCH as u32 <= run.len {
            let (mut sum, mut is_sure) = (total, true);
            let codes = run.batch::<T::Word>(done).map(
                #[inline(always)]
                |code| {
                    sum += T::value(operation, code);
                    let (code, is_right) = round(
                        hardware::fma_down(sum, 1.0, lower),
                        hardware::fma_up(sum, 1.0, upper),
                    );
                    is_sure &= is_right;
                    code
                },
            );
            if !is_sure {
                break;
            }
            (0..BATCH).for_each(|step| {
                run.slots.set(done + step as u32, S::truncate(codes[step].into()))
            });
            (done, total) = (done + BATCH as u32, sum);
        }
        (done, total)
    }

    /// Likewise, for the outputs that are quick to round to.
    #[inline(always)]
    fn write_common<S: Word>(
        operation: &Estimating,
        run: Run<S>,
        before: TallyState,
    ) -> (u32, f64) {
        #[inline(always)]
        fn through_f32(narrow: impl Fn(f32) -> u32) -> impl Fn(f64, f64) -> (u32, bool) {
            #[inline(always)]
            move |lower, upper| {
                let [lower, upper] = hardware::enclose(lower, upper);
                let code = narrow(upper);
                (code, (lower == upper) | (narrow(lower) == code))
            }
        }
        match operation.estimator.output_size() {
            4 => Self::write_roughly(operation, run, before, |lower, upper| {
                ((upper as f32).to_bits(), lower as f32 == upper as f32)
            }),
            2 if operation.gives_bf16 => {
                let narrow =
                    |value: f32| (value.to_bits() + 0x7FFF + (value.to_bits() >> 16 & 1)) >> 16;
                Self::write_roughly(operation, run, before, through_f32(narrow))
            }
            2 => {
                let narrow = |value| hardware::narrow_f16(value).into();
                Self::write_roughly(operation, run, before, through_f32(narrow))
            }
            _ => (0, -0.0),
        }
    }
}

impl<T: Source> Prefixes for Floats<T> {
    type Fold = Tallied<Running, T>;

    #[inline(always)]
    fn total<S: Word>(operation: &Estimating, run: Run<S>) -> (State, bool) {
        if !T::FINE {
            let add = |ends, code| {
                <Bracket<false> as Adding<Fp64>>::add(ends, T::value(operation, code), 0.0)
            };
            let (mut ends, mut done) = (Bracket::<false>::START, 0);
            while done + BATCH as u32 <= run.len {
                let [a, b, c, d] = run.batch(done);
                (ends, done) = (add(add(add(add(ends, a), b), c), d), done + BATCH as u32);
            }
            let [lower, upper, ..] =
                (done..run.len).fold(ends, |ends, index| add(ends, run.code(index)));
            if upper - lower == 0.0 {
                return ([upper.to_bits(), 0, 0, 0], true);
            }
        }
        (run.total::<Self::Fold>(operation), false)
    }

    #[inline(always)]
    fn write<S: Word>(operation: &Estimating, run: Run<S>, before: State, is_plain: bool) -> bool {
        let (mut state, mut done, mut is_sure) = (before.map(f64::from_bits), 0, true);
        // Finite elements change nothing after one that is not.
        let is_settled = is_plain && state[3] != 0.0;
        if !T::FINE && is_plain && !is_settled {
            let total;
            (done, total) = Self::write_common(operation, run, state);
            state = <Running as Adding<Fp64>>::add(state, total, 0.0);
        }
        while done < run.len {
            state = <Running as Adding<Fp64>>::add(state, T::value(operation, run.code(done)), 0.0);
            let (sum, doubt) = FineSum::rounded(state);
            if T::FINE && operation.estimator.output_size() == 8 && doubt == 0 {
                run.slots.set(done, S::truncate(sum.to_bits()));
                done += 1;
                continue;
            }
            let (code, is_right) = Self::Fold::code(operation, state);
            let end = if is_settled { run.len } else { done + 1 };
            (done..end).for_each(|index| run.slots.set(index, S::truncate(code)));
            (done, is_sure) = (end, is_sure & is_right);
        }
        is_sure
    }

    /// The word with all bits set is a NaN, and any other NaN will do for it.
    #[inline(always)]
    fn pack(state: State) -> State {
        state.map(|word| (!word).max(1))
    }

    #[inline(always)]
    fn unpack(words: State) -> State {
        words.map(|word| !word)
    }
}
