//! Every reduction, over any axes.

use samebits::{DType, Determinism, Layout, Reduction};
use samebits_oracle::{Kind, Random};

use crate::backend::{Backend, on_cpu, on_gpu, oracle, to_bytes};
use crate::layouts::{Placed, random_shape};
use crate::statistic::{Case, OPERATIONS, to_codes};

on_every_backend!(
    any_shape_axes_and_strides,
    every_kind_of_data_in_rows_and_columns,
    lengths_around_each_switch,
    long_slices_among_few,
    doubts_among_many_results,
    every_pair_of_small_codes,
    the_lowest_index_wins,
    huge_means_and_extreme_norms,
    huge_broadcasts,
    a_row_is_the_same_in_any_batch,
    every_level_serves_every_type,
    an_output_may_overlap_the_input,
    bad_requests_write_nothing,
);

/// One type for each kernel and SIMD loop.
pub const DISTINCT: [DType; 11] = {
    use DType::*;
    [F64, F32, F16, BF16, F8E4M3Fn, F8E5M2Fnuz, Bool, I8, U16, I32, I64]
};

/// A matrix of `rows` slices of `len` elements each, which lie in memory as rows or as columns.
fn matrix(dtype: DType, [rows, len]: [usize; 2], as_columns: bool) -> Placed {
    let strides = if as_columns { [1, rows] } else { [len, 1] };
    Placed::new(
        dtype,
        Layout::new(&[rows, len], &strides.map(|stride| (stride * dtype.size()) as isize)).unwrap(),
        0,
    )
}

/// Rows that are each of one kind, so that each cancels or ties on its own.
fn rows_of(kind: Kind, dtype: DType, [rows, len]: [usize; 2], random: &mut Random) -> Vec<u64> {
    (0..rows).flat_map(|_| kind.generate(oracle(dtype), len, random)).collect()
}

/// Checks `case` on `codes`. A dot product's other factors are ones or like the first.
fn check_rows(backend: &Backend, case: &Case, x: &Placed, codes: &[u64], random: &mut Random) {
    let mut factors = codes.to_vec();
    match random.below(2) {
        0 => random.shuffle(&mut factors),
        _ => factors.fill(samebits::Scalar::from(1).code(x.dtype).unwrap()),
    }
    Case { axes: Some(vec![-1]), ..case.clone() }.check(
        backend,
        [(x, codes), (x, &factors)],
        random,
    );
}

fn any_shape_axes_and_strides(backend: &Backend) {
    let random = &mut Random(11);
    for _ in 0..if backend.is_slow() { 1200 } else { 2500 } {
        let (dtype, shape) = (random.pick(DType::ALL), random_shape(random));
        if backend.is_slow() && shape.iter().product::<usize>() > 5000 {
            continue;
        }
        let mut case = Case::random(dtype, random);
        if random.below(5) != 0 {
            let axes = (0..shape.len() as isize).filter_map(|axis| {
                random.pick(&[None, None, Some(axis), Some(axis - shape.len() as isize)])
            });
            let mut axes = Vec::from_iter(axes);
            random.shuffle(&mut axes);
            case.axes = Some(axes);
        }
        let [x, y] = [(); 2].map(|()| Placed::random(dtype, &shape, false, random));
        let kind = random.pick(&Kind::ALL);
        let [xs, ys] = [(); 2].map(|()| kind.generate(oracle(dtype), x.layout.len(), random));
        case.check(backend, [(&x, &xs), (&y, &ys)], random);
    }
}

fn every_kind_of_data_in_rows_and_columns(backend: &Backend) {
    let random = &mut Random(12);
    for (dtype, operation) in
        DISTINCT.into_iter().flat_map(|dtype| OPERATIONS.map(|operation| (dtype, operation)))
    {
        for kind in Kind::ALL {
            if random.below(if backend.is_slow() {
                5
            } else if dtype.format().is_some() {
                1
            } else {
                4
            }) != 0
            {
                continue;
            }
            let shape = [random.pick(&[8, 12, 19]), random.pick(&[1, 2, 3, 4, 8, 16, 40, 70, 130])];
            let output = random.pick(&[None, None, Some(DType::F64), Some(DType::F32)]);
            let (case, codes) = (
                Case::new(operation, dtype).rounding_to(output),
                rows_of(kind, dtype, shape, random),
            );
            check_rows(backend, &case, &matrix(dtype, shape, random.below(2) == 0), &codes, random);
        }
    }
}

