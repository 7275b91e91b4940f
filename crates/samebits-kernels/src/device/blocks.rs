//! Quantizing and dequantizing in one pass, a run of elements to a thread.

use samebits_core::{BlockFormat, Dequantizer, Quantizer, RUN, TensorScale, Word};

use super::memory::{Packet, Shared, load_unaligned, store_unaligned};
use super::{grid, hardware};
use crate::launch::PACKET_BYTES;
use crate::launch::blocks::{BLOCK, Blocks, Rows};

/// Some elements of one row.
#[derive(Clone, Copy)]
struct Run {
    address: u64,
    step: i64,
    len: u32,
}

impl Run {
    /// The address of the next element, if there is one. Stepping, unlike multiplying, gives the
    /// compiler nothing to work out ahead and keep in registers that the quick way needs.
    #[inline(always)]
    fn next(&mut self, index: usize) -> Option<u64> {
        let address = self.address;
        self.address = address.wrapping_add_signed(self.step);
        ((index as u32) < self.len).then_some(address)
    }

    /// The elements that one access can move, if the run is `count` adjacent and aligned ones.
    #[inline(always)]
    fn lanes<W: Word>(self, count: usize) -> Option<usize> {
        let lanes = count.min(PACKET_BYTES / W::BYTES);
        (self.len == count as u32
            && self.step == W::BYTES as i64
            && self.address.is_multiple_of((lanes * W::BYTES) as u64))
        .then_some(lanes)
    }

    #[inline(always)]
    fn is_aligned<W: Word>(self) -> bool {
        (self.address | self.step as u64).is_multiple_of(W::BYTES as u64)
    }

    /// The first `count` elements are the run and then zeros.
    #[inline(always)]
    fn read<W: Word, const LEN: usize>(self, count: usize) -> [W; LEN] {
        // The three ways meet as whole packets, so that the quick one has nothing to take apart.
        let (mut packets, lanes) = ([Packet([0; 4]); LEN], count.min(PACKET_BYTES / W::BYTES));
        let used = &mut packets[..count / lanes];
        if self.lanes::<W>(count).is_some() {
            for (part, packet) in used.iter_mut().enumerate() {
                *packet =
                    Packet::load(self.address + (part * PACKET_BYTES) as u64, lanes * W::BYTES);
            }
        } else if self.is_aligned::<W>() {
            self.read_each(used, lanes, hardware::load::<W>);
        } else {
            self.read_each(used, lanes, load_unaligned::<W>);
        }
        let mut codes = [W::ZERO; LEN];
        for (index, code) in codes.iter_mut().enumerate() {
            *code = packets[index / lanes].lane(index % lanes);
        }
        codes
    }

    #[inline(always)]
    fn read_each<W: Word>(mut self, packets: &mut [Packet], lanes: usize, load: impl Fn(u64) -> W) {
        for (part, packet) in packets.iter_mut().enumerate() {
            *packet = Packet::from_lanes(lanes, |lane| {
                self.next(part * lanes + lane).map_or(W::ZERO, &load)
            });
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
    fn write_each<W: Word>(mut self, codes: &[W], store: impl Fn(u64, W)) {
        for (index, &code) in codes.iter().enumerate() {
            if let Some(address) = self.next(index) {
                store(address, code);
            }
        }
    }
}

/// Calls `each(values, data, scales)` for this thread's runs.
#[inline(always)]
fn for_each_run<Operation, const LEN: usize>(
    blocks: &Blocks<Operation>,
    reads_values: bool,
    packed: bool,
    each: impl Fn(Run, Run, Run),
) {
    for index in grid::share(blocks.strands.count(), BLOCK.threads) {
        let strand = blocks.strands.get(index);
        // Few threads fit beside a run's registers, too few to hide the wait for the next one.
        let next = index + u64::from(hardware::block_count()) * u64::from(BLOCK.threads);
        if next < blocks.strands.count() {
            let (rows, array) = if reads_values { (blocks.values, 0) } else { (blocks.data, 1) };
            hardware::prefetch(
                rows.address.wrapping_add_signed(blocks.strands.get(next).offset(0, array)),
            );
        }
        if strand.has(0) {
            let len = (blocks.row_len - strand.offset(0, 3)).min(RUN as i64) as u32;
            let run = |rows: Rows, array, len| Run {
                address: rows.address.wrapping_add_signed(strand.offset(0, array)),
                step: rows.step,
                len,
            };
            let data = run(blocks.data, 1, if packed { len.div_ceil(2) } else { len });
            each(run(blocks.values, 0, len), data, run(blocks.scales, 2, len.div_ceil(LEN as u32)));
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
    for_each_run::<_, LEN>(
        blocks,
        true,
        packed,
        #[inline(always)]
        |values, data, scales| {
            let ([codes], [bytes]) = quantizer.runs::<In, LEN, 1>(
                &[values.read(RUN)],
                &tensor_scale,
                #[inline(always)]
                |codes, values| {
                    for (value, code) in values.iter_mut().zip(codes) {
                        *value = hardware::widen_f16(code.extend() as u16);
                    }
                },
            );
            scales.write_each(&codes[..RUN / LEN], hardware::store);
            if packed {
                data.write(&Quantizer::pack(&bytes)[..RUN / 2])
            } else {
                data.write(&bytes)
            }
        },
    );
}

#[inline(always)]
pub fn dequantize<Out: Word, const LEN: usize>(blocks: &Blocks<Dequantizer>) {
    let (dequantizer, tensor_scale) = (blocks.operation, tensor_scale::<_, LEN>(blocks));
    let (packed, elements) = (dequantizer.is_packed::<LEN>(), Shared::<u32>::at(0));
    for round in 0..256 / BLOCK.threads {
        let code = round * BLOCK.threads + hardware::thread_index();
        elements.set(code, dequantizer.element(code as u8).to_bits());
    }
    hardware::sync_block();
    for_each_run::<_, LEN>(
        blocks,
        false,
        packed,
        #[inline(always)]
        |values, data, scales| {
            let scales = scales.read(RUN / LEN);
            let bytes =
                if packed { Dequantizer::unpack(&data.read(RUN / 2)) } else { data.read(RUN) };
            values.write(&dequantizer.run::<Out, LEN>(&bytes, scales, tensor_scale, |code| {
                f32::from_bits(elements.get(code.into()))
            }));
        },
    );
}
