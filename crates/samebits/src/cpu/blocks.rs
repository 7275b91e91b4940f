//! Quantizing and dequantizing on the CPU.

use std::ptr::{with_exposed_provenance, with_exposed_provenance_mut};

use fearless_simd::dispatch;
use samebits_core::{BlockFormat, Dequantizer, Quantizer, TensorScale, Word};

use super::memory::{self, with_word};
use super::{Cpu, f16c, pieces};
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
        dispatch!(level, simd => unsafe {
            match plan.direction {
                Direction::Quantize(quantizer) => for_each_block::<W, LEN>(plan, first, count, #[inline(always)] |values, data, scale_address| {
                    let (scale, codes) = quantizer.block(&values.read::<W, LEN>(), &divisor, #[inline(always)] |codes, values| {
                        f16c::widen(simd, memory::bytes(codes.as_ptr().expose_provenance(), size_of_val(codes)), values);
                    });
                    memory::store(scale_address, 1, scale.into());
                    if quantizer.is_packed::<LEN>() { data.packed().write(&Quantizer::pack(&codes)) } else { data.write(&codes) }
                }),
                Direction::Dequantize(dequantizer) => for_each_block::<W, LEN>(plan, first, count, #[inline(always)] |values, data, scale_address| {
                    let codes = if dequantizer.is_packed::<LEN>() { Dequantizer::unpack(&data.packed().read()) } else { data.read() };
                    let scale = memory::load(scale_address, 1) as u8;
                    values.write(&dequantizer.block::<W, LEN>(&codes, scale, tensor_scale, |code| dequantizer.element(code)));
                }),
            }
        });
    };
    // A block takes as long as moving several times its bytes.
    pieces::for_each(cpu, plan.walk.len(), 16 * LEN, |blocks| {
        plan.walk.for_each_run(blocks, run_of_blocks)
    });
}

/// Calls `each(values, data, scale's address)` for `count` blocks along the plan's inner axis.
#[inline(always)]
fn for_each_block<W: Word, const LEN: usize>(
    plan: &BlocksPlan,
    first: [usize; 4],
    count: usize,
    each: impl Fn(Run, Run, usize),
) {
    let (strides, steps, row_len, adjacent) =
        (plan.walk.inner.strides, plan.steps, plan.row_len, [W::BYTES as isize, 1]);
    for [values, data, scale, column] in (0..count).map(|block| advance(first, strides, block)) {
        let runs = |steps: [isize; 2], len| {
            (
                Run { address: values, step: steps[0], len },
                Run { address: data, step: steps[1], len },
            )
        };
        // With constant steps and length, the usual block stays in SIMD registers throughout.
        if steps == adjacent && row_len - column >= LEN {
            let (values, data) = runs(adjacent, LEN);
            each(values, data, scale);
        } else {
            let (values, data) = runs(steps, LEN.min(row_len - column));
            each(values, data, scale);
        }
    }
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

    /// The run and then zeros.
    ///
    /// # Safety
    ///
    /// The run must be readable, and `LEN` long at most.
    #[inline(always)]
    unsafe fn read<W: Word, const LEN: usize>(self) -> [W; LEN] {
        let mut codes = [W::ZERO; LEN];
        // SAFETY: as the caller promises.
        unsafe {
            memory::copy_strided(
                with_exposed_provenance(self.address),
                self.step,
                codes.as_mut_ptr(),
                W::BYTES as isize,
                self.len,
            )
        };
        codes
    }

    /// # Safety
    ///
    /// The run must be writable, and no longer than `codes`.
    #[inline(always)]
    unsafe fn write<W: Word>(self, codes: &[W]) {
        // SAFETY: as the caller promises.
        unsafe {
            memory::copy_strided(
                codes.as_ptr(),
                W::BYTES as isize,
                with_exposed_provenance_mut(self.address),
                self.step,
                self.len,
            )
        };
    }
}