fn lengths_around_each_switch(backend: &Backend) {
    let random = &mut Random(13);
    let lengths = (0..=15)
        .flat_map(|power| [(1 << power) - 1, 1 << power, (1 << power) + 1, 3 << power >> 1]);
    for (len, _) in lengths
        .flat_map(|len| (0..if backend.is_slow() { 2 } else { 5 }).map(move |round| (len, round)))
    {
        let (dtype, few) =
            (random.pick(&DISTINCT), random.pick(&[2, 3, 8, 12]).min(2 + 40_000 / (len + 1)));
        // The length is that of the slices, and then their number.
        for shape in [[few, len], [len.min(1100), few]] {
            let codes = rows_of(
                random.pick(&[Kind::Typical, Kind::Tied, Kind::NonFinite]),
                dtype,
                shape,
                random,
            );
            let case = Case::new(random.pick(&OPERATIONS), dtype);
            check_rows(backend, &case, &matrix(dtype, shape, random.below(2) == 0), &codes, random);
        }
    }
}

/// Threads and blocks share each slice, in the estimate and in integers.
fn long_slices_among_few(backend: &Backend) {
    let random = &mut Random(14);
    for (round, operation) in OPERATIONS.into_iter().cycle().take(30).enumerate() {
        let dtype = [DType::F32, DType::F64, DType::BF16, DType::I64][round % 4];
        let (rows, bytes) =
            (random.pick(&[1, 1, 2, 4]), if backend.is_slow() { 1 << 19 } else { 2 << 20 });
        let shape = [rows, (bytes / dtype.size() / rows).max(66_000) + random.below(5)];
        let codes = rows_of(
            random.pick(&[Kind::Cancelling, Kind::Tied, Kind::Typical]),
            dtype,
            shape,
            random,
        );
        check_rows(
            backend,
            &Case::new(operation, dtype),
            &matrix(dtype, shape, round % 3 == 0),
            &codes,
            random,
        );
    }
}

/// Most results are sure at once. Which are not must not matter, nor must a sure one that has all
/// bits set, as -57344 has in the narrow output.
fn doubts_among_many_results(backend: &Backend) {
    let random = &mut Random(15);
    let rows = if backend.is_slow() { 9000 } else { 300_000 };
    let [sure, doubtful, all_ones] =
        [[1.0, 2.0, 3.0], [1e30, 1.0, -1e30], [-57344.0, 0.0, 0.0_f32]];
    for (output, results) in [
        (DType::F32, [0x40C0_0000, 0x3F80_0000, 0xC760_0000]),
        (DType::F8E5M2Fnuz, [0x4A, 0x40, 0xFF]),
    ] {
        for rarity in [1, 3, 700] {
            let kinds: Vec<_> = (0..rows)
                .map(|_| if random.below(rarity) == 0 { 1 } else { 2 * random.below(2) })
                .collect();
            let values: Vec<_> =
                kinds.iter().flat_map(|&kind| [sure, doubtful, all_ones][kind]).collect();
            let case = Case {
                axes: Some(vec![1]),
                ..Case::new("sum", DType::F32).rounding_to(Some(output))
            };
            let actual = case.of_contiguous(backend, &[rows, 3], &to_codes(&values)).unwrap();
            assert!(
                actual.into_iter().eq(kinds.iter().map(|&kind| results[kind])),
                "{output} on {backend:?}"
            );
        }
    }
}

