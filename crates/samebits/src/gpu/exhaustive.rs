//! Whole domains on a real GPU, for each PTX target: `cargo test --lib exhaustive -- --ignored`.

use samebits_core::Pick;
use samebits_core::minifloat::F8E4M3Fn;
use samebits_kernels::launch::sweep::{SWEEP, Sweep, Task};

use super::Launcher;
use crate::cuda::{Buffer, Gpu, PtxTarget, Queue, limit_ptx_target};
use crate::{DType, Device, Elementwise, Operand, Overflow};

const CHUNK: usize = 1 << 28;

struct Bench {
    gpu: Gpu,
    buffers: [Buffer<u8>; 3],
}

impl Bench {
    fn sweep(&self, task: Task, first: usize, buffer: usize, dtype: DType) {
        let differences = self.gpu.zeros::<u64>(2).unwrap();
        let addresses = [
            self.gpu.borrow(&self.buffers[buffer]).unwrap().view().address(),
            self.gpu.borrow(&differences).unwrap().view().address(),
        ];
        let sweep = Sweep {
            task,
            first: first as u64,
            len: CHUNK as u64,
            address: addresses[0] as u64,
            size: dtype.size(),
            differences: addresses[1] as u64,
        };
        // SAFETY: both buffers are large enough, and all work is on the default stream.
        unsafe { Queue::from_raw(0, std::ptr::null_mut()).unwrap().launch(&SWEEP, 4096, &sweep) }
            .unwrap();
        let found = differences.to_vec().unwrap();
        assert!(
            found[0] == 0,
            "{} results differ in {dtype}, the last for input {:#010x}",
            found[0],
            found[1]
        );
    }

    /// Applies the operation that `make` builds from buffer 1 to buffer 0, into buffer 2.
    fn apply(&mut self, input: DType, output: DType, make: impl FnOnce(Operand) -> Elementwise) {
        let [x, other, out] = &mut self.buffers;
        let (inputs, mut out) = (
            [x, other].map(|buffer| self.gpu.borrow(buffer).unwrap()),
            self.gpu.borrow_mut(out).unwrap(),
        );
        let [x, other] = inputs.each_ref().map(|bytes| {
            bytes.view().reinterpret(input).unwrap().strided(0, &[CHUNK], &[1]).unwrap().into()
        });
        let mut out =
            out.view_mut().reinterpret(output).unwrap().strided(0, &[CHUNK], &[1]).unwrap();
        self.gpu.elementwise(&make(other), &x, &mut out).unwrap();
    }

    fn check_casts(&mut self, first: usize) {
        self.sweep(Task::Fill(0), first, 0, DType::F32);
        for (dtype, format) in DType::ALL.iter().filter_map(|&dtype| Some((dtype, dtype.format()?)))
        {
            // Without saturation, FP6 and FP4 refuse the chunks that hold NaNs.
            let has_nan = (first + CHUNK).is_multiple_of(1 << 31);
            let refused = |overflow: &Overflow| {
                *overflow == Overflow::NonFinite && has_nan && format.nan().is_none()
            };
            for overflow in [Overflow::NonFinite, Overflow::Saturate]
                .into_iter()
                .filter(|overflow| !refused(overflow))
            {
                self.apply(DType::F32, dtype, |_| Elementwise::Cast(overflow));
                self.sweep(Task::CheckCast(format, overflow), first, 2, dtype);
            }
        }
    }

    fn check_picks(&mut self, first: usize) {
        self.sweep(Task::Fill(16), first, 0, DType::U16);
        self.sweep(Task::Fill(0), first, 1, DType::U16);
        for dtype in [DType::F16, DType::BF16] {
            for pick in [Pick::Minimum, Pick::Maximum, Pick::Fmin, Pick::Fmax] {
                self.apply(dtype, dtype, |other| match pick {
                    Pick::Minimum => Elementwise::Minimum(other),
                    Pick::Maximum => Elementwise::Maximum(other),
                    Pick::Fmin => Elementwise::Fmin(other),
                    _ => Elementwise::Fmax(other),
                });
                self.sweep(Task::CheckPick(dtype.format().unwrap(), pick), first, 2, dtype);
            }
        }
    }

    fn check_scalar_arithmetic(&self) {
        self.sweep(Task::Calculate, 0, 2, DType::U32);
        for (index, results) in
            self.buffers[2].to_vec().unwrap().chunks(4).take(1 << 16).enumerate()
        {
            let [a, b] = [index >> 8, index].map(|code| F8E4M3Fn::from_bits(code as u8));
            assert_eq!(results, [a + b, a - b, a * b, a / b].map(F8E4M3Fn::to_bits), "{a} and {b}");
        }
    }
}

#[test]
#[ignore = "needs a GPU"]
fn every_f32_casts_and_every_pair_of_halves_compares_as_defined() {
    let gpu = Gpu::new(0).unwrap();
    let mut bench = Bench { buffers: [4, 4, 8].map(|size| gpu.zeros(size * CHUNK).unwrap()), gpu };
    for &target in PtxTarget::ALL {
        limit_ptx_target(target);
        for first in (0..1 << 32).step_by(CHUNK) {
            bench.check_casts(first);
            bench.check_picks(first);
        }
        bench.check_scalar_arithmetic();
    }
}
