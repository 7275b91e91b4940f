//! Whole-array reductions.

use samebits::Reduction::{self, Max, Mean, Min, Sum};
use samebits::{DType, Error, Layout, Result, View};
use samebits_oracle::{Kind, Random, Summary};

use crate::backend::{Backend, on_cpu, on_gpu, oracle, to_bytes, vector};
use crate::layouts::{Placed, random_shape};

on_every_backend!(
    the_contracts_examples,
    every_kind_of_data,
    every_output_type,
    every_code_of_the_small_types,
    every_length,
    every_misalignment,
    any_strides,
    huge_broadcasts,
    equal_values_beyond_any_headroom,
    bad_requests_write_nothing,
);

pub const ALL: [Reduction; 4] = [Sum, Mean, Min, Max];

/// One type for each kernel and SIMD loop.
const DISTINCT: [DType; 10] = {
    use DType::*;
    [F64, F32, F16, BF16, F8E4M3Fn, Bool, I8, U16, I32, U64]
};

pub fn reduce(backend: &Backend, reduction: Reduction, x: &View, output: DType) -> Result<u64> {
    // The output's alignment varies with the input's length.
    let codes = backend.output(output, 1, x.layout().len() % 8, |mut out| {
        backend.device().reduce(reduction, x, &mut out)
    })?;
    Ok(codes[0])
}

#[track_caller]
fn check(
    backend: &Backend,
    reduction: Reduction,
    x: &View,
    output: DType,
    summary: &Summary,
    what: impl std::fmt::Debug,
) {
    let actual = match reduce(backend, reduction, x, output) {
        Err(Error::Empty { .. } | Error::NanNotRepresentable { .. }) => None,
        other => Some(other.unwrap()),
    };
    let expected = summary.result(reduction.name(), oracle(output));
    assert!(
        actual == expected,
        "{reduction:?} to {output} on {backend:?}: {actual:x?}, not {expected:x?}, for {what:?} in {x:?}"
    );
}

#[track_caller]
fn check_all(backend: &Backend, x: &View, summary: &Summary, what: impl std::fmt::Debug) {
    for reduction in ALL {
        check(backend, reduction, x, reduction.default_output(x.dtype()), summary, &what);
    }
    // A wider result shows errors that the default would round away.
    check(backend, Sum, x, DType::F64, summary, &what);
}

fn with_codes(backend: &Backend, dtype: DType, codes: &[u64], work: impl FnOnce(&View, &Summary)) {
    let summary = Summary::of(oracle(dtype), codes.iter().copied());
    backend
        .load(&to_bytes(dtype, codes))
        .read(|bytes| work(&bytes.reinterpret(dtype).unwrap(), &summary));
}

fn the_contracts_examples(backend: &Backend) {
    let single = |values: &[f32]| {
        (DType::F32, values.iter().map(|value| value.to_bits().into()).collect::<Vec<u64>>())
    };
    let power = |exponent| 2f32.powi(exponent);
    let examples = [
        (Sum, single(&[power(60), 1.0, -power(60)]), 0x3F80_0000),
        (Sum, single(&[1.0, power(-24), power(-80)]), 0x3F80_0001),
        (Sum, single(&[f32::INFINITY, 1.0]), 0x7F80_0000),
        (Sum, single(&[f32::INFINITY, f32::NEG_INFINITY]), 0x7FFF_FFFF),
        (Sum, single(&[-0.0, -0.0]), 0x8000_0000),
        (Sum, single(&[-1.0, 1.0, -0.0]), 0),
        (Sum, single(&[]), 0),
        (Sum, (DType::F64, [1e308, 1e308, -1e308].map(f64::to_bits).into()), 1e308_f64.to_bits()),
        (Sum, (DType::BF16, vec![0x3F80; 1000]), 0x447A),
        (Mean, single(&[power(24), 2.0, 3.0]), 5_592_407_f32.to_bits().into()),
        (Mean, (DType::F32, vec![0x8000_0001, 0, 0]), 0x8000_0000),
        (Mean, single(&[]), 0x7FFF_FFFF),
        (Max, single(&[-0.0, 0.0, -0.0]), 0),
        (Min, single(&[0.0, -0.0, 0.0]), 0x8000_0000),
        (Min, (DType::F32, vec![0, 0x7F80_0001]), 0x7FFF_FFFF),
    ];
    for (reduction, (dtype, codes), expected) in examples {
        with_codes(backend, dtype, &codes, |x, summary| {
            assert_eq!(
                summary.result(reduction.name(), oracle(dtype)),
                Some(expected),
                "the oracle, on {codes:x?}"
            );
            check(backend, reduction, x, dtype, summary, &codes);
        });
    }
}

