//! Quantizing and dequantizing on the CPU.

use std::ptr::{with_exposed_provenance, with_exposed_provenance_mut};

use fearless_simd::dispatch;
use samebits_core::{BlockFormat, Dequantizer, Quantizer, TensorScale, Word};

use super::memory::{self, with_word};
use super::{Cpu, pieces};
use crate::quantize::{BlocksPlan, Direction};
use crate::walk::advance;

/// # Safety
///
/// The plan's inputs must be readable and its outputs writable.
pub unsafe fn run(cpu: Cpu, plan: &BlocksPlan) {
    // SAFETY: as the caller promises.
    with_word!(plan.size, W => unsafe {
        match plan.format {
            BlockFormat::Nvfp4 => run_blocks::<W, { BlockFormat::NVFP4_LEN }>(cpu, plan),
            _ => run_blocks::<W, { BlockFormat::MX_LEN }>(cpu, plan),
        }
    });
}

/// # Safety
///
/// As for [`run`].
unsafe fn run_blocks<W: Word, const LEN: usize>(cpu: Cpu, plan: &BlocksPlan) {
    // SAFETY: the tensor scale is an input, or an output that was written first.
    let tensor_scale = plan
        .tensor_scale
        .map_or(1.0, |address| f32::from_bits(unsafe { memory::load(address, 4) } as u32));
    let (level, divisor) = (cpu.simd().level(), TensorScale::new(tensor_scale));
    let run_of_blocks = |first: [usize; 4], count: usize| {
        // SAFETY: as the caller promises; the walk gives each block's addresses once.
        dispatch!(level, _ => unsafe {
            let (strides, [value_step, data_step], row_len) = (plan.walk.inner.strides, plan.steps, plan.row_len);
            let blocks = (0..count).map(|block| advance(first, strides, block)).map(|[values, data, scale, column]| {
                let len = LEN.min(row_len - column);
                (Run { address: values, step: value_step, len }, Run { address: data, step: data_step, len }, scale)
            });
            match plan.direction {
                Direction::Quantize(quantizer) => for (values, data, scale_address) in blocks {
                    let (scale, codes) = quantizer.block(&values.read::<W, LEN>(LEN), &divisor);
                    memory::store(scale_address, 1, scale.into());
                    if quantizer.is_packed::<LEN>() { data.packed().write(&Quantizer::pack(&codes)[..LEN / 2]) } else { data.write(&codes) }
                },
                Direction::Dequantize(dequantizer) => for (values, data, scale_address) in blocks {
                    let codes = if dequantizer.is_packed::<LEN>() { Dequantizer::unpack(&data.packed().read(LEN / 2)) } else { data.read(LEN) };
                    values.write(&dequantizer.block::<W, LEN>(&codes, memory::load(scale_address, 1) as u8, tensor_scale));
                },
            }
        });
    };
    // A block takes as long as moving several times its bytes.
    pieces::for_each(cpu, plan.walk.len(), 16 * LEN, |blocks| {
        plan.walk.for_each_run(blocks, run_of_blocks)
    });
}

/// Some elements of one row.
#[derive(Clone, Copy)]
struct Run {
    address: usize,
    step: isize,
    len: usize,
}

impl Run {
    #[inline(always)]
    fn packed(self) -> Self {
        Self { len: self.len.div_ceil(2), ..self }
    }

    /// The run and then zeros. A full run has `full` elements.
    ///
    /// # Safety
    ///
    /// The run must be readable, and `LEN` long at most.
    #[inline(always)]
    unsafe fn read<W: Word, const LEN: usize>(self, full: usize) -> [W; LEN] {
        let (mut codes, source) = ([W::ZERO; LEN], with_exposed_provenance(self.address));
        // SAFETY: as the caller promises.
        unsafe {
            if (self.len, self.step) == (full, W::BYTES as isize) {
                memory::copy_strided(
                    source,
                    W::BYTES as isize,
                    codes.as_mut_ptr(),
                    W::BYTES as isize,
                    full,
                );
            } else {
                memory::copy_strided(
                    source,
                    self.step,
                    codes.as_mut_ptr(),
                    W::BYTES as isize,
                    self.len,
                );
            }
        }
        codes
    }

    /// # Safety
    ///
    /// The run must be writable, and no longer than `codes`.
    #[inline(always)]
    unsafe fn write<W: Word>(self, codes: &[W]) {
        let (target, size) = (with_exposed_provenance_mut(self.address), W::BYTES as isize);
        // SAFETY: as the caller promises.
        unsafe {
            if (self.len, self.step) == (codes.len(), size) {
                memory::copy_strided(codes.as_ptr(), size, target, size, codes.len());
            } else {
                memory::copy_strided(codes.as_ptr(), size, target, self.step, self.len);
            }
        }
    }
}