/// A tile with many doubts is summed again in bins, unless its rows are long. The sure slices
/// among them must keep their results.
#[test]
fn tiles_with_few_and_many_doubts_on_the_cpu() {
    on_cpu(|backend| {
        let random = &mut Random(22);
        let shapes = [[1030, 5], [70, 8], [40, 9], [17, 191], [17, 192], [3, 1500], [2, 40]];
        for (shape, rarity) in
            shapes.into_iter().flat_map(|shape| [1, 2, 30].map(|rarity| (shape, rarity)))
        {
            for dtype in [DType::F64, DType::F32, DType::BF16, DType::I64] {
                let mut codes = Vec::new();
                for _ in 0..shape[0] {
                    let [doubtful, any] = [&[Kind::Cancelling, Kind::Tied][..], &Kind::ALL]
                        .map(|kinds| random.pick(kinds));
                    let kind = if random.below(rarity) == 0 {
                        doubtful
                    } else if rarity == 2 {
                        any
                    } else {
                        Kind::Typical
                    };
                    codes.extend(kind.generate(oracle(dtype), shape[1], random));
                }
                let output = random.pick(&[None, None, Some(DType::F64), Some(DType::F16)]);
                let mut case = Case::new(random.pick(&["sum", "mean", "nansum", "nanmean"]), dtype)
                    .rounding_to(output);
                if case.operation == "sum" && case.output.format().is_some() && random.below(3) == 0
                {
                    case.initial = Some((DType::I64, 3));
                }
                check_rows(
                    backend,
                    &case,
                    &matrix(dtype, shape, random.below(2) == 0),
                    &codes,
                    random,
                );
            }
        }
    });
}

/// Every term fills its bin to the top and has the same sign, until the second half takes them off.
/// The longest columns are shared among threads.
#[test]
fn bins_of_every_magnitude_on_the_cpu() {
    on_cpu(|backend| {
        let fields = |step| (1..2040_u64).step_by(step).map(|field| ((field + 1) << 52) - 1);
        let tiles =
            fields(1).map(|large| (large, 16)).chain(fields(500).map(|large| (large, 1 << 17)));
        for (large, len) in tiles {
            let [small, sign] = [(large >> 52).saturating_sub(200) << 52 | 1, 1 << 63];
            let mut codes = [large, large | sign].map(|code| vec![code; len - 2]).concat();
            codes.splice(len - 2..len - 2, [small, small | sign, 0, 0]);
            let case = Case { axes: Some(vec![0]), ..Case::new("sum", DType::F64) };
            let actual = case.of_contiguous(backend, &[len, 2], &codes).unwrap();
            assert_eq!(actual, [small, small | sign], "{len} of {large:#x} on {backend:?}");
        }
    });
}

/// An odd position starts the states, and a tile whose sums are all exact needs no intervals.
#[test]
fn short_columns_on_the_cpu() {
    on_cpu(|backend| {
        let random = &mut Random(23);
        for (dtype, len) in [DType::F64, DType::F32, DType::I64]
            .into_iter()
            .flat_map(|dtype| (1..=7).map(move |len| (dtype, len)))
        {
            for kind in
                [Kind::Typical, Kind::Zeros, Kind::Huge, Kind::NonFinite, Kind::Binades(200)]
            {
                let (x, codes) =
                    (matrix(dtype, [21, len], true), rows_of(kind, dtype, [21, len], random));
                for operation in ["sum", random.pick(&OPERATIONS)] {
                    let case = Case::new(operation, dtype)
                        .rounding_to((dtype == DType::I64).then_some(DType::F64));
                    check_rows(backend, &case, &x, &codes, random);
                }
            }
        }
    });
}

/// Up to 2^13 `f16` cannot round in `f64`. More can, and here that would lose a tie-breaker.
#[test]
fn sums_of_f16_that_cannot_round_on_the_cpu() {
    on_cpu(|backend| {
        let random = &mut Random(24);
        for len in [1 << 13, 1 << 14] {
            // The largest values, one that makes their sum a tie in `f32`, and the least.
            let mut row = vec![0x7BFF; len - 2];
            row.extend([if len == 1 << 13 { 0x4C00 } else { 0x5600 }, 1]);
            let (x, codes) = (matrix(DType::F16, [17, len], true), row.repeat(17));
            let case = Case::new("sum", DType::F16).rounding_to(Some(DType::F32));
            check_rows(backend, &case, &x, &codes, random);
        }
        // Lines of `f16` are widened a cache line at a time, and as many at once as fit.
        for shape in [[31, 70], [33, 32], [300, 21], [5, 2047], [3, 2049]] {
            for (operation, as_columns) in ["sum", "mean", "vecdot", "var"]
                .into_iter()
                .flat_map(|own| [(own, false), (own, true)])
            {
                let kind = random.pick(&[Kind::Typical, Kind::NonFinite, Kind::Zeros, Kind::Bits]);
                let (x, codes) = (
                    matrix(DType::F16, shape, as_columns),
                    rows_of(kind, DType::F16, shape, random),
                );
                check_rows(backend, &Case::new(operation, DType::F16), &x, &codes, random);
            }
        }
    });
}