fn every_kind_of_data(backend: &Backend) {
    let random = &mut Random(1);
    let limits: &[usize] =
        if backend.is_slow() { &[5, 20_000] } else { &[3, 3, 8, 8, 100, 5000, 50_000] };
    for (&dtype, kind) in DType::ALL.iter().flat_map(|dtype| Kind::ALL.map(|kind| (dtype, kind))) {
        for &limit in limits {
            let codes = kind.generate(oracle(dtype), 1 + random.below(limit), random);
            with_codes(backend, dtype, &codes, |x, summary| check_all(backend, x, summary, kind));
        }
    }
}

fn every_output_type(backend: &Backend) {
    let random = &mut Random(2);
    for (&input, &output) in
        DType::ALL.iter().flat_map(|input| DType::ALL.iter().map(move |output| (input, output)))
    {
        for _ in 0..if backend.is_slow() { 1 } else { 8 } {
            let kind = random.pick(&Kind::ALL);
            with_codes(
                backend,
                input,
                &kind.generate(oracle(input), random.below(6), random),
                |x, summary| {
                    for reduction in [Sum, Mean]
                        .into_iter()
                        .filter(|reduction| reduction.check_output(input, output).is_ok())
                    {
                        check(backend, reduction, x, output, summary, kind);
                    }
                },
            );
        }
    }
}

/// Covers the shortcuts that widen codes: each run of codes is short enough to sum exactly in `f64`.
fn every_code_of_the_small_types(backend: &Backend) {
    for &dtype in DType::ALL.iter().filter(|dtype| dtype.size() <= 2) {
        let codes: Vec<u64> = (0..1 << (8 * dtype.size())).collect();
        let run = if dtype.size() == 1 { 1 } else { 64 };
        for codes in codes.chunks(run).step_by(if backend.is_slow() { 5 } else { 1 }) {
            with_codes(backend, dtype, &codes.repeat(16 / run.min(16)), |x, summary| {
                check(backend, Sum, x, DType::F64, summary, codes);
                check(backend, Max, x, dtype, summary, codes);
            });
        }
    }
}

/// The elements after each prefix would change its result if they were read.
fn every_length(backend: &Backend) {
    const GPU_TILE_BYTES: usize = 16 << 10;
    let random = &mut Random(3);
    for dtype in DISTINCT {
        let tile = GPU_TILE_BYTES / dtype.size();
        let codes = Kind::Typical.generate(oracle(dtype), (3 * tile).min(17_000) + 40, random);
        let mut summary = Summary::of(oracle(dtype), []);
        backend.load(&to_bytes(dtype, &codes)).read(|bytes| {
            for (len, &next) in codes.iter().enumerate() {
                if !backend.is_slow() || (len + 18) % (tile / 2) < 36 || len % 509 == 0 {
                    let x = vector(bytes.clone(), dtype, 0, len);
                    check(
                        backend,
                        Sum,
                        &x,
                        if dtype.format().is_some() { DType::F64 } else { DType::I64 },
                        &summary,
                        len,
                    );
                }
                summary.add(next, 1);
            }
        });

        // In rising data the first element is the minimum and the last the maximum.
        let rising: Vec<u64> = (0..oracle(dtype).largest.min(600)).collect();
        backend.load(&to_bytes(dtype, &rising)).read(|bytes| {
            for len in (1..rising.len()).step_by(if backend.is_slow() { 7 } else { 1 }) {
                let x = vector(bytes.clone(), dtype, dtype.size(), len);
                assert_eq!(
                    [Min, Max].map(|reduction| reduce(backend, reduction, &x, dtype).unwrap()),
                    [1, len as u64],
                    "{x:?}"
                );
            }
        });
    }
}

fn every_misalignment(backend: &Backend) {
    let random = &mut Random(4);
    for dtype in DISTINCT {
        for offset in 0..if backend.is_slow() { 17 } else { 64 } {
            let len = random.pick(&[1, 2, 30, 20_000 / dtype.size()]) + random.below(16);
            let codes = Kind::Typical.generate(oracle(dtype), len, random);
            // The guard bytes are NaN as floats, and large as unsigned integers.
            let guarded =
                [vec![0xFF; 64 + offset], to_bytes(dtype, &codes), vec![0xFF; 64]].concat();
            let summary = Summary::of(oracle(dtype), codes);
            backend.load(&guarded).read(|bytes| {
                check_all(backend, &vector(bytes, dtype, 64 + offset, len), &summary, offset)
            });
        }
    }
}

