//! Quantizing and dequantizing in one pass, a block to a thread.

use samebits_core::{BlockFormat, Dequantizer, Quantizer, TensorScale, Word};

use super::memory::{Packet, load_unaligned, store_unaligned};
use super::{grid, hardware};
use crate::launch::PACKET_BYTES;
use crate::launch::blocks::{BLOCK, Blocks, Rows};

/// Some elements of one row.
#[derive(Clone, Copy)]
struct Run {
    address: u64,
    step: i64,
    len: usize,
}

impl Run {
    #[inline(always)]
    fn element(self, index: usize) -> u64 {
        self.address.wrapping_add_signed(index as i64 * self.step)
    }

    /// The elements that one access can move, if the run is `count` adjacent and aligned ones.
    #[inline(always)]
    fn lanes<W: Word>(self, count: usize) -> Option<usize> {
        let lanes = count.min(PACKET_BYTES / W::BYTES);
        (self.len == count
            && self.step == W::BYTES as i64
            && self.address.is_multiple_of((lanes * W::BYTES) as u64))
        .then_some(lanes)
    }

    #[inline(always)]
    fn is_aligned<W: Word>(self) -> bool {
        (self.address | self.step as u64).is_multiple_of(W::BYTES as u64)
    }

    /// Fills `codes` with the run and then zeros.
    #[inline(always)]
    fn read<W: Word>(self, codes: &mut [W]) {
        if let Some(lanes) = self.lanes::<W>(codes.len()) {
            for part in 0..codes.len() / lanes {
                let packet =
                    Packet::load(self.address + (part * PACKET_BYTES) as u64, lanes * W::BYTES);
                (0..lanes).for_each(|lane| codes[part * lanes + lane] = packet.lane(lane));
            }
        } else if self.is_aligned::<W>() {
            self.read_each(codes, hardware::load);
        } else {
            self.read_each(codes, load_unaligned);
        }
    }

    #[inline(always)]
    fn read_each<W: Word>(self, codes: &mut [W], load: impl Fn(u64) -> W) {
        for (index, code) in codes.iter_mut().enumerate() {
            *code = if index < self.len { load(self.element(index)) } else { W::ZERO };
        }
    }

    /// Writes as many of `codes` as the run has room for.
    #[inline(always)]
    fn write<W: Word>(self, codes: &[W]) {
        if let Some(lanes) = self.lanes::<W>(codes.len()) {
            for part in 0..codes.len() / lanes {
                Packet::from_lanes(lanes, |lane| codes[part * lanes + lane])
                    .store(self.address + (part * PACKET_BYTES) as u64, lanes * W::BYTES);
            }
        } else if self.is_aligned::<W>() {
            self.write_each(codes, hardware::store);
        } else {
            self.write_each(codes, |address, code| {
                store_unaligned(address, W::BYTES, code.extend())
            });
        }
    }

    #[inline(always)]
    fn write_each<W: Word>(self, codes: &[W], store: impl Fn(u64, W)) {
        for (index, &code) in codes.iter().enumerate() {
            if index < self.len {
                store(self.element(index), code);
            }
        }
    }
}

/// Calls `each(values, data, scale's address)` for this thread's blocks.
#[inline(always)]
fn for_each_block<Operation, const LEN: usize>(
    blocks: &Blocks<Operation>,
    packed: bool,
    each: impl Fn(Run, Run, u64),
) {
    for index in grid::share(blocks.strands.count(), BLOCK.threads) {
        let strand = blocks.strands.get(index);
        if strand.has(0) {
            let len = (blocks.row_len - strand.offset(0, 3)).min(LEN as i64) as usize;
            let run = |rows: Rows, array, len| Run {
                address: rows.address.wrapping_add_signed(strand.offset(0, array)),
                step: rows.step,
                len,
            };
            let data = run(blocks.data, 1, if packed { len.div_ceil(2) } else { len });
            each(
                run(blocks.values, 0, len),
                data,
                blocks.scales.wrapping_add_signed(strand.offset(0, 2)),
            );
        }
    }
}

#[inline(always)]
fn tensor_scale<Operation, const LEN: usize>(blocks: &Blocks<Operation>) -> f32 {
    if LEN == BlockFormat::MX_LEN {
        1.0
    } else {
        f32::from_bits(load_unaligned(blocks.tensor_scale))
    }
}

#[inline(always)]
pub fn quantize<In: Word, const LEN: usize>(blocks: &Blocks<Quantizer>) {
    let (quantizer, tensor_scale) =
        (blocks.operation, TensorScale::new(tensor_scale::<_, LEN>(blocks)));
    let packed = quantizer.is_packed::<LEN>();
    for_each_block::<_, LEN>(
        blocks,
        packed,
        #[inline(always)]
        |values, data, scale_address| {
            let mut codes = [In::ZERO; LEN];
            values.read(&mut codes);
            let (scale, bytes) = quantizer.block(&codes, &tensor_scale);
            hardware::store(scale_address, scale);
            if packed {
                data.write(&Quantizer::pack(&bytes)[..LEN / 2])
            } else {
                data.write(&bytes)
            }
        },
    );
}

#[inline(always)]
pub fn dequantize<Out: Word, const LEN: usize>(blocks: &Blocks<Dequantizer>) {
    let (dequantizer, tensor_scale) = (blocks.operation, tensor_scale::<_, LEN>(blocks));
    let packed = dequantizer.is_packed::<LEN>();
    for_each_block::<_, LEN>(
        blocks,
        packed,
        #[inline(always)]
        |values, data, scale_address| {
            let (scale, mut bytes) = (hardware::load(scale_address), [0; LEN]);
            if packed {
                data.read(&mut bytes[..LEN / 2]);
                bytes = Dequantizer::unpack(&bytes);
            } else {
                data.read(&mut bytes);
            }
            values.write(&dequantizer.block::<Out, LEN>(&bytes, scale, tensor_scale));
        },
    );
}