fn every_pair_of_small_codes(backend: &Backend) {
    let random = &mut Random(16);
    for &dtype in DType::ALL.iter().filter(|dtype| dtype.size() <= 2) {
        let top = (1_u64 << (8 * dtype.size())) - 1;
        let of = oracle(dtype);
        let landmarks = [0, of.sign, of.largest, of.largest | of.sign, top];
        let mut codes: Vec<_> = landmarks
            .iter()
            .flat_map(|code| {
                [code.wrapping_sub(1), *code, code + 1, code + 2].map(|code| code & top)
            })
            .collect();
        codes.extend((0..if backend.is_slow() { 0 } else { 12 }).map(|_| random.bits() & top));
        let pairs: Vec<_> =
            codes.iter().flat_map(|&a| codes.iter().flat_map(move |&b| [a, b])).collect();
        for operation in ["min", "max", "nanmin", "nanmax", "argmin", "argmax"] {
            let x = matrix(dtype, [pairs.len() / 2, 2], random.below(2) == 0);
            check_rows(backend, &Case::new(operation, dtype), &x, &pairs, random);
        }
    }
}

fn the_lowest_index_wins(backend: &Backend) {
    let random = &mut Random(17);
    for dtype in DISTINCT.into_iter().cycle().take(if backend.is_slow() { 33 } else { 110 }) {
        let (of, shape) = (oracle(dtype), [random.pick(&[1, 3, 40]), random.pick(&[5, 300, 5000])]);
        let nans = of
            .infinity
            .map_or([of.nan.unwrap_or(1); 2], |infinity| [infinity + 1, of.nan.unwrap() | of.sign]);
        let rare = random.pick(&[nans, [of.largest; 2], [of.largest | of.sign; 2]]);
        let mut codes = vec![0; shape[0] * shape[1]];
        (0..3 * shape[0])
            .for_each(|_| codes[random.below(shape[0] * shape[1])] = random.pick(&rare));
        let x = Placed::random(dtype, &shape, true, random);
        for (operation, axes) in [
            ("argmax", None),
            ("argmin", None),
            ("argmax", Some(vec![1])),
            ("argmin", Some(vec![0])),
        ] {
            Case { axes, ..Case::new(operation, dtype) }.check(backend, [(&x, &codes); 2], random);
        }
    }
}

