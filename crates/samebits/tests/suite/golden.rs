//! Result bits are API: `tests/golden.txt` holds a digest for each operation and type.
//!
//! For a new operation, `the_oracle_has_the_golden_digests` fails and prints the lines to add.
//! Changing an old line is a breaking release.

use samebits::{BlockFormat, DType, Overflow, Reduction};
use samebits_oracle::{Kind, Random, Summary};
use sha2::{Digest, Sha256};

use crate::backend::{Backend, floats, oracle, to_bytes};
use crate::layouts::Placed;
use crate::{blocks, cast, elementwise, reduce, scan, segments, sort, statistic};

on_every_backend!(results_have_the_golden_digests);

/// The line for the results of `operation` on each kind of data. A refusal counts as no codes.
fn line(
    operation: &str,
    dtype: DType,
    longer: usize,
    mut results: impl FnMut(&[u64]) -> Vec<u64>,
) -> String {
    let (mut digest, random) = (Sha256::new(), &mut Random(2027));
    for kind in Kind::ALL {
        for len in [3, longer] {
            let codes = results(&kind.generate(oracle(dtype), len, random));
            digest.update((codes.len() as u64).to_le_bytes());
            digest.update(to_bytes(DType::U64, &codes));
        }
    }
    let hex: String = digest.finalize()[..16].iter().map(|byte| format!("{byte:02x}")).collect();
    format!("{operation} {dtype} {hex}\n")
}

/// The whole file, by `backend`, or by the oracle if there is none.
fn digests(backend: Option<&Backend>) -> String {
    let mut file = String::new();
    for (reduction, dtype) in reduce::ALL
        .into_iter()
        .flat_map(|reduction| DType::ALL.iter().map(move |&dtype| (reduction, dtype)))
    {
        file +=
            &line(reduction.name(), dtype, 2500, |codes| reduced(backend, reduction, dtype, codes));
    }
    for &dtype in DType::ALL {
        for &name in &statistic::OPERATIONS[reduce::ALL.len()..] {
            let case = statistic::Case::new(name, dtype);
            file += &line(name, dtype, 150, |codes| match backend {
                None => Vec::from_iter(case.statistic().result(codes, codes)),
                Some(backend) => case.of_contiguous(backend, &[codes.len()], codes).unwrap(),
            });
        }
        for name in elementwise::OPERATIONS {
            file += &line(name, dtype, 120, |codes| {
                let inputs =
                    [0, 1, 2].map(|third| &codes[third * codes.len() / 3..][..codes.len() / 3]);
                backend.map_or_else(
                    || elementwise::expected(name, dtype, inputs),
                    |backend| elementwise::of_vectors(backend, name, dtype, inputs),
                )
            });
        }
        for (name, call, descending) in [
            ("sort", sort::Call::Sort, false),
            ("argsort", sort::Call::Argsort(DType::I64), true),
            ("topk", sort::Call::Top(3), true),
        ] {
            let case = sort::Case { call, axis: 0, descending };
            file += &line(name, dtype, 100, |codes| match backend {
                None => case.expected(dtype, &[codes.len()], codes),
                Some(backend) => backend.load(&to_bytes(dtype, codes)).read(|bytes| {
                    case.actual(backend, &bytes.reinterpret(dtype).unwrap(), Placed::contiguous)
                        .unwrap()
                }),
            });
        }
        let scan = scan::Case::plain(Reduction::Sum.default_output(dtype));
        file += &line("cumsum", dtype, 60, |codes| match backend {
            None => scan.expected(dtype, &[codes.len()], codes).unwrap(),
            Some(backend) => backend.load(&to_bytes(dtype, codes)).read(|bytes| {
                let out = Placed::contiguous(scan.output, &[codes.len()]);
                scan.actual(backend, &bytes.reinterpret(dtype).unwrap(), &out).unwrap()
            }),
        });
        for (name, call) in [
            ("segment_sum", segments::Call::Segments(Reduction::Sum)),
            ("segment_min", segments::Call::Segments(Reduction::Min)),
            ("segment_max", segments::Call::Segments(Reduction::Max)),
            ("index_add", segments::Call::IndexAdd(0)),
        ] {
            file += &line(name, dtype, 60, |codes| {
                let len = codes.len() as u64;
                let places = match call {
                    segments::Call::Segments(_) => vec![0, 0, 1, len / 2, len],
                    _ => (0..len).map(|position| position * position % 3).collect(),
                };
                let case = segments::Case::plain(call, dtype, codes, &places, &codes[..3]);
                backend.map_or_else(
                    || case.expected().unwrap(),
                    |backend| case.actual(backend).unwrap(),
                )
            });
        }
        // One digest covers the casts to all floats.
        for (name, overflow) in
            [("cast", Overflow::NonFinite), ("saturating_cast", Overflow::Saturate)]
        {
            file += &line(name, dtype, 20, |codes| {
                let cast = |output| {
                    backend.map_or_else(
                        || cast::expected(dtype, codes, output, overflow),
                        |backend| cast::cast(backend, dtype, codes, output, overflow),
                    )
                };
                floats().filter_map(cast).flatten().collect()
            });
        }
    }
    for (&format, ceil) in
        BlockFormat::ALL.iter().flat_map(|format| [(format, false), (format, true)])
    {
        for dtype in [DType::F64, DType::F32, DType::F16, DType::BF16] {
            let name = format!(
                "quantize_and_dequantize_{}{}",
                format.name(),
                if ceil { "_ceil" } else { "" }
            );
            file += &line(&name, dtype, 75, |codes| {
                let case = blocks::Case {
                    format,
                    dtype,
                    shape: vec![codes.len()],
                    ceil,
                    tensor_scale: None,
                };
                let parts = backend.map_or_else(
                    || case.expected_parts(codes),
                    |backend| case.quantize(backend, codes, None).1,
                );
                let values = backend.map_or_else(
                    || case.expected_values(&parts),
                    |backend| case.dequantize(backend, &parts, None),
                );
                [parts.concat(), values].concat()
            });
        }
    }
    file
}

fn reduced(
    backend: Option<&Backend>,
    reduction: Reduction,
    dtype: DType,
    codes: &[u64],
) -> Vec<u64> {
    let output = reduction.default_output(dtype);
    Vec::from_iter(match backend {
        None => Summary::of(oracle(dtype), codes.iter().copied())
            .result(reduction.name(), oracle(output)),
        Some(backend) => backend.load(&to_bytes(dtype, codes)).read(|bytes| {
            reduce::reduce(backend, reduction, &bytes.reinterpret(dtype).unwrap(), output).ok()
        }),
    })
}

fn assert_golden(actual: &str) {
    let golden = include_str!("../golden.txt");
    let changed: Vec<_> =
        actual.lines().filter(|line| !golden.lines().any(|kept| kept == *line)).collect();
    assert!(changed.is_empty(), "not in golden.txt:\n{}\n", changed.join("\n"));
    assert_eq!(actual.lines().count(), golden.lines().count());
}

fn results_have_the_golden_digests(backend: &Backend) {
    assert_golden(&digests(Some(backend)));
}

#[test]
fn the_oracle_has_the_golden_digests() {
    assert_golden(&digests(None));
}
