//! The stored form of an accumulator, which `docs/accumulators.md` specifies.

use samebits_core::statistic::{Fixed, Record, Span};
use samebits_core::{DIGIT_BITS, Encoding, Flags, Real, Value};

use super::{Accumulator, MAX_COUNT};
use crate::layout::tuple;
use crate::{DType, Error, Result, cpu};

const MAGIC: &[u8; 8] = b"SAMEBITS";
const VERSION: u32 = 1;
const CHECKSUM_BYTES: usize = 4;
const DIGIT_BYTES: usize = DIGIT_BITS as usize / 8;

/// The bytes of one sum: its state and its digits.
fn element_bytes(dtype: DType) -> usize {
    1 + DIGIT_BYTES * Span::of_values(dtype.encoding()).limbs as usize
}

/// The flags that each state stands for. State 0 is a number, and 1 is -0.
const STATES: [Flags; 5] = [
    Flags::ZERO_IS_POSITIVE,
    Flags(0),
    Flags::NAN,
    Flags::POSITIVE_INFINITY,
    Flags::NEGATIVE_INFINITY,
];

fn damaged(problem: impl Into<String>) -> Error {
    Error::AccumulatorBytes { problem: problem.into() }
}

impl Accumulator {
    /// The sums in a form that every later release reads. Equal contents give equal bytes.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let (name, words) = (self.dtype.name(), Record::words(self.dtype.encoding()));
        let mut bytes = cpu::with_room(
            64 + 8 * self.shape().len() + self.layout.len() * element_bytes(self.dtype),
        )?;
        bytes.extend(MAGIC.iter().chain(&VERSION.to_le_bytes()));
        bytes.extend([name.len() as u8].iter().chain(name.as_bytes()));
        let count = self.words.last().map_or(0, |&count| count as u64);
        let lens = self.shape().iter().map(|&len| len as u64);
        bytes.extend(
            [count, self.shape().len() as u64].into_iter().chain(lens).flat_map(u64::to_le_bytes),
        );
        for record in self.words.chunks_exact(words) {
            let (digits, flags) = (&record[..words - 2], Flags(record[words - 2] as u32));
            let is_negative_zero = || {
                count > 0
                    && !flags.has(Flags::ZERO_IS_POSITIVE)
                    && digits.iter().all(|&digit| digit == 0)
            };
            let state = match flags.non_finite() {
                None => u8::from(is_negative_zero()),
                Some(Value::Infinite { negative }) => 3 + u8::from(negative),
                Some(_) => 2,
            };
            bytes.push(state);
            bytes.extend(
                digits
                    .iter()
                    .flat_map(|&digit| if state == 0 { digit as u32 } else { 0 }.to_le_bytes()),
            );
        }
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        Ok(bytes)
    }

    /// Reads what [`Accumulator::to_bytes`] wrote, and refuses anything else.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let mut reader = Reader(bytes);
        if reader.take(MAGIC.len()).ok() != Some(MAGIC) {
            return Err(damaged("they do not start with SAMEBITS"));
        }
        let version = u32::from_le_bytes(reader.array()?);
        if version != VERSION {
            return Err(damaged(format!(
                "they have format version {version}, and this release reads version {VERSION}"
            )));
        }
        let (rest, checksum) =
            reader.0.split_last_chunk::<CHECKSUM_BYTES>().ok_or_else(Reader::ended)?;
        if crc32fast::hash(&bytes[..bytes.len() - CHECKSUM_BYTES]).to_le_bytes() != *checksum {
            return Err(damaged("their checksum is wrong, so they were cut short or changed"));
        }

        let mut reader = Reader(rest);
        let [name_len] = reader.array()?;
        let name = String::from_utf8_lossy(reader.take(name_len.into())?);
        let dtype = DType::from_name(&name)
            .ok_or_else(|| damaged(format!("they name the unknown type {name:?}")))?;
        let count = reader.number()?;
        let shape: Vec<usize> =
            (0..reader.number()?).map(|_| Ok(reader.number()? as usize)).collect::<Result<_>>()?;
        let len = if shape.contains(&0) {
            Some(0)
        } else {
            shape.iter().try_fold(1, |len, &size| size.checked_mul(len))
        };
        if len.and_then(|len| len.checked_mul(element_bytes(dtype))) != Some(reader.0.len()) {
            return Err(damaged(format!("their length does not fit the shape {}", tuple(&shape))));
        }
        if count > if len == Some(0) { 0 } else { MAX_COUNT } {
            return Err(damaged(format!("their count, {count}, is too large")));
        }

        let mut accumulator = Self { count, ..Self::new(dtype, &shape)? };
        let records = accumulator.words.chunks_exact_mut(Record::words(dtype.encoding()));
        for (index, (record, element)) in
            records.zip(reader.0.chunks_exact(element_bytes(dtype))).enumerate()
        {
            read_record(dtype.encoding(), count, element, record).ok_or_else(|| {
                damaged(format!("element {index} is no sum of {count} {dtype} terms"))
            })?;
        }
        Ok(accumulator)
    }
}

