//! Launches the kernels on the emulator and on a GPU, and compares them with the CPU.

use gpu_transform::{COUNT_ABOVE, Distance, TOTAL_DISTANCE};
use samebits::cuda::Gpu;
use samebits::cuda::cudarc::driver::{DevicePtr, DevicePtrMut, result};
use samebits::{Cpu, DType};
use samebits_kernels::emulator::{self, Memory};
use samebits_kernels::launch::Kernel;
use samebits_kernels::launch::reduce::{Dense, Output, Reduce, Then};
use samebits_kernels::launch::workspace::WORKSPACE_BYTES;
use samebits_kernels::samebits_core::Finish;

/// The zeroed words of a workspace, and one more for the result.
const WORDS: usize = WORKSPACE_BYTES / 8 + 1;

fn parameter<O>(operation: O, values: u64, len: usize, words: u64) -> Reduce<Dense, O> {
    let output =
        Output { address: words + WORKSPACE_BYTES as u64, workspace: words, nan_report: 0 };
    Reduce { output, operation, source: Dense::new(values, len as u64, 4) }
}

trait Launch {
    /// The result's bits. Any number of blocks gives the same.
    fn run<O: Copy + 'static>(
        &self,
        kernel: &Kernel<Reduce<Dense, O>>,
        operation: O,
        values: &[f32],
        blocks: u32,
    ) -> u64;
}

struct Emulator;

impl Launch for Emulator {
    fn run<O: Copy + 'static>(
        &self,
        kernel: &Kernel<Reduce<Dense, O>>,
        operation: O,
        values: &[f32],
        blocks: u32,
    ) -> u64 {
        let (mut words, mut memory) = (vec![0_u64; WORDS], Memory::default());
        let [input, output] =
            [values.as_ptr().expose_provenance(), words.as_mut_ptr().expose_provenance()]
                .map(|address| address as u64);
        // SAFETY: both ranges are alive, and otherwise unused, during the launch.
        unsafe {
            memory.allow(input..input + size_of_val(values) as u64, false);
            memory.allow(output..output + 8 * WORDS as u64, true);
        }
        emulator::launch(
            kernel,
            blocks,
            &parameter(operation, input, values.len(), output),
            &memory,
            blocks.into(),
        );
        words[WORDS - 1]
    }
}

impl Launch for Gpu {
    fn run<O: Copy + 'static>(
        &self,
        kernel: &Kernel<Reduce<Dense, O>>,
        operation: O,
        values: &[f32],
        blocks: u32,
    ) -> u64 {
        let (input, mut words) = (self.upload(values).unwrap(), self.zeros::<u64>(WORDS).unwrap());
        let (stream, block) = (self.stream(), kernel.block);
        let mut parameter = parameter(
            operation,
            input.device_ptr(stream).0,
            values.len(),
            words.device_ptr_mut(stream).0,
        );
        // SAFETY: the text ends in NUL, the kernel takes that parameter, and the buffers outlive it.
        unsafe {
            let module = result::module::load_data(
                concat!(include_str!("../kernels.ptx"), "\0").as_ptr().cast(),
            )
            .unwrap();
            let function =
                result::module::get_function(module, std::ffi::CString::new(kernel.name).unwrap())
                    .unwrap();
            let parameters = &mut [(&raw mut parameter).cast()];
            result::launch_kernel(
                function,
                (blocks, 1, 1),
                (block.threads, 1, 1),
                block.shared_bytes,
                stream.cu_stream(),
                parameters,
            )
            .unwrap();
        }
        words.to_vec().unwrap()[WORDS - 1]
    }
}

fn agrees_with_the_cpu(device: &impl Launch) {
    let values: Vec<f32> =
        (0..50_003).map(|index| (index as f32).sin() * 2f32.powi(index % 61 - 30)).collect();
    let total: f64 = Cpu::current().transform_sum(&values, |value| (value - 0.1).abs()).unwrap();
    let above = values.iter().filter(|&&value| value > 0.5).count();

    let finish = Finish { output: DType::F64.encoding(), multiplier: 1, divisor: 1 };
    let distances = Then { transform: Distance { from: 0.1 }, operation: finish };
    for blocks in [1, 2, 7] {
        assert_eq!(device.run(&TOTAL_DISTANCE, distances, &values, blocks), total.to_bits());
        assert_eq!(device.run(&COUNT_ABOVE, 0.5, &values, blocks), above as u64);
    }
}

#[test]
fn on_the_emulator() {
    agrees_with_the_cpu(&Emulator);
}

#[test]
#[ignore = "needs a GPU"]
fn on_a_gpu() {
    agrees_with_the_cpu(&Gpu::new(0).unwrap());
}