fn any_strides(backend: &Backend) {
    let random = &mut Random(5);
    for round in 0..if backend.is_slow() { 250 } else { 1000 } {
        let (dtype, kind) = (random.pick(&DISTINCT), random.pick(&Kind::ALL));
        let placed = if round == 0 {
            // These overlap, and no two merge.
            let strides: Vec<_> =
                (0..14).map(|axis| (3 + 2 * axis) * dtype.size() as isize).collect();
            Placed::new(dtype, Layout::new(&[2; 14], &strides).unwrap(), 0)
        } else {
            Placed::random(dtype, &random_shape(random), false, random)
        };
        let (memory, codes) =
            placed.load(backend, &kind.generate(oracle(dtype), placed.layout.len(), random));
        memory.read(|bytes| {
            check_all(backend, &placed.view(bytes), &Summary::of(oracle(dtype), codes), kind)
        });
    }
}

fn huge_broadcasts(backend: &Backend) {
    let random = &mut Random(6);
    for (dtype, kind) in DISTINCT
        .into_iter()
        .flat_map(|dtype| [Kind::Typical, Kind::Huge, Kind::Zeros].map(|kind| (dtype, kind)))
    {
        let (codes, repeats) =
            (kind.generate(oracle(dtype), 5, random), [(1 << 30) + 7, (1 << 30) - 35]);
        let mut summary = Summary::of(oracle(dtype), []);
        codes.iter().for_each(|&code| summary.add(code, (repeats[0] * repeats[1]) as u64));
        with_codes(backend, dtype, &codes, |x, _| {
            check_all(
                backend,
                &x.clone().strided(0, &[repeats[0], 5, repeats[1]], &[0, 1, 0]).unwrap(),
                &summary,
                kind,
            );
        });
    }
}

/// Values with every significand bit set, at the exponents that fill a limb or a rung the most.
fn fullest_values(dtype: DType) -> Vec<u64> {
    let of = oracle(dtype);
    let Some((mantissa, _)) = of.float else { return vec![of.largest, of.sign.max(1)] };
    let full = |field: u64| ((field + 1) << mantissa) - 1;
    vec![of.largest, full(31.min(of.largest >> mantissa)).min(of.largest) | of.sign]
}

fn equal_values_beyond_any_headroom(backend: &Backend) {
    let len = if backend.is_slow() { 1 << 20 } else { 1 << 22 };
    for dtype in DISTINCT {
        for code in fullest_values(dtype) {
            let mut summary = Summary::of(oracle(dtype), []);
            summary.add(code, len as u64);
            backend.load(&to_bytes(dtype, &[code]).repeat(len)).read(|bytes| {
                check(
                    backend,
                    Mean,
                    &bytes.reinterpret(dtype).unwrap(),
                    DType::F64,
                    &summary,
                    code,
                );
            });
        }
    }
}

/// Below 128, the CPU sums `f16` modulo 256 and roughly. From a larger one on, it adds as usual.
#[test]
fn f16_on_both_sides_of_128() {
    on_cpu(|backend| {
        let (random, len) = (&mut Random(7), 3 * 8192 + 77);
        let fillings: [&[u64]; 5] =
            [&[0x57FF], &[0x57FF, 0x1FFF, 1], &[0xD7FF, 0x57FF], &[0x8000], &[0x8000, 0]];
        for filling in fillings {
            for odd_one in [filling[0], 0x5800, 0xD800, 0x7BFF, 0xFC00, 0x7E00] {
                let mut codes: Vec<u64> = (0..len).map(|_| random.pick(filling)).collect();
                codes[random.below(len)] = odd_one;
                with_codes(backend, DType::F16, &codes, |x, summary| {
                    check(backend, Sum, x, DType::F64, summary, (filling, odd_one));
                });
            }
        }
    });
}

/// Overlapping rows make this many elements without the memory, and give each of a real GPU's
/// threads more equal values than its limbs hold without carrying.
fn more_than_2_to_the_32_strided_elements(backend: &Backend) {
    let (rows, row) = ((1 << 16) + 3, 1 << 16);
    for dtype in [DType::F64, DType::F32, DType::BF16, DType::U8] {
        let (code, step) = (fullest_values(dtype)[1], 16 / dtype.size());
        let mut codes = vec![code; (rows - 1) * step + row];
        *codes.last_mut().unwrap() = 2;
        let mut summary = Summary::of(oracle(dtype), [2]);
        summary.add(code, (rows * row - 1) as u64);
        with_codes(backend, dtype, &codes, |x, _| {
            let x = x.clone().strided(0, &[rows, row], &[step as isize, 1]).unwrap();
            check(backend, Sum, &x, DType::F64, &summary, code);
            check(backend, Max, &x, dtype, &summary, code);
        });
    }
}

