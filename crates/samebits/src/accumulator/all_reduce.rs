//! Merging the accumulators of several ranks, by an all-reduce of integers.

use samebits_core::statistic::Record;

use super::{Accumulator, MAX_COUNT};
use crate::{Error, Failure, Reduction};

/// The most ranks whose [spread flags](Record::spread_flags) can be added.
const MAX_RANKS: i64 = u16::MAX as i64;

impl Accumulator {
    /// Merges the accumulators of up to 65535 ranks, each of which calls this. `all_reduce` must
    /// replace integers by their maximum or wrapping sum over the ranks. An error changes nothing.
    pub fn all_reduce_by<E: From<Error>>(
        &mut self,
        mut all_reduce: impl FnMut(Reduction, &mut [i64]) -> Result<(), E>,
    ) -> Result<(), E> {
        let shape = crc32fast::hash(bytemuck::cast_slice(self.shape()));
        let own = [("dtype", self.dtype as i64), ("shape", shape.into())];
        let mut extremes = own.map(|(_, value)| [value, -value]);
        all_reduce(Reduction::Max, extremes.as_flattened_mut())?;
        if let Some(((what, _), _)) =
            own.into_iter().zip(extremes).find(|(_, ends)| ends[0] != -ends[1])
        {
            return Err(Error::Collective(Failure::Accumulators { what }).into());
        }

        let (input, len) = (self.dtype.encoding(), self.words.len());
        let mut words = crate::cpu::with_room(len + 3)?;
        words.extend(&self.words);
        words.chunks_mut(Record::words(input)).for_each(|record| Record(record).spread_flags());
        words.extend([(self.count >> 32) as i64, i64::from(self.count as u32), 1]);
        all_reduce(Reduction::Sum, &mut words)?;

        let [upper, lower, ranks] = [0, 1, 2].map(|index| words[len + index]);
        if ranks > MAX_RANKS {
            let (value, allowed) = (ranks.to_string(), format!("at most {MAX_RANKS}"));
            return Err(Error::Setting { setting: "the number of ranks", value, allowed }.into());
        }
        let count = u64::try_from((i128::from(upper) << 32) + i128::from(lower));
        self.count = count.ok().filter(|&count| count <= MAX_COUNT).ok_or(Error::TooManyTerms)?;
        words.truncate(len);
        words
            .chunks_mut(Record::words(input))
            .for_each(|record| Record(record).gather_flags(input));
        self.words = words;
        Ok(())
    }
}