fn huge_means_and_extreme_norms(backend: &Backend) {
    let single = |values: &[f32]| (DType::F32, to_codes(values));
    let double = |values: &[f64]| {
        (DType::F64, values.iter().map(|value| value.to_bits()).collect::<Vec<_>>())
    };
    let (tiny, huge) = (f64::from_bits(1), 2f64.powi(1021));
    let examples = [
        (
            "var",
            single(&[16_777_212.0, 16_777_214.0, 16_777_216.0, 16_777_210.0]),
            u64::from(5f32.to_bits()),
        ),
        ("var", double(&[1e15 + 1.0, 1e15 + 2.0, 1e15 + 3.0, 1e15 + 4.0]), 1.25_f64.to_bits()),
        ("var", double(&[f64::MAX; 3]), 0),
        ("std", double(&[f64::MAX, -f64::MAX]), f64::MAX.to_bits()),
        ("std", double(&[0.0, 2.0 * tiny]), 1),
        ("var", (DType::I64, vec![i64::MAX as u64, i64::MAX as u64 - 1]), 0.25_f64.to_bits()),
        ("var", single(&[1.0, f32::INFINITY]), 0x7FFF_FFFF),
        ("norm", double(&[3.0 * huge, -4.0 * huge]), (5.0 * huge).to_bits()),
        ("norm", double(&[3.0 * tiny, 4.0 * tiny]), 5),
        ("norm", double(&[f64::MAX, f64::MAX]), f64::INFINITY.to_bits()),
        ("norm", double(&[-0.0]), 0),
        ("norm", (DType::F32, vec![3, 4]), 5),
        ("norm", single(&[f32::MAX, 1e30]), f32::MAX.to_bits().into()),
        // 257 is halfway between two `bf16`.
        ("norm", (DType::BF16, vec![0x437F, 0x4200]), 0x4380),
        ("sum_of_squares", double(&[tiny]), 0),
        ("nansum", single(&[f32::NAN]), 0),
        ("nansum", single(&[f32::NAN, -0.0]), 0x8000_0000),
        ("nanmean", single(&[f32::NAN, 1.0, 2.0]), 1.5_f32.to_bits().into()),
    ];
    for (operation, (dtype, codes), expected) in examples {
        let case = Case::new(operation, dtype);
        assert_eq!(
            case.statistic().result(&codes, &[]),
            Some(expected),
            "the oracle's {operation} of {codes:x?}"
        );
        assert_eq!(
            case.of_contiguous(backend, &[codes.len()], &codes).unwrap(),
            [expected],
            "{operation} of {codes:x?} on {backend:?}"
        );
    }

    let random = &mut Random(18);
    for (dtype, mean) in [
        (DType::F32, 0x4B00_0000),
        (DType::F64, 0x7FD0 << 48),
        (DType::F64, 0x4330 << 48),
        (DType::U64, 1 << 63),
    ] {
        let codes: Vec<_> = (0..6 * 3000).map(|_| mean + random.below(5) as u64).collect();
        for (operation, as_columns) in [("var", false), ("std", true)] {
            check_rows(
                backend,
                &Case::new(operation, dtype),
                &matrix(dtype, [6, 3000], as_columns),
                &codes,
                random,
            );
        }
    }
}

fn huge_broadcasts(backend: &Backend) {
    let random = &mut Random(19);
    for (dtype, operation) in
        DISTINCT.into_iter().flat_map(|dtype| OPERATIONS.map(|operation| (dtype, operation)))
    {
        let (repeats, size) =
            (random.pick(&[7, (1 << 40) + 3, (1 << 59) - 1]), dtype.size() as isize);
        let codes = random.pick(&[Kind::Typical, Kind::Huge]).generate(oracle(dtype), 10, random);
        let case = Case { axes: Some(vec![1, 2]), ..Case::new(operation, dtype) };
        let statistic = samebits_oracle::Statistic { repeats: repeats as u64, ..case.statistic() };
        let expected: Vec<_> =
            codes.chunks(5).map(|row| statistic.result(row, row).unwrap()).collect();
        let actual = backend.load(&to_bytes(dtype, &codes)).read(|bytes| {
            let layout = Layout::new(&[2, repeats, 5], &[5 * size, 0, size]).unwrap();
            let x = bytes.reinterpret(dtype).unwrap().with_layout(0, layout).unwrap();
            Placed::contiguous(case.output, &[2])
                .output(backend, |mut out| case.call(backend, [&x, &x], &mut out))
        });
        assert_eq!(
            actual.unwrap(),
            expected,
            "{case:?} of {codes:x?}, {repeats} times, on {backend:?}"
        );
    }
}

