//! Result bits are API: `tests/golden.txt` holds a digest for each operation and type.
//!
//! For a new operation, `the_oracle_has_the_golden_digests` fails and prints the lines to add.
//! Changing an old line is a breaking release.

use samebits::{DType, Reduction};
use samebits_oracle::{Kind, Random, Summary};
use sha2::{Digest, Sha256};

use crate::backend::{Backend, oracle, to_bytes};
use crate::reduce;

on_every_backend!(results_have_the_golden_digests);

/// The line for the results of `operation` on each kind of data. A refusal counts as no codes.
fn line(operation: &str, dtype: DType, mut results: impl FnMut(&[u64]) -> Vec<u64>) -> String {
    let (mut digest, random) = (Sha256::new(), &mut Random(2027));
    for kind in Kind::ALL {
        for len in [3, 2500] {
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
    let reduction = |reduction: Reduction, dtype, codes: &[u64]| {
        let output = reduction.default_output(dtype);
        let code = match backend {
            None => Summary::of(oracle(dtype), codes.iter().copied())
                .result(reduction.name(), oracle(output)),
            Some(backend) => backend.load(&to_bytes(dtype, codes)).read(|bytes| {
                reduce::reduce(backend, reduction, &bytes.reinterpret(dtype).unwrap(), output).ok()
            }),
        };
        Vec::from_iter(code)
    };
    let cases = reduce::ALL
        .into_iter()
        .flat_map(|operation| DType::ALL.iter().map(move |&dtype| (operation, dtype)));
    cases
        .map(|(operation, dtype)| {
            line(operation.name(), dtype, |codes| reduction(operation, dtype, codes))
        })
        .collect()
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