fn more_than_2_to_the_32_adjacent_elements(backend: &Backend) {
    let (len, marks) = (
        (1 << 32) + 4099,
        [(5, 3), ((1 << 31) + 1, 4), ((1 << 32) + 2, 5), ((1 << 32) + 4098, 0x48)],
    );
    let mut memory = backend.zeros(len);
    for (index, code) in marks {
        backend.load(&[code]).read(|mark| {
            memory.write(|bytes| {
                backend
                    .device()
                    .reduce(Max, &mark, &mut bytes.strided(index, &[], &[]).unwrap())
                    .unwrap()
            });
        });
    }
    for dtype in [DType::U8, DType::F8E4M3Fn] {
        let mut summary = Summary::of(oracle(dtype), marks.map(|(_, code)| code.into()));
        summary.add(0, (len - marks.len()) as u64);
        memory.read(|bytes| {
            let x = bytes.reinterpret(dtype).unwrap();
            check(backend, Mean, &x, DType::F64, &summary, marks);
            check(backend, Max, &x, dtype, &summary, marks);
        });
    }
}

#[test]
fn more_than_2_to_the_32_elements_on_the_cpu() {
    let backend = &Backend::Cpu(samebits::Cpu::default());
    more_than_2_to_the_32_strided_elements(backend);
    more_than_2_to_the_32_adjacent_elements(backend);
}

#[test]
#[ignore = "needs a GPU"]
fn more_than_2_to_the_32_elements_on_the_gpu() {
    on_gpu(more_than_2_to_the_32_strided_elements);
    on_gpu(more_than_2_to_the_32_adjacent_elements);
}

#[test]
fn every_thread_count() {
    let random = &mut Random(7);
    for (dtype, kind) in [
        (DType::F64, Kind::Cancelling),
        (DType::F32, Kind::Tied),
        (DType::BF16, Kind::NonFinite),
        (DType::I32, Kind::Bits),
    ] {
        let codes = kind.generate(oracle(dtype), (18 << 20) / dtype.size() + 3, random);
        let (bytes, summary) =
            (to_bytes(dtype, &codes), Summary::of(oracle(dtype), codes.iter().copied()));
        let every_third = Summary::of(oracle(dtype), codes.iter().copied().step_by(3));
        for threads in 1..=17 {
            let backend = &Backend::Cpu(samebits::Cpu::default().with_threads(threads).unwrap());
            let x = View::from_bytes(&bytes, dtype).unwrap();
            check_all(backend, &x, &summary, kind);
            check_all(
                backend,
                &x.strided(0, &[codes.len().div_ceil(3)], &[3]).unwrap(),
                &every_third,
                kind,
            );
        }
    }
}

fn bad_requests_write_nothing(backend: &Backend) {
    let message = |result: Result<u64>| result.unwrap_err().to_string();
    with_codes(backend, DType::F32, &[0x7FC0_0000], |x, _| {
        assert_eq!(
            message(reduce(backend, Sum, x, DType::I64)),
            "the sum of float32 cannot have dtype int64"
        );
        assert_eq!(
            message(reduce(backend, Max, x, DType::F64)),
            "the max of float32 cannot have dtype float64"
        );
        assert_eq!(
            message(reduce(backend, Sum, x, DType::F4E2M1Fn)),
            "the result is NaN, which float4_e2m1fn cannot hold"
        );
        let two =
            backend.output(DType::F32, 2, 0, |mut out| backend.device().reduce(Sum, x, &mut out));
        assert_eq!(two.unwrap_err().to_string(), "out has shape (2,), but the result has shape ()");
    });
    with_codes(backend, DType::I8, &[], |x, _| {
        assert_eq!(
            message(reduce(backend, Mean, x, DType::I64)),
            "the mean of int8 cannot have dtype int64"
        );
        assert_eq!(
            message(reduce(backend, Sum, x, DType::Bool)),
            "the sum of int8 cannot have dtype bool"
        );
        assert_eq!(
            message(reduce(backend, Min, x, DType::I8)),
            "x has no elements, so it has no min"
        );
    });
}
