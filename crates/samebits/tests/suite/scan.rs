//! Cumulative sums.

use std::sync::LazyLock;

use samebits::{DType, Layout, Reduction, Result, ScanOptions, View, ViewMut};
use samebits_oracle::{Kind, Random, Summary};

use crate::axes::DISTINCT;
use crate::backend::{Backend, assert_codes, oracle, to_bytes, to_codes};
use crate::layouts::{Placed, lines, random_shape};

on_every_backend!(
    any_shape_axis_and_strides,
    lengths_around_each_switch,
    long_lines,
    a_tiny_term_long_before_a_tie,
    an_early_infinity_or_nan_lasts,
    the_output_may_be_the_input,
    bad_requests_write_nothing,
);

#[derive(Clone, Copy, Debug)]
pub struct Case {
    pub axis: usize,
    pub exclusive: bool,
    pub reverse: bool,
    pub output: DType,
}

/// The usual type of a sum of `input`, or any other that it can have.
pub fn random_output(input: DType, random: &mut Random) -> DType {
    let (usual, any) = (Reduction::Sum.default_output(input), random.pick(DType::ALL));
    let wide = random.pick(&[DType::F64, DType::F32, DType::F16, DType::BF16]);
    let output = random.pick(&[usual, usual, usual, wide, any]);
    if Reduction::Sum.check_output(input, output).is_ok() { output } else { usual }
}

/// `len` elements in stretches of up to three kinds of data.
pub fn terms(dtype: DType, len: usize, random: &mut Random) -> Vec<u64> {
    let mut ends = [random.below(len + 1), random.below(len + 1), len];
    ends.sort_unstable();
    let (mut codes, skipped) = (Vec::new(), random.below(3));
    for &end in &ends[skipped..] {
        let any = random.pick(&Kind::ALL);
        let kind = random.pick(&[any, any, any, Kind::Typical, Kind::Tied]);
        codes.extend(kind.generate(oracle(dtype), end - codes.len(), random));
    }
    codes
}

impl Case {
    pub fn plain(output: DType) -> Self {
        Self { axis: 0, exclusive: false, reverse: false, output }
    }

    fn random(input: DType, axis: usize, random: &mut Random) -> Self {
        let [exclusive, reverse] = [(); 2].map(|()| random.below(3) == 0);
        Self { axis, exclusive, reverse, output: random_output(input, random) }
    }

    /// `None` if a result is a NaN that the output lacks.
    pub fn expected(&self, dtype: DType, shape: &[usize], codes: &[u64]) -> Option<Vec<u64>> {
        let (mut results, output) = (vec![0; codes.len()], oracle(self.output));
        for mut line in lines(shape, self.axis) {
            if self.reverse {
                line.reverse();
            }
            let (mut summary, skipped) =
                (Summary::of(oracle(dtype), []), usize::from(self.exclusive));
            for (number, &position) in line.iter().enumerate() {
                if number >= skipped {
                    summary.add(codes[line[number - skipped]], 1);
                }
                results[position] = summary.result("sum", output)?;
            }
        }
        Some(results)
    }

    pub fn actual(&self, backend: &Backend, x: &View, out: &Placed) -> Result<Vec<u64>> {
        let options =
            ScanOptions::along(self.axis as isize).exclusive(self.exclusive).reverse(self.reverse);
        out.output(backend, |mut out| backend.device().cumsum(x, options, &mut out))
    }

    /// With `codes` as they are after they are stored in `x`.
    fn trial(self, x: Placed, codes: &[u64], out: Placed) -> Trial {
        let codes = x.stored(codes);
        Trial {
            expected: self.expected(x.dtype, x.layout.shape(), &codes),
            case: self,
            x,
            codes,
            out,
        }
    }
}

struct Trial {
    case: Case,
    x: Placed,
    codes: Vec<u64>,
    out: Placed,
    expected: Option<Vec<u64>>,
}

impl Trial {
    /// Each line gets data of its own.
    fn matrix(dtype: DType, shape @ [count, len]: [usize; 2], random: &mut Random) -> Self {
        let (case, strides) =
            (Case::random(dtype, 1, random), random.pick(&[[len, 1], [1, count]]));
        let [x, out] = [dtype, case.output].map(|dtype| {
            let strides = strides.map(|stride| (stride * dtype.size()) as isize);
            Placed::new(dtype, Layout::new(&shape, &strides).unwrap(), 0)
        });
        case.trial(x, &Vec::from_iter((0..count).flat_map(|_| terms(dtype, len, random))), out)
    }

    fn check(&self, backend: &Backend) {
        let Self { case, x, codes, out, expected } = self;
        let actual =
            x.load(backend, codes).0.read(|bytes| case.actual(backend, &x.view(bytes), out));
        let describe = |_| format!("{backend:?} {case:?} {x:?} {out:?}");
        match expected {
            Some(expected) => assert_codes(&actual.unwrap(), expected, describe),
            None => assert!(actual.is_err(), "{}", describe(0)),
        }
    }
}

