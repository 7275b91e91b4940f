//! Every backend, and the oracle, must have the digests of `samebits-golden/golden.txt`.
//!
//! For a new operation, `the_oracle_has_the_golden_digests` fails and prints the lines to add.

use samebits::{DType, Reduction, Result};
use samebits_golden::{Call, Case, EPS, GOLDEN, Machine, cases, indices, offsets, thirds};
use samebits_oracle::{RowCall, Summary};

use crate::backend::{Backend, floats, oracle};
use crate::{blocks, cast, elementwise, reduce, scan, segments, sort, statistic};

on_every_backend!(results_have_the_golden_digests);

/// The oracle's codes for all outputs of `case`.
fn expected(case: &Case, codes: &[u64]) -> Vec<u64> {
    let (dtype, of, len) = (case.dtype, oracle(case.dtype), codes.len());
    let reduced = |reduction: Reduction| {
        let output = oracle(reduction.default_output(dtype));
        Summary::of(of, codes.iter().copied()).result(reduction.name(), output).unwrap()
    };
    let statistic =
        |name| vec![statistic::Case::new(name, dtype).statistic().result(codes, codes).unwrap()];
    let sorted =
        |call, descending| sort::Case { call, axis: 0, descending }.expected(dtype, &[len], codes);
    let grouped = |call, places: Vec<u64>| {
        segments::Case::plain(call, dtype, codes, &places, &codes[..3]).expected().unwrap()
    };
    match case.call {
        Call::Reduce(reduction) if reduce::ALL.contains(&reduction) => vec![reduced(reduction)],
        Call::Reduce(reduction) => statistic(reduction.name()),
        Call::Vecdot => statistic("vecdot"),
        Call::Accumulator => vec![reduced(Reduction::Sum), reduced(Reduction::Mean)],
        Call::Map(_) => elementwise::expected(&case.name, dtype, thirds(codes)),
        Call::HasNegativeZero => vec![codes.iter().any(|&code| of.is_negative_zero(code)).into()],
        Call::Cast(overflow) => {
            let casts =
                floats().filter_map(|output| cast::expected(dtype, codes, output, overflow));
            casts.flatten().collect()
        }
        Call::Blocks { format, ceil } => {
            let case = blocks::Case { format, dtype, shape: vec![len], ceil, tensor_scale: None };
            let parts = case.expected_parts(codes);
            [parts.concat(), case.expected_values(&parts)].concat()
        }
        Call::Sort => sorted(sort::Call::Sort, false),
        Call::ArgsortDescending => sorted(sort::Call::Argsort(DType::I64), true),
        Call::Top(k) => sorted(sort::Call::Top(k), true),
        Call::SortByKey => sorted(sort::Call::Top(len), false),
        Call::Cumsum => {
            let scan = scan::Case::plain(Reduction::Sum.default_output(dtype));
            scan.expected(dtype, &[len], codes).unwrap()
        }
        Call::Segments(reduction) => grouped(segments::Call::Segments(reduction), offsets(len)),
        Call::IndexAdd => grouped(segments::Call::IndexAdd(0), indices(len)),
        Call::ScatterAdd => grouped(segments::Call::ScatterAdd(0), indices(len)),
        Call::Row(function) => {
            let ([x, weight, bias], output) =
                (thirds(codes), oracle(Reduction::Mean.default_output(dtype)));
            let weight = function.ends_with("norm").then_some((of, weight));
            let bias = (function == "layer_norm").then_some((of, bias));
            RowCall {
                function,
                input: of,
                output,
                eps: EPS,
                weight,
                bias,
                round_before_weight: false,
            }
            .results(x)
            .unwrap()
        }
        Call::AllReduce => {
            let ([first, second, _], name) =
                (thirds(codes), if dtype == DType::Bool { "max" } else { "sum" });
            let sums = first
                .iter()
                .zip(second)
                .map(|(&a, &b)| Summary::of(of, [a, b]).result(name, of).unwrap());
            sums.collect::<Vec<_>>().repeat(2)
        }
    }
}

fn assert_golden(digest: impl Fn(&Case) -> Result<String>) {
    let line = |case: &Case| {
        let digest = digest(case).unwrap();
        (case.golden() != Some(&digest)).then(|| format!("{} {} {digest}", case.name, case.dtype))
    };
    let changed: Vec<_> = cases().iter().filter_map(line).collect();
    assert!(changed.is_empty(), "not in golden.txt:\n{}\n", changed.join("\n"));
    assert_eq!(cases().len(), GOLDEN.lines().count());
}

fn results_have_the_golden_digests(backend: &Backend) {
    let machine = match backend {
        Backend::Gpu(gpu, _) => Machine::Gpu(gpu),
        _ => Machine::Host(backend.device()),
    };
    assert_golden(|case| case.digest_on(machine));
}

#[test]
fn the_oracle_has_the_golden_digests() {
    assert_golden(|case| case.digest(|codes| Ok(expected(case, codes))));
}
