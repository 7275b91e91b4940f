//! The results of all-reduces, with threads as ranks. `SAMEBITS_TEST_CALLS` lengthens the soak.

use std::time::Duration;

use samebits::comm::{Communicator, Options};
use samebits::cuda::Gpu;
use samebits::{Accumulator, Cpu, DType, Emulator, Error, Failure, Reduction, ViewMut};
use samebits_oracle::{Kind, Random, Summary};

use crate::backend::{Backend, assert_codes, oracle, to_bytes, to_codes, vector};
use crate::layouts::{Placed, random_shape};

on_every_backend!(
    every_type_and_operation,
    calls_of_changing_size,
    any_layouts,
    the_contracts_example
);

const OPERATIONS: [Reduction; 4] =
    [Reduction::Sum, Reduction::Mean, Reduction::Min, Reduction::Max];

/// Options for ranks on the kind of `backend`.
pub fn options(backend: &Backend) -> Options {
    let options =
        Options::default().timeout(Duration::from_secs(if backend.is_slow() { 120 } else { 20 }));
    if matches!(backend, Backend::Gpu(..)) { options.gpu(0) } else { options }
}

/// Runs `work` for each rank on a thread, with a backend like `backend`.
pub fn on_ranks<R: Send>(
    backend: &Backend,
    options: &[Options],
    work: impl Fn(&mut Communicator, &Backend) -> R + Sync,
) -> Vec<R> {
    let mut ranks = Communicator::group(options).unwrap();
    let own_backend = |rank: usize| match backend {
        Backend::Cpu(cpu) => Backend::Cpu(*cpu),
        // The protocol is one, so a CPU can take part.
        Backend::Emulator(_) if rank == 2 => Backend::Cpu(Cpu::default()),
        Backend::Emulator(_) => Backend::Emulator(Emulator::new(3, 1000 * rank as u64)),
        Backend::Gpu(gpu, target) => Backend::Gpu(
            Gpu::from_stream(gpu.stream().context().new_stream().unwrap()).unwrap(),
            *target,
        ),
    };
    let backends: Vec<_> = (0..ranks.len()).map(own_backend).collect();
    std::thread::scope(|scope| {
        let work = &work;
        let threads: Vec<_> = (ranks.iter_mut().zip(backends))
            .map(|(rank, backend)| scope.spawn(move || work(rank, &backend)))
            .collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

/// Each rank's elements, and the oracle's results for each operation that the type has.
struct Table {
    dtype: DType,
    rows: Vec<Vec<u64>>,
    results: Vec<(Reduction, Vec<u64>)>,
}

impl Table {
    /// Each element's terms are of one kind. Runs of them make words that travel as escapes.
    fn new(dtype: DType, ranks: usize, len: usize, random: &mut Random) -> Self {
        let (of, all_ones) = (oracle(dtype), u64::MAX >> (64 - 8 * dtype.size()));
        let mut columns: Vec<_> =
            (0..len).map(|_| random.pick(&Kind::ALL).generate(of, ranks, random)).collect();
        for run in columns.chunks_exact_mut(24).step_by(2) {
            let (rank, low_bit) = (random.below(ranks), random.below(24));
            run.iter_mut().for_each(|column| column[rank] = all_ones);
            run[low_bit - low_bit % (8 / dtype.size())][rank] ^= 1;
        }
        let summaries: Vec<_> =
            columns.iter().map(|column| Summary::of(of, column.iter().copied())).collect();
        let operations = OPERATIONS
            .into_iter()
            .filter(|&operation| operation != Reduction::Mean || of.float.is_some());
        let results = operations.map(|operation| {
            let name = if dtype == DType::Bool && operation == Reduction::Sum {
                "max"
            } else {
                operation.name()
            };
            (operation, summaries.iter().map(|summary| summary.result(name, of).unwrap()).collect())
        });
        let rows =
            (0..ranks).map(|rank| columns.iter().map(|column| column[rank]).collect()).collect();
        Self { dtype, rows, results: results.collect() }
    }
}

fn repeated(codes: &[u64], len: usize) -> Vec<u64> {
    codes.iter().copied().cycle().take(len).collect()
}

/// The results for `codes`, in place.
pub fn reduced(
    rank: &mut Communicator,
    backend: &Backend,
    operation: Reduction,
    dtype: DType,
    codes: &[u64],
) -> samebits::Result<Vec<u64>> {
    let placed = Placed::contiguous(dtype, &[codes.len()]);
    let (mut memory, _) = placed.load(backend, codes);
    memory
        .write(|bytes| rank.all_reduce(backend.device(), operation, &mut placed.view_mut(bytes)))?;
    rank.wait().map(|()| placed.codes(&memory.to_vec()))
}

fn every_type_and_operation(backend: &Backend) {
    let sizes: &[_] = if backend.is_slow() { &[3] } else { &[1, 2, 5, 16] };
    for &size in sizes {
        let random = &mut Random(size as u64);
        let tables: Vec<_> =
            DType::ALL.iter().map(|&dtype| Table::new(dtype, size, 150, random)).collect();
        on_ranks(backend, &vec![options(backend).geometry(1, 12); size], |rank, backend| {
            for table in &tables {
                for (operation, results) in &table.results {
                    for len in [149, 2100 / table.dtype.size() + 1] {
                        let own = repeated(&table.rows[rank.rank()], len);
                        let actual = reduced(rank, backend, *operation, table.dtype, &own).unwrap();
                        assert_codes(&actual, &repeated(results, len), |index| {
                            let terms: Vec<_> =
                                table.rows.iter().map(|row| row[index % row.len()]).collect();
                            format!("{operation:?} of {} {terms:x?} on {backend:?}", table.dtype)
                        });
                    }
                }
            }
        });
    }
}

/// Makes `calls` calls on windows of up to `longest` bytes, a batch at a time without waiting.
fn soak(backend: &Backend, options: Options, size: usize, calls: usize, longest: usize) {
    const PERIOD: usize = 211;
    const BATCH: usize = 20;
    let random = &mut Random(size as u64);
    let tables: Vec<_> =
        DType::ALL.iter().map(|&dtype| Table::new(dtype, size, PERIOD, random)).collect();
    let tiled = |dtype: DType, codes: &[u64]| {
        to_bytes(dtype, codes).repeat(longest / dtype.size() / PERIOD + 2)
    };
    let expected: Vec<Vec<_>> = (tables.iter())
        .map(|table| table.results.iter().map(|(_, results)| tiled(table.dtype, results)).collect())
        .collect();
    on_ranks(backend, &vec![options; size], |rank, backend| {
        let inputs: Vec<_> = tables
            .iter()
            .map(|table| backend.load(&tiled(table.dtype, &table.rows[rank.rank()])))
            .collect();
        let (mut common, mut own) = (Random(7), Random(rank.rank() as u64));
        for _ in 0..calls.div_ceil(BATCH) {
            let mut end = 0;
            let batch = [(); BATCH].map(|()| {
                let table = common.below(tables.len());
                let (operation, bytes) =
                    (common.below(expected[table].len()), tables[table].dtype.size());
                let scale = common.below(12).max(common.below(12));
                let len = common.below((longest >> scale) / bytes + 1);
                let place = usize::next_multiple_of(end, common.pick(&[bytes, 16]));
                end = place + len * bytes;
                (table, operation, bytes * common.below(PERIOD), len, place..end)
            });
            let mut outputs = backend.zeros(end);
            for (table, operation, start, len, place) in batch.clone() {
                if own.below(50) == 0 {
                    std::thread::sleep(Duration::from_micros(own.below(300) as u64));
                }
                let (dtype, operation) = (tables[table].dtype, tables[table].results[operation].0);
                let mut call = |x: samebits::View, out: ViewMut| {
                    let mut out =
                        out.strided(place.start, &[place.len()], &[1])?.reinterpret(dtype)?;
                    rank.all_reduce_into(backend.device(), operation, &x, &mut out)
                };
                inputs[table]
                    .read(|x| outputs.write(|out| call(vector(x, dtype, start, len), out)))
                    .unwrap();
            }
            rank.wait().unwrap();
            let outputs = outputs.to_vec();
            for (table, operation, start, _, place) in batch {
                let (dtype, expected) =
                    (tables[table].dtype, &expected[table][operation][start..][..place.len()]);
                if outputs[place.clone()] != *expected {
                    assert_codes(
                        &to_codes(dtype, &outputs[place]),
                        &to_codes(dtype, expected),
                        |_| {
                            format!(
                                "operation {operation} of {dtype} over {size} ranks on {backend:?}"
                            )
                        },
                    );
                }
            }
        }
    });
}

fn calls_of_changing_size(backend: &Backend) {
    let calls = std::env::var("SAMEBITS_TEST_CALLS").map_or(200, |calls| calls.parse().unwrap());
    if backend.is_slow() {
        soak(backend, options(backend).geometry(3, 20), 2, 40, 1 << 17);
        return soak(backend, options(backend).geometry(2, 255), 9, 20, 1 << 15);
    }
    // The SIMD level has no part in the protocol.
    if matches!(backend, Backend::Cpu(cpu) if cpu.simd() != Cpu::default().simd()) {
        return;
    }
    for size in 1..=8 {
        soak(backend, options(backend).geometry(3, 20), size, calls / 2, 1 << 17);
        soak(backend, options(backend), size, calls / 2, 1 << 21);
    }
}

fn any_layouts(backend: &Backend) {
    on_ranks(backend, &[options(backend); 2], |rank, backend| {
        let (mut common, mut own) = (Random(1), Random(2 + rank.rank() as u64));
        for _ in 0..if backend.is_slow() { 15 } else { 60 } {
            let dtype = common.pick(&[DType::I8, DType::BF16, DType::F32, DType::F64]);
            let shape = random_shape(&mut common);
            let len = shape.iter().product::<usize>();
            let table = Table::new(dtype, 2, 50, &mut common);
            let [x, out] = [(); 2].map(|()| Placed::random(dtype, &shape, true, &mut own));
            let (mut memory, _) = x.load(backend, &repeated(&table.rows[rank.rank()], len));
            let (device, expected) = (backend.device(), repeated(&table.results[0].1, len));
            let apart = out.output(backend, |mut out| {
                memory.read(|bytes| {
                    rank.all_reduce_into(device, Reduction::Sum, &x.view(bytes), &mut out)
                })?;
                rank.wait()
            });
            assert_codes(&apart.unwrap(), &expected, |_| {
                format!("{x:?} to {out:?} on {backend:?}")
            });
            memory
                .write(|bytes| rank.all_reduce(device, Reduction::Sum, &mut x.view_mut(bytes)))
                .unwrap();
            rank.wait().unwrap();
            assert_codes(&x.codes(&memory.to_vec()), &expected, |_| {
                format!("{x:?} on {backend:?}")
            });
        }
    });
}

fn the_contracts_example(backend: &Backend) {
    let results = on_ranks(backend, &[options(backend); 2], |rank, backend| {
        reduced(rank, backend, Reduction::Sum, DType::BF16, &[0x8001, 0x8000]).unwrap()
    });
    assert_eq!(results, [[0x8002, 0x8000]; 2]);
}

#[test]
fn accumulators_merge_alike_for_any_number_of_ranks() {
    let backend = Backend::Cpu(Cpu::default());
    for dtype in [DType::F64, DType::F32, DType::F8E5M2, DType::I64] {
        let random = &mut Random(3);
        let columns = Kind::ALL.map(|kind| kind.generate(oracle(dtype), 12, random));
        let of_rows = |rows: std::ops::Range<usize>| {
            let codes: Vec<_> =
                columns.iter().flat_map(|column| column[rows.clone()].to_vec()).collect();
            let (bytes, mut sums) =
                (to_bytes(dtype, &codes), Accumulator::new(dtype, &[columns.len()]).unwrap());
            let x = samebits::View::from_bytes(&bytes, dtype)
                .unwrap()
                .reshape(&[columns.len(), rows.len()]);
            sums.add(&Cpu::default(), &x.unwrap(), Some(&[1])).unwrap();
            sums
        };
        for size in [1, 2, 5, 16] {
            let merged = on_ranks(&backend, &vec![options(&backend); size], |rank, _| {
                let mut sums = of_rows(12 * rank.rank() / size..12 * (rank.rank() + 1) / size);
                rank.all_reduce_accumulator(&mut sums).unwrap();
                sums.to_bytes().unwrap()
            });
            assert_eq!(
                merged,
                vec![of_rows(0..12).to_bytes().unwrap(); size],
                "{dtype} over {size} ranks"
            );
        }
    }
}

#[test]
fn accumulators_that_differ_are_refused_and_kept() {
    let backend = Backend::Cpu(Cpu::default());
    for (dtype, shape, what) in [(DType::BF16, [2, 3], "dtype"), (DType::F32, [3, 2], "shape")] {
        on_ranks(&backend, &[options(&backend); 2], |rank, _| {
            let (dtype, shape) =
                if rank.rank() == 0 { (DType::F32, [2, 3]) } else { (dtype, shape) };
            let mut sums = Accumulator::new(dtype, &shape).unwrap();
            let error = rank.all_reduce_accumulator(&mut sums).unwrap_err();
            assert!(
                matches!(error, Error::Collective(failure) if failure == Failure::Accumulators { what })
            );
            assert!(matches!(
                rank.all_reduce_accumulator(&mut sums),
                Err(Error::EarlierCollective(_))
            ));
            assert_eq!(
                sums.to_bytes().unwrap(),
                Accumulator::new(dtype, &shape).unwrap().to_bytes().unwrap()
            );
        });
    }
}