fn a_row_is_the_same_in_any_batch(backend: &Backend) {
    const LEN: usize = 4096;
    let random = &mut Random(20);
    let batches: &[usize] = if backend.is_slow() { &[1, 15, 16] } else { &[1, 255, 256] };
    for dtype in [DType::F32, DType::BF16] {
        let distinct = [Kind::Typical, Kind::Tied, Kind::Binades(42)]
            .map(|kind| kind.generate(oracle(dtype), LEN, random));
        // The largest batch takes seconds to lay out, so only the widest SIMD and the GPU get it.
        let is_best = match backend {
            Backend::Cpu(cpu) => cpu.simd() == samebits::Cpu::default().simd(),
            _ => !backend.is_slow(),
        };
        for (&rows, as_columns) in batches
            .iter()
            .chain(is_best.then_some(&16384))
            .flat_map(|rows| [(rows, false), (rows, true)])
        {
            let mut bytes = Vec::with_capacity(rows * LEN * dtype.size());
            if as_columns {
                for position in 0..LEN {
                    let three = to_bytes(dtype, &distinct.each_ref().map(|row| row[position]));
                    bytes.extend_from_slice(&three.repeat(rows.div_ceil(3))[..rows * dtype.size()]);
                }
            } else {
                let distinct = distinct.each_ref().map(|row| to_bytes(dtype, row));
                (0..rows).for_each(|row| bytes.extend_from_slice(&distinct[row % 3]));
            }
            backend.load(&bytes).read(|bytes| {
                let x = matrix(dtype, [rows, LEN], as_columns).view(bytes);
                for operation in ["sum", "mean", "var", "norm", "vecdot", "argmax"] {
                    let case = Case { axes: Some(vec![1]), ..Case::new(operation, dtype) };
                    let expected =
                        distinct.each_ref().map(|row| case.statistic().result(row, row).unwrap());
                    let actual = Placed::contiguous(case.output, &[rows])
                        .output(backend, |mut out| case.call(backend, [&x, &x], &mut out));
                    assert!(
                        actual.unwrap().into_iter().eq(expected.into_iter().cycle().take(rows)),
                        "{operation} of {x:?} on {backend:?}"
                    );
                }
            });
        }
    }
}

/// Among these are a `uint8` sum into `uint8`, and negative 64-bit sums and extremes.
fn every_level_serves_every_type(backend: &Backend) {
    let random = &mut Random(21);
    for (&dtype, determinism) in
        DType::ALL.iter().flat_map(|dtype| Determinism::ALL.map(|level| (dtype, level)))
    {
        for operation in OPERATIONS {
            if backend.is_slow() && !["sum", "min"].contains(&operation) && random.below(4) != 0 {
                continue;
            }
            let own_type = Reduction::Sum.check_output(dtype, dtype).is_ok() && operation == "sum";
            let case = Case {
                determinism,
                ..Case::new(operation, dtype).rounding_to(own_type.then_some(dtype))
            };
            let shape = [random.pick(&[1, 4]), 300];
            let (x, codes) = (
                matrix(dtype, shape, random.below(2) == 0),
                rows_of(Kind::Typical, dtype, shape, random),
            );
            check_rows(backend, &case, &x, &codes, random);
        }
    }
    // An estimate alone loses the 1, so this shows which levels get more.
    let codes = to_codes(&[1e30, 1.0, -1e30, 1e30, 1.0, -1e30]);
    for determinism in Determinism::ALL {
        let case = Case { axes: Some(vec![1]), determinism, ..Case::new("sum", DType::F32) };
        let is_exact = case.of_contiguous(backend, &[2, 3], &codes).unwrap() == to_codes(&[1.0; 2]);
        assert_eq!(
            is_exact,
            determinism != Determinism::NotGuaranteed,
            "{determinism:?} on {backend:?}"
        );
    }
}

fn an_output_may_overlap_the_input(backend: &Backend) {
    let rows = 3000;
    let mut memory =
        backend.load(&to_bytes(DType::F32, &to_codes(&[1e30, 2.0, -1e30]).repeat(rows)));
    memory.write(|bytes| {
        let all = bytes.reinterpret(DType::F32).unwrap();
        // SAFETY: only this call uses the memory.
        let mut out = unsafe {
            samebits::ViewMut::new(all.as_view().strided(3 * rows - 1, &[rows], &[-1]).unwrap())
        }
        .unwrap();
        let x = all.as_view().reshape(&[rows, 3]).unwrap();
        Case { axes: Some(vec![1]), ..Case::new("sum", DType::F32) }
            .call(backend, [&x, &x], &mut out)
            .unwrap();
    });
    assert_eq!(memory.to_vec()[8 * rows..], to_bytes(DType::F32, &to_codes(&[2.0]).repeat(rows)));
}