/// Fills `record`, unless no `count` terms of `input` can have given `element`.
fn read_record(input: Encoding, count: u64, element: &[u8], record: &mut [i64]) -> Option<()> {
    let (&state, digits) = element.split_first()?;
    let flags = *STATES.get(usize::from(state))?;
    let (limbs, digits) = (record.len() - 2, digits.as_chunks::<DIGIT_BYTES>().0);
    for (limb, &digit) in record.iter_mut().zip(digits) {
        *limb = u32::from_le_bytes(digit).into();
    }
    record[limbs - 1] = (record[limbs - 1] as i32).into();

    let format = if let Encoding::Float(format) = input { Some(format) } else { None };
    let can_occur = match (state, format) {
        (0, _) => true,
        (_, None) => false,
        (1, Some(format)) => format.negative_zero().is_some(),
        (2, Some(format)) => format.nan().is_some(),
        (_, Some(format)) => format.infinity().is_some(),
    };
    let terms = if state == 0 { count } else { 0 };
    let spare_bits = format.map_or(0, |format| {
        format.min_exponent() - format.mantissa_bits as i32 - Span::of_values(input).lowest
    });
    let is_whole = record[0].trailing_zeros() as i32 >= spare_bits;
    (can_occur
        && is_whole
        && (state == 0 || count > 0)
        && is_within_reach(input, terms, &record[..limbs]))
    .then_some(())?;
    Record(record).note(input, if count == 0 { Flags(0) } else { flags }, count);
    Some(())
}

/// Whether `count` terms can add up to that much. If so, no later addition overflows the limbs.
fn is_within_reach(input: Encoding, count: u64, limbs: &[i64]) -> bool {
    let mut limbs = smallvec::SmallVec::<[i64; 72]>::from_slice(limbs);
    let mut excess = Fixed { limbs: &mut limbs[..], lowest: Span::of_values(input).lowest };
    let is_negative = excess.take_magnitude(1);
    let extreme = match input {
        Encoding::Float(format) if is_negative && !format.signed => return false,
        Encoding::Float(format) => format.max_finite(),
        _ => input.range()[usize::from(!is_negative)],
    };
    let Value::Finite(extreme) = input.decode(extreme) else { return false };
    excess.add_product(
        Real { negative: true, ..extreme },
        Real { negative: false, significand: count, exponent: 0 },
    );
    excess.take_magnitude(1) || excess.used().is_empty()
}

struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn ended() -> Error {
        damaged("they end too soon")
    }

    fn take(&mut self, len: usize) -> Result<&'a [u8]> {
        self.0.split_off(..len).ok_or_else(Self::ended)
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        Ok(self.take(N)?.try_into().expect("that many were taken"))
    }

    fn number(&mut self) -> Result<u64> {
        self.array().map(u64::from_le_bytes)
    }
}
