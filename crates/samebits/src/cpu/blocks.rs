//! Quantizing and dequantizing on the CPU.

use std::ptr::{with_exposed_provenance, with_exposed_provenance_mut};

use fearless_simd::{Simd, dispatch};
use samebits_core::{BlockFormat, Dequantizer, Quantizer, RUN, RunScales, TensorScale, Word};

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
    let along_inner_axis = |first: [usize; 4], count: usize| {
        // SAFETY: as the caller promises; the walk gives each run's addresses once.
        dispatch!(level, simd => unsafe {
            match plan.direction {
                Direction::Quantize(quantizer) => quantizer.specialize::<W>(#[inline(always)] |quantizer| {
                    quantize::<W, LEN>(simd, plan, first, count, quantizer, &divisor)
                }),
                Direction::Dequantize(dequantizer) => for_each_run::<W, LEN>(plan, first, count, #[inline(always)] |_, values, data, scales| {
                    let codes = if dequantizer.is_packed::<LEN>() { Dequantizer::unpack(&data.packed().read()) } else { data.read() };
                    values.write(&dequantizer.run::<W, LEN>(&codes, scales.read(), tensor_scale, |code| dequantizer.element(code)));
                }),
            }
        });
    };
    // A run takes as long as moving several times its bytes.
    pieces::for_each(cpu, plan.walk.len(), 8 * RUN, |blocks| {
        plan.walk.for_each_run(blocks, along_inner_axis)
    });
}

/// An NVFP4 scale takes long to work out, so this many runs do it together, in one vector.
const NVFP4_BATCH: usize = 8;

/// Quantizes `count` runs along the plan's inner axis.
///
/// # Safety
///
/// As for [`run`], and no other thread may have these runs.
#[inline(always)]
unsafe fn quantize<W: Word, const LEN: usize>(
    simd: impl Simd,
    plan: &BlocksPlan,
    first: [usize; 4],
    count: usize,
    quantizer: Quantizer,
    divisor: &TensorScale,
) {
    let packed = quantizer.is_packed::<LEN>();
    // SAFETY: as the caller promises.
    unsafe {
        let widen = std::convert::identity(
            #[inline(always)]
            |codes: &[W; RUN], values: &mut [f32; RUN]| {
                f16c::widen(
                    simd,
                    memory::bytes(codes.as_ptr().expose_provenance(), size_of_val(codes)),
                    values,
                );
            },
        );
        if LEN == BlockFormat::MX_LEN {
            return for_each_run::<W, LEN>(
                plan,
                first,
                count,
                #[inline(always)]
                |_, values, data, scales| {
                    let ([scale_codes], [codes]) =
                        quantizer.runs::<W, LEN, 1>(&[values.read()], divisor, widen);
                    write_run(scales, &scale_codes, data, &codes, packed);
                },
            );
        }
        for start in (0..count).step_by(NVFP4_BATCH) {
            let (first, count) =
                (advance(first, plan.walk.inner.strides, start), NVFP4_BATCH.min(count - start));
            let mut inputs = [[W::ZERO; RUN]; NVFP4_BATCH];
            for_each_run::<W, LEN>(
                plan,
                first,
                count,
                #[inline(always)]
                |run, values, _, _| inputs[run] = values.read(),
            );
            let (scale_codes, codes) = quantizer.runs::<W, LEN, _>(&inputs, divisor, widen);
            for_each_run::<W, LEN>(
                plan,
                first,
                count,
                #[inline(always)]
                |run, _, data, scales| {
                    write_run(scales, &scale_codes[run], data, &codes[run], packed);
                },
            );
        }
    }
}

/// # Safety
///
/// Both runs must be writable.
#[inline(always)]
unsafe fn write_run(
    scales: Run,
    scale_codes: &RunScales,
    data: Run,
    codes: &[u8; RUN],
    packed: bool,
) {
    // SAFETY: as the caller promises; no run is longer than its codes.
    unsafe {
        scales.write(scale_codes);
        if packed { data.packed().write(&Quantizer::pack(codes)) } else { data.write(codes) }
    }
}

/// Calls `each(index, values, data, scales)` for `count` runs along the plan's inner axis.
#[inline(always)]
fn for_each_run<W: Word, const LEN: usize>(
    plan: &BlocksPlan,
    first: [usize; 4],
    count: usize,
    mut each: impl FnMut(usize, Run, Run, Run),
) {
    let (strides, steps, row_len, adjacent) =
        (plan.walk.inner.strides, plan.steps, plan.row_len, [W::BYTES as isize, 1, 1]);
    for index in 0..count {
        let addresses = advance(first, strides, index);
        let run = |steps: [isize; 3], array: usize, len| Run {
            address: addresses[array],
            step: steps[array],
            len,
        };
        let len = RUN.min(row_len - addresses[3]);
        // With constant steps and length, the usual run stays in SIMD registers throughout.
        if steps == adjacent && len == RUN {
            each(index, run(adjacent, 0, RUN), run(adjacent, 1, RUN), run(adjacent, 2, RUN / LEN));
        } else {
            each(index, run(steps, 0, len), run(steps, 1, len), run(steps, 2, len.div_ceil(LEN)));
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
