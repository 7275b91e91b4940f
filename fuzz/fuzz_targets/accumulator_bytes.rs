//! `Accumulator::from_bytes` refuses bytes, or gives sums that work and are stored as those bytes.

#![no_main]

use samebits::{Accumulator, Cpu, DType, Error, View, ViewMut};

const START: &[u8] = b"SAMEBITS\x01\0\0\0";
const CHECKSUM_BYTES: usize = 4;

// The first byte chooses how much of a valid form stands around the others.
libfuzzer_sys::fuzz_target!(|data: &[u8]| match data {
    [0, bytes @ ..] => check(bytes),
    [1, fields @ ..] => check(&with_checksum([START, fields].concat())),
    [_, dtype, rest @ ..] => {
        if let Some((count, sums)) = rest.split_first_chunk() {
            check(&vector(DType::ALL[usize::from(*dtype) % DType::ALL.len()], *count, sums));
        }
    }
    _ => {}
});

fn with_checksum(mut bytes: Vec<u8>) -> Vec<u8> {
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    bytes
}

/// The stored form of as many `sums` as there are bytes for.
fn vector(dtype: DType, count: [u8; 8], sums: &[u8]) -> Vec<u8> {
    let empty = |len| Accumulator::new(dtype, &[len]).unwrap().to_bytes().unwrap();
    let sum_bytes = empty(1).len() - empty(0).len();
    let len = sums.len() / sum_bytes;
    let mut bytes = empty(len);
    bytes.truncate(empty(0).len() - CHECKSUM_BYTES);
    bytes[START.len() + 1 + dtype.name().len()..][..8].copy_from_slice(&count);
    bytes.extend(&sums[..len * sum_bytes]);
    with_checksum(bytes)
}

fn check(bytes: &[u8]) {
    let sums = match Accumulator::from_bytes(bytes) {
        Ok(sums) => sums,
        Err(Error::AccumulatorBytes { .. }) => return,
        Err(other) => panic!("the error does not blame the bytes: {other}"),
    };
    assert_eq!(sums.to_bytes().unwrap(), bytes);
    assert!(size_of_val(&sums.words()[..]) <= 4 * bytes.len());

    let (cpu, dtype) = (Cpu::current(), sums.dtype());
    let mut merged = Accumulator::new(dtype, sums.shape()).unwrap();
    merged.merge(&cpu, &sums).unwrap();
    assert_eq!(merged.to_bytes().unwrap(), bytes);
    let [total, mean] = rounded(&sums);
    if is_within_count(merged.merge(&cpu, &sums)) {
        let [doubled, same_mean] = rounded(&merged);
        assert!(same_mean.iter().zip(mean).all(|(a, b)| a.to_bits() == b.to_bits()));
        assert!(
            doubled.iter().zip(total).all(|(a, b)| a.total_cmp(&(2.0 * b)).is_eq() || b.is_nan())
        );
    }

    let term = View::from(&bytes[bytes.len() - dtype.size()..]).reinterpret(dtype).unwrap();
    let terms = term.strided(0, sums.shape(), &vec![0; sums.shape().len()]).unwrap();
    is_within_count(merged.add(&cpu, &terms, Some(&[])));
    Accumulator::from_bytes(&merged.to_bytes().unwrap()).unwrap();
}

fn is_within_count(added: samebits::Result<()>) -> bool {
    assert!(matches!(added, Ok(()) | Err(Error::TooManyTerms)), "{added:?}");
    added.is_ok()
}

/// The sums and the means.
fn rounded(sums: &Accumulator) -> [Vec<f64>; 2] {
    let len = sums.shape().iter().fold(1, |len: usize, &own| len.wrapping_mul(own));
    let [mut total, mut mean] = [vec![0.0; len], vec![0.0; len]];
    let cpu = Cpu::current();
    sums.sum(&cpu, &mut ViewMut::from(&mut total[..]).reshape(sums.shape()).unwrap()).unwrap();
    sums.mean(&cpu, &mut ViewMut::from(&mut mean[..]).reshape(sums.shape()).unwrap()).unwrap();
    [total, mean]
}
