//! The CPU's quick ways through prefixes, segments and scatters, and the data that must leave them.

use samebits::{Cpu, DType, Reduction};
use samebits_oracle::Random;

use crate::backend::{Backend, assert_codes, on_cpu};
use crate::layouts::Placed;
use crate::scan;
use crate::segments::{Call, Case, Given};

/// Terms whose sums need one, two or more words of `f64`, or are zeros, or stop being finite.
fn samples(dtype: DType, len: usize, random: &mut Random) -> [Vec<u64>; 7] {
    let mut spread = |binades: usize| {
        Vec::from_iter((0..len).map(|_| {
            let integer = random.below(1 << 24) as f64 - f64::from(1 << 23);
            integer * 0.5_f64.powi(random.below(binades) as i32)
        }))
    };
    let (one, two, many) = (spread(4), spread(50), spread(120));
    let with = |values: &[f64], at: usize, some: &[f64]| {
        [&values[..at], some, &values[at + some.len()..]].concat()
    };
    let largest = if dtype == DType::F32 { f32::MAX.into() } else { f64::MAX };
    [
        with(&one, len / 2, &[f64::INFINITY, 1.0, 1.0, f64::NEG_INFINITY, -f64::NAN]),
        with(&one, len / 2, &[largest, largest, largest, largest, -largest, -largest, -largest]),
        with(&vec![-0.0; len], len - 9, &[-1e-30, 1e-30, 0.0]),
        with(&one, 3, &[1e-12]),
        one,
        two,
        many,
    ]
    .map(|values| {
        let code = |value: f64| match dtype {
            DType::F32 => (value as f32).to_bits().into(),
            _ => value.to_bits(),
        };
        values.into_iter().map(code).collect()
    })
}

/// Returns the check of one scan on any backend.
fn scan_check(
    [input, output]: [DType; 2],
    shape: [usize; 2],
    axis: usize,
    codes: Vec<u64>,
) -> impl Fn(&Backend) {
    let case = scan::Case { axis, ..scan::Case::plain(output) };
    let [x, out] = [input, output].map(|dtype| Placed::contiguous(dtype, &shape));
    let expected = case.expected(input, &shape, &codes).unwrap();
    move |backend| {
        let actual =
            x.load(backend, &codes).0.read(|bytes| case.actual(backend, &x.view(bytes), &out));
        assert_codes(&actual.unwrap(), &expected, |_| format!("{backend:?} {case:?} {x:?}"));
    }
}

#[test]
fn prefixes_of_one_two_and_more_words() {
    use DType::{F32, F64};
    let random = &mut Random(71);
    for types in [[F32, F32], [F32, F64], [F64, F32], [F64, F64]] {
        for (shape, axis) in [([1, 2101], 1), ([60, 19], 1), ([700, 3], 0), ([190, 11], 0)] {
            for codes in samples(types[0], shape[0] * shape[1], random) {
                on_cpu(scan_check(types, shape, axis, codes));
            }
        }
    }
}

#[test]
fn few_columns_are_cut_between_many_threads() {
    let [.., two_words, _] = samples(DType::F64, 100_000, &mut Random(72));
    let check = scan_check([DType::F64; 2], [50_000, 2], 0, two_words);
    check(&Backend::Cpu(Cpu::default().with_threads(4).unwrap()));
}

fn check(case: Case) {
    let expected = case.expected().unwrap();
    on_cpu(|backend| {
        let describe = |_| format!("{backend:?} {:?} {:?}", case.call, case.terms.0);
        assert_codes(&case.actual(backend).unwrap(), &expected, describe);
    });
}

#[test]
fn a_slot_of_many_rows_is_shared_between_threads() {
    let (dtype, len, width) = (DType::F64, 12_000, 17);
    let [.., codes, _] = samples(dtype, len * width, &mut Random(74));
    check(Case {
        call: Call::IndexAdd(0),
        initial: Some(Given::contiguous(dtype, &[2, width], codes[..2 * width].to_vec())),
        terms: Given::contiguous(dtype, &[len, width], codes),
        places: Given::contiguous(DType::I32, &[len], vec![1; len]),
        out: Placed::contiguous(dtype, &[2, width]),
    });
}

#[test]
fn rows_of_each_width_in_segments_and_slots() {
    let random = &mut Random(73);
    for dtype in [DType::F32, DType::F64] {
        for (width, slots) in
            [(1, 5), (2, 600), (3, 400), (4, 5), (5, 300), (11, 2), (16, 2), (37, 5), (130, 17)]
        {
            let len = 2300 / width;
            let indices = Vec::from_iter((0..len).map(|_| random.below(slots) as u64));
            for codes in samples(dtype, len * width, random) {
                let initial =
                    Given::contiguous(dtype, &[slots, width], codes[..slots * width].to_vec());
                let terms = Given::contiguous(dtype, &[len, width], codes);
                let offsets = vec![0, 3, len as u64 - 9, len as u64];
                for (call, places, initial, count) in [
                    (Call::IndexAdd(0), indices.clone(), Some(initial), slots),
                    (Call::Segments(Reduction::Sum), offsets, None, 3),
                ] {
                    let places = Given::contiguous(DType::I64, &[places.len()], places);
                    let out = Placed::contiguous(dtype, &[count, width]);
                    check(Case { call, terms: terms.clone(), places, initial, out });
                }
            }
        }
    }
}
