//! Casts from every type to every float.

use std::sync::LazyLock;

use samebits::{DType, Elementwise, Error, Overflow};
use samebits_oracle::{Kind, Number, Random, Ratio};

use crate::backend::{Backend, assert_codes, floats, oracle, to_bytes};

on_every_backend!(every_code_and_boundary, nan_is_refused_where_it_has_no_code);

/// `None` if the cast is refused.
pub fn cast(
    backend: &Backend,
    input: DType,
    codes: &[u64],
    output: DType,
    overflow: Overflow,
) -> Option<Vec<u64>> {
    let result = backend.load(&to_bytes(input, codes)).read(|bytes| {
        let x = bytes.reinterpret(input).unwrap().into();
        backend.output(output, codes.len(), 0, |mut out| {
            backend.device().elementwise(&Elementwise::Cast(overflow), &x, &mut out)
        })
    });
    match result {
        Err(Error::NanNotRepresentable { .. }) => None,
        other => Some(other.unwrap()),
    }
}

pub fn expected(
    input: DType,
    codes: &[u64],
    output: DType,
    overflow: Overflow,
) -> Option<Vec<u64>> {
    codes
        .iter()
        .map(|&code| {
            oracle(output).encode(&oracle(input).decode(code), overflow == Overflow::Saturate)
        })
        .collect()
}

/// The `input` codes at and beside the points where rounding to `output` changes, with either sign.
/// Of a wide `output`'s, those at the ends of its range and a sample.
fn boundaries(input: DType, output: DType, random: &mut Random) -> Vec<u64> {
    let (from, to) = (oracle(input), oracle(output));
    let ends = (0..4).chain(to.largest - 3..=to.largest);
    let lower_codes: Vec<u64> = match output.size() {
        1 => (0..=to.largest).collect(),
        2 if [DType::F64, DType::F32, DType::I64, DType::U64].contains(&input) => {
            (0..=to.largest).collect()
        }
        _ => ends.chain((0..400).map(|_| random.bits() % to.largest)).collect(),
    };
    let mut codes = Vec::new();
    for lower in lower_codes {
        let halfway =
            to.magnitude(lower).plus(&to.magnitude(lower + 1)).over(&Ratio::scaled(2_u8, 0));
        let nearest = if from.float.is_some() {
            from.encode(&Number::Finite(false, halfway), true)
        } else {
            halfway.floor()
        };
        let neighbours =
            nearest.into_iter().flat_map(|code| [code.wrapping_sub(1), code, code.wrapping_add(1)]);
        let negated =
            |code: u64| if from.float.is_some() { code | from.sign } else { code.wrapping_neg() };
        codes.extend(
            neighbours
                .map(|code| from.wrap(if random.below(2) == 0 { negated(code) } else { code })),
        );
    }
    codes.dedup();
    codes
}

struct Case {
    input: DType,
    output: DType,
    overflow: Overflow,
    codes: Vec<u64>,
    expected: Vec<u64>,
}

static CASES: LazyLock<Vec<Case>> = LazyLock::new(|| {
    let (random, mut cases) = (&mut Random(1), Vec::new());
    for (&input, output) in
        DType::ALL.iter().flat_map(|input| floats().map(move |output| (input, output)))
    {
        let of = oracle(input);
        let mut codes = boundaries(input, output, random);
        match input.size() {
            1 => codes.extend(0..256),
            _ => codes.extend(Kind::ALL.into_iter().flat_map(|kind| kind.generate(of, 20, random))),
        }
        // Integers of every length, and the ties of the wide floats.
        if of.float.is_none() {
            codes.extend(
                (0..of.bits)
                    .flat_map(|bit| {
                        [
                            1 << bit,
                            1 << bit | 1 << bit.saturating_sub(24),
                            1 << bit | 1 << bit.saturating_sub(53),
                        ]
                    })
                    .flat_map(|code: u64| [code, code + 1]),
            );
        }
        for overflow in [Overflow::NonFinite, Overflow::Saturate] {
            let result = |&code: &u64| Some((code, expected(input, &[code], output, overflow)?[0]));
            let (codes, expected) = codes.iter().filter_map(result).unzip();
            cases.push(Case { input, output, overflow, codes, expected });
        }
    }
    cases
});

fn every_code_and_boundary(backend: &Backend) {
    for Case { input, output, overflow, codes, expected } in CASES.iter() {
        let actual = cast(backend, *input, codes, *output, *overflow).unwrap();
        assert_codes(&actual, expected, |index| {
            format!("{input} {:#x} to {output}, {overflow:?}, on {backend:?}", codes[index])
        });
    }
}

fn nan_is_refused_where_it_has_no_code(backend: &Backend) {
    let random = &mut Random(2);
    for (input, nan) in floats().filter_map(|input| Some((input, oracle(input).nan?))) {
        let mut codes = Kind::Typical.generate(oracle(input), 20_000, random);
        codes[random.below(20_000)] = nan | oracle(input).sign;
        let output = random.pick(&[DType::F4E2M1Fn, DType::F6E2M3Fn, DType::F6E3M2Fn]);
        assert_eq!(
            cast(backend, input, &codes, output, Overflow::NonFinite),
            None,
            "{input} to {output} on {backend:?}"
        );
    }
}