fn bad_requests_write_nothing(backend: &Backend) {
    let sum = || Case { axes: Some(vec![1]), ..Case::new("sum", DType::F32) };
    let of = |operation| Case { axes: Some(vec![1]), ..Case::new(operation, DType::F32) };
    let one = Some((DType::I64, 1));
    let cases = [
        (Case { axes: Some(vec![2]), ..sum() }, 2, "axis 2 is out of range for an array of 2 axes"),
        (
            Case { axes: Some(vec![-3]), ..sum() },
            2,
            "axis -3 is out of range for an array of 2 axes",
        ),
        (Case { axes: Some(vec![1, -1]), ..sum() }, 2, "axis 1 is named twice"),
        (
            Case { keepdims: true, ..sum() },
            2,
            "out has shape (2,), but the result has shape (2, 1)",
        ),
        (Case { initial: one, ..of("mean") }, 2, "mean takes no initial"),
        (Case { correction: 1.0, ..sum() }, 2, "sum takes no correction"),
        (Case { correction: f64::NAN, ..of("var") }, 2, "correction is NaN, but must be finite"),
        (Case { correction: 1e-300, ..of("var") }, 2, "correction is 1e-300, but"),
        (
            Case { output: DType::I32, ..of("vecdot") },
            2,
            "the vecdot of float32 cannot have dtype int32",
        ),
        (
            Case { output: DType::U8, ..of("argmin") },
            2,
            "the argmin of float32 cannot have dtype uint8",
        ),
        (
            Case { output: DType::F4E2M1Fn, ..sum() },
            2,
            "the result is NaN, which float4_e2m1fn cannot hold",
        ),
        (of("argmax"), 0, "x has no elements, so it has no argmax"),
        (of("nanmin"), 0, "x has no elements, so it has no nanmin"),
    ];
    backend.load(&to_bytes(DType::F32, &to_codes(&[1.0, 2.0, f32::NAN, 4.0]))).read(|bytes| {
        for (case, len, message) in cases {
            let x = Placed::contiguous(DType::F32, &[2, len]).view(bytes.clone());
            let error = backend
                .output(case.output, 2, 0, |mut out| case.call(backend, [&x, &x], &mut out))
                .unwrap_err();
            assert!(error.to_string().starts_with(message), "{error}");
        }
    });
}

/// Overlapping rows make this many elements without the memory.
fn more_than_2_to_the_32_elements(backend: &Backend) {
    let (rows, row) = ((1 << 16) + 3, 1 << 16);
    let mut codes = vec![0x3F80; (rows - 1) * 8 + row];
    *codes.last_mut().unwrap() = 0x4980;
    let count = (rows * row) as u64;
    backend.load(&to_bytes(DType::BF16, &codes)).read(|bytes| {
        let x = bytes.reinterpret(DType::BF16).unwrap().strided(0, &[rows, row], &[8, 1]).unwrap();
        let squares = ((count - 1 + (1 << 40)) as f32).to_bits().into();
        for (operation, output, expected) in
            [("argmax", DType::I64, count - 1), ("sum_of_squares", DType::F32, squares)]
        {
            let case = Case { output, ..Case::new(operation, DType::BF16) };
            let actual = Placed::contiguous(output, &[])
                .output(backend, |mut out| case.call(backend, [&x, &x], &mut out));
            assert_eq!(actual.unwrap(), [expected], "{operation} on {backend:?}");
        }
        let narrow = Case { output: DType::I32, ..Case::new("argmax", DType::BF16) };
        assert!(
            Placed::contiguous(DType::I32, &[])
                .output(backend, |mut out| narrow.call(backend, [&x, &x], &mut out))
                .is_err()
        );
    });
}

#[test]
fn more_than_2_to_the_32_elements_on_the_cpu() {
    more_than_2_to_the_32_elements(&Backend::Cpu(samebits::Cpu::default()));
}

#[test]
#[ignore = "needs a GPU"]
fn more_than_2_to_the_32_elements_on_the_gpu() {
    on_gpu(more_than_2_to_the_32_elements);
}
