//! Running one test on the CPU at each SIMD level, on the emulator and on each PTX target.

use std::sync::{Mutex, MutexGuard, PoisonError};

use samebits::cpu::Simd;
use samebits::cuda::{Buffer, Gpu, PtxTarget, limit_ptx_target};
use samebits::{Cpu, DType, Device, Emulator, Layout, Result, View, ViewMut};
use samebits_oracle::Type;

use crate::layouts::Placed;

/// Declares a module of three tests for each function that takes a [`Backend`].
macro_rules! on_every_backend {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            #[test]
            fn cpu() {
                crate::backend::on_cpu(super::$test);
            }

            #[test]
            fn emulator() {
                crate::backend::on_emulator(super::$test);
            }

            #[test]
            #[ignore = "needs a GPU"]
            fn gpu() {
                crate::backend::on_gpu(super::$test);
            }
        }
    )*};
}

pub fn on_cpu(test: impl Fn(&Backend)) {
    // A CPU with one level runs it twice, so that threads are tested too.
    let again = (Simd::available().count() == 1).then_some(Simd::Baseline);
    for (simd, threads) in Simd::available().chain(again).zip([1, 2, 7, 3]) {
        test(&Backend::Cpu(Cpu::default().with_simd(simd).unwrap().with_threads(threads).unwrap()));
    }
}

pub fn on_emulator(test: impl Fn(&Backend)) {
    test(&Backend::Emulator(Emulator::new(3, 1)));
}

/// Held by each GPU test, since the PTX limit and graph capture concern the whole process.
pub fn gpu_turn() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn on_gpu(test: impl Fn(&Backend)) {
    let _turn = gpu_turn();
    for &target in PtxTarget::ALL {
        limit_ptx_target(target);
        test(&Backend::Gpu(Gpu::new(0).unwrap(), target));
    }
}

pub fn oracle(dtype: DType) -> Type {
    Type::named(dtype.name())
}

pub fn floats() -> impl Iterator<Item = DType> + Clone {
    DType::ALL.iter().copied().filter(|dtype| dtype.format().is_some())
}

/// Compares codes, and shows the first difference with what `describe` says of its index.
#[track_caller]
pub fn assert_codes(actual: &[u64], expected: &[u64], describe: impl Fn(usize) -> String) {
    assert_eq!(actual.len(), expected.len());
    if let Some(index) = (0..actual.len()).find(|&index| actual[index] != expected[index]) {
        panic!(
            "element {index} is {:#x}, not {:#x}: {}",
            actual[index],
            expected[index],
            describe(index)
        );
    }
}

pub fn to_bytes(dtype: DType, codes: &[u64]) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(codes.len() * dtype.size());
    codes.iter().for_each(|code| bytes.extend_from_slice(&code.to_le_bytes()[..dtype.size()]));
    bytes
}

pub fn to_codes(dtype: DType, bytes: &[u8]) -> Vec<u64> {
    bytes
        .chunks(dtype.size())
        .map(|code| code.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte)))
        .collect()
}

#[derive(Debug)]
pub enum Backend {
    Cpu(Cpu),
    Emulator(Emulator),
    Gpu(Gpu, PtxTarget),
}

/// Bytes in a backend's memory, starting at a multiple of 64.
pub enum Memory {
    Host(Vec<u8>, std::ops::Range<usize>),
    Gpu(Gpu, Buffer<u8>),
}

/// What an output holds before a call, and around it afterwards.
pub const UNWRITTEN: u8 = 0xA5;

impl Backend {
    pub fn device(&self) -> &dyn Device {
        match self {
            Self::Cpu(cpu) => cpu,
            Self::Emulator(emulator) => emulator,
            Self::Gpu(gpu, _) => gpu,
        }
    }

    /// Whether the backend is too slow for large sweeps.
    pub fn is_slow(&self) -> bool {
        matches!(self, Self::Emulator(_))
    }

    pub fn load(&self, bytes: &[u8]) -> Memory {
        if let Self::Gpu(gpu, _) = self {
            return Memory::Gpu(gpu.clone(), gpu.upload(bytes).unwrap());
        }
        let mut memory = self.zeros(bytes.len());
        if let Memory::Host(storage, used) = &mut memory {
            storage[used.clone()].copy_from_slice(bytes);
        }
        memory
    }

    pub fn zeros(&self, len: usize) -> Memory {
        if let Self::Gpu(gpu, _) = self {
            return Memory::Gpu(gpu.clone(), gpu.zeros(len).unwrap());
        }
        let storage = vec![0_u8; len + 64];
        let start = storage.as_ptr().align_offset(64);
        Memory::Host(storage, start..start + len)
    }

    /// The codes that `call` writes to a vector of `len` elements that starts `offset` bytes past an
    /// aligned address. Checks that it writes nothing around it, and nothing at all if it fails.
    pub fn output(
        &self,
        dtype: DType,
        len: usize,
        offset: usize,
        call: impl FnOnce(ViewMut) -> Result<()>,
    ) -> Result<Vec<u64>> {
        Placed::new(dtype, Layout::contiguous(&[len], dtype.size())?, 64 + offset)
            .output(self, call)
    }
}

impl Memory {
    pub fn read<R>(&self, work: impl FnOnce(View) -> R) -> R {
        match self {
            Self::Host(storage, used) => work(storage[used.clone()].into()),
            Self::Gpu(gpu, buffer) => work(gpu.borrow(buffer).unwrap().view()),
        }
    }

    pub fn write<R>(&mut self, work: impl FnOnce(ViewMut) -> R) -> R {
        match self {
            Self::Host(storage, used) => work((&mut storage[used.clone()]).into()),
            Self::Gpu(gpu, buffer) => work(gpu.borrow_mut(buffer).unwrap().view_mut()),
        }
    }

    pub fn to_vec(&self) -> Vec<u8> {
        match self {
            Self::Host(storage, used) => storage[used.clone()].to_vec(),
            Self::Gpu(_, buffer) => buffer.to_vec().unwrap(),
        }
    }
}

/// The `len` elements of `dtype` that start `offset` bytes into `bytes`.
pub fn vector(bytes: View, dtype: DType, offset: usize, len: usize) -> View {
    bytes.strided(offset, &[len * dtype.size()], &[1]).unwrap().reinterpret(dtype).unwrap()
}
