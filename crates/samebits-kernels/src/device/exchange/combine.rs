//! One word of results from a word of each rank.

use samebits_core::statistic::{Adding, FineSum, Tally};
use samebits_core::{Encoding, Finish, Format, Word, finish_few};

use crate::device::axes::{Bracket, Fp64, round};
use crate::device::memory::Shared;
use crate::launch::exchange::{AllReduce, Combining, THREADS};

/// The elements of type `W` in a word.
#[inline(always)]
pub const fn lanes<W: Word>() -> usize {
    8 / W::BYTES
}

#[inline(always)]
fn lane<W: Word>(word: u64, lane: usize) -> W {
    W::truncate(word >> (lane as u32 * W::BITS))
}

/// The word of the elements that `element` gives.
#[inline(always)]
pub fn pack<W: Word>(mut element: impl FnMut(usize) -> W) -> u64 {
    let mut word = 0;
    for lane in 0..lanes::<W>() {
        word |= element(lane).extend() << (lane as u32 * W::BITS);
    }
    word
}

/// The results for the words at `terms`, which lie a block's threads apart.
#[inline(always)]
pub fn combine<W: Word>(parameter: &AllReduce, terms: Shared<u64>) -> u64 {
    let (first, ranks) = (terms.get(0), parameter.exchange.geometry.ranks);
    let words = (0..ranks).map(|rank| terms.get(rank * THREADS));
    match parameter.combining {
        Combining::Choose(rule) => {
            let order = parameter.order.map(W::truncate);
            words.fold(first, |best, word| {
                pack(|index| order.choose(rule, lane(best, index), lane(word, index)))
            })
        }
        Combining::Wrap => words.fold(0, |sum, word| {
            pack(|index| lane::<W>(sum, index).wrapping_add(lane(word, index)))
        }),
        Combining::Round if W::BITS == 64 => rounded::<W, FineSum>(parameter, terms),
        Combining::Round => rounded::<W, Bracket<false>>(parameter, terms),
    }
}

#[inline(always)]
fn rounded<W: Word, T: Tally + Adding<Fp64>>(parameter: &AllReduce, terms: Shared<u64>) -> u64 {
    let (estimator, ranks) = (&parameter.estimator, parameter.exchange.geometry.ranks);
    let mut states = [T::START; 8];
    for rank in 0..ranks {
        let word = terms.get(rank * THREADS);
        for (index, state) in states.iter_mut().enumerate().take(lanes::<W>()) {
            let value = match W::BITS {
                64 => f64::from_bits(word),
                32 => f32::from_bits(lane(word, index)).into(),
                _ => parameter.cast.exactly(lane::<W>(word, index)),
            };
            *state = T::add(*state, value, value);
        }
    }
    let mut doubts = 0_u32;
    let mut results = pack(
        #[inline(always)]
        |index| {
            let result = T::result::<Fp64>(states[index], estimator, estimator.terms());
            let (code, is_sure) = match W::BITS {
                8 => round::<u16>(estimator, result),
                _ => round::<W>(estimator, result),
            };
            doubts |= u32::from(!is_sure) << index;
            W::truncate(if is_sure { code } else { 0 })
        },
    );
    while doubts != 0 {
        let (index, formula) = (doubts.trailing_zeros(), &estimator.formula);
        let divisor = if formula.averages { ranks.into() } else { 1 };
        let encoding = match W::BITS {
            64 => Encoding::Float(Format::F64),
            32 => Encoding::Float(Format::F32),
            _ => formula.input,
        };
        let Encoding::Float(format) = encoding else { break };
        let finish = Finish { output: Encoding::Float(format), multiplier: 1, divisor };
        let code = finish_few(
            &finish,
            ranks,
            #[inline(always)]
            |rank| {
                let code = lane::<W>(terms.get(rank * THREADS), index as usize);
                format.decode(code.extend())
            },
        );
        // A type without NaN has no infinities either, so its sums are numbers.
        results |= code.unwrap_or(0) << (index * W::BITS);
        doubts &= doubts - 1;
    }
    results
}