fn any_shape_axis_and_strides(backend: &Backend) {
    let random = &mut Random(61);
    for _ in 0..if backend.is_slow() { 200 } else { 300 } {
        let (dtype, shape) = (random.pick(DType::ALL), random_shape(random));
        if shape.is_empty() || shape.iter().product::<usize>() > 5000 {
            continue;
        }
        let case = Case::random(dtype, random.below(shape.len()), random);
        let (x, out) = (
            Placed::random(dtype, &shape, false, random),
            Placed::random(case.output, &shape, true, random),
        );
        let codes = terms(dtype, x.layout.len(), random);
        case.trial(x, &codes, out).check(backend);
    }
}

fn lengths_around_each_switch(backend: &Backend) {
    static TRIALS: LazyLock<Vec<Trial>> = LazyLock::new(|| {
        let random = &mut Random(62);
        let lens = (0..=13).flat_map(|power| [(1 << power) - 1, 1 << power, (1 << power) + 1]);
        lens.flat_map(|len| [1, 3, 40, 300].map(|count| [count, len]))
            .filter(|[count, len]| count * len < 13_000)
            .map(|shape| Trial::matrix(random.pick(&DISTINCT), shape, random))
            .collect()
    });
    TRIALS.iter().for_each(|trial| trial.check(backend));
}

/// The first two are cut between threads, and all take several levels of a GPU's nodes.
fn long_lines(backend: &Backend) {
    static TRIALS: LazyLock<[Trial; 4]> = LazyLock::new(|| {
        let random = &mut Random(63);
        [
            (DType::I64, [1, 140_001]),
            (DType::F32, [1, 280_003]),
            (DType::F64, [17, 2100]),
            (DType::BF16, [33, 2400]),
        ]
        .map(|(dtype, shape)| Trial::matrix(dtype, shape, random))
    });
    TRIALS.iter().for_each(|trial| trial.check(backend));
}

/// The large pair hides the tiny term from every estimate. The last has more nodes than a GPU's
/// workspace holds.
fn a_tiny_term_long_before_a_tie(backend: &Backend) {
    for (len, width, hidden) in
        [(3000, 1, false), (3000, 1, true), (20_000, 1, false), (20_000, 1, true), (4200, 32, true)]
    {
        let mut values = vec![0.0_f32; len];
        if hidden {
            [values[1], values[2], values[len / 2], values[len / 2 + 1]] =
                [1e30, 1e10, -1e30, -1e10];
        }
        (values[3], values[len - 3], values[len - 2]) = (2f32.powi(-100), 1.0, 2f32.powi(-24));
        let (x, case) = (Placed::contiguous(DType::F32, &[len, width]), Case::plain(DType::F32));
        let rows = values.iter().map(|value| vec![value.to_bits().into(); width]);
        let codes = Vec::from_iter(rows.flatten());
        let trial = case.trial(x.clone(), &codes, x);
        assert_eq!(trial.expected.as_ref().unwrap()[len * width - 1], 0x3F80_0001);
        trial.check(backend);
    }
}

/// A line goes on from an exact total after a doubt, and where threads share it.
fn an_early_infinity_or_nan_lasts(backend: &Backend) {
    let len = if backend.is_slow() { 4096 } else { 120_000 };
    for (special, columns) in [(f64::NAN, 1), (f64::NEG_INFINITY, 1), (f64::INFINITY, 3)] {
        let start = [1.0, 2_f64.powi(-53), 2_f64.powi(-200), special];
        let value = |at: usize| start.get(at / columns).unwrap_or(&1.0).to_bits();
        let x = Placed::contiguous(DType::F64, &[len / columns, columns]);
        let codes = Vec::from_iter((0..x.layout.len()).map(value));
        Case::plain(DType::F64).trial(x.clone(), &codes, x).check(backend);
    }
}

fn the_output_may_be_the_input(backend: &Backend) {
    let (dtype, len) = (DType::F32, 9000);
    let codes = Kind::Cancelling.generate(oracle(dtype), len, &mut Random(64));
    let mut memory = backend.load(&to_bytes(dtype, &codes));
    memory.write(|bytes| {
        let all = bytes.reinterpret(dtype).unwrap();
        // SAFETY: only this call uses the memory.
        let (x, mut out) = (all.as_view(), unsafe { ViewMut::new(all.as_view()) }.unwrap());
        backend.device().cumsum(&x, ScanOptions::default().exclusive(true), &mut out).unwrap();
    });
    let expected = Case { exclusive: true, ..Case::plain(dtype) }.expected(dtype, &[len], &codes);
    assert_eq!(Some(to_codes(dtype, &memory.to_vec())), expected);
}

fn bad_requests_write_nothing(backend: &Backend) {
    let x = Placed::contiguous(DType::F32, &[2, 3]);
    x.load(backend, &[0; 6]).0.read(|bytes| {
        let x = x.view(bytes);
        let problem = |axis, output, shape: &[usize]| {
            let case = Case { axis, ..Case::plain(output) };
            case.actual(backend, &x, &Placed::contiguous(output, shape)).unwrap_err().to_string()
        };
        assert!(problem(2, DType::F32, &[2, 3]).contains("axis 2"));
        assert!(problem(0, DType::F32, &[3, 2]).contains("(3, 2)"));
        assert_eq!(
            problem(0, DType::I64, &[2, 3]),
            "the cumsum of float32 cannot have dtype int64"
        );
    });
}
