//! Hashing elements.

use blake3::{Hash, Hasher};
use samebits_core::Order;

use crate::DType;
use crate::cpu::{Cpu, pieces};

/// Hashing a byte takes about as long as reading this many.
const COST: usize = 4;
/// BLAKE3's widest SIMD takes this many bytes at once.
const BATCH_BYTES: usize = 16 << 10;

/// Adds the elements in `bytes`, without the bits that mean nothing.
pub fn hash(hasher: &mut Hasher, dtype: DType, bytes: &[u8]) {
    let has_spare_bits = dtype == DType::Bool || dtype.format().is_some_and(|own| own.bits() < 8);
    if !has_spare_bits {
        hasher.update(bytes);
        return;
    }
    let (order, mut clean) = (Order::<u8>::new(dtype.encoding()), [0; BATCH_BYTES]);
    for batch in bytes.chunks(BATCH_BYTES) {
        clean.iter_mut().zip(batch).for_each(|(clean, &code)| *clean = order.clean(code));
        hasher.update(&clean[..batch.len()]);
    }
}

/// The [`hash`] of each block of `block_bytes` bytes, in order.
pub fn hash_blocks(
    cpu: Cpu,
    dtype: DType,
    bytes: &[u8],
    block_bytes: usize,
) -> impl Iterator<Item = Hash> + use<> {
    let add = |hashes: &mut Vec<_>, numbers: std::ops::Range<usize>| {
        hashes.extend(numbers.map(|number| {
            let mut hasher = Hasher::new();
            hash(&mut hasher, dtype, &bytes[number * block_bytes..][..block_bytes]);
            (number, hasher.finalize())
        }));
    };
    let blocks = bytes.len() / block_bytes;
    let mut hashes = pieces::fold(cpu, blocks, COST * block_bytes, Vec::new, add, Vec::extend);
    hashes.sort_by_key(|&(number, _)| number);
    hashes.into_iter().map(|(_, hash)| hash)
}
