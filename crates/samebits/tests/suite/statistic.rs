//! One reduction with its settings, as a backend runs it and as the oracle does.

use samebits::{
    DType, Determinism, Error, Layout, ReduceOptions, Reduction, Result, Scalar, View, ViewMut,
};
use samebits_oracle::{Kind, Random, Statistic};

use crate::backend::{Backend, oracle, to_bytes};
use crate::layouts::{Placed, offsets};

pub const OPERATIONS: [&str; 15] = [
    "sum",
    "mean",
    "min",
    "max",
    "nansum",
    "nanmean",
    "nanmin",
    "nanmax",
    "argmin",
    "argmax",
    "sum_of_squares",
    "norm",
    "var",
    "std",
    "vecdot",
];

pub fn to_codes(values: &[f32]) -> Vec<u64> {
    values.iter().map(|value| value.to_bits().into()).collect()
}

#[derive(Clone, Debug)]
pub struct Case {
    pub operation: &'static str,
    pub input: DType,
    pub output: DType,
    pub axes: Option<Vec<isize>>,
    pub keepdims: bool,
    pub initial: Option<(DType, u64)>,
    pub correction: f64,
    pub determinism: Determinism,
}

/// The reduction of that name. A dot product has the types of a sum of squares.
fn reduction(operation: &str) -> Reduction {
    *Reduction::ALL
        .iter()
        .find(|reduction| reduction.name() == operation)
        .unwrap_or(&Reduction::SumOfSquares)
}

impl Case {
    pub fn new(operation: &'static str, input: DType) -> Self {
        let (output, determinism) =
            (reduction(operation).default_output(input), Determinism::default());
        Self {
            operation,
            input,
            output,
            axes: None,
            keepdims: false,
            initial: None,
            correction: 0.0,
            determinism,
        }
    }

    /// The same with `output`, if the operation can give that.
    pub fn rounding_to(self, output: Option<DType>) -> Self {
        let allowed = output
            .filter(|&output| reduction(self.operation).check_output(self.input, output).is_ok());
        Self { output: allowed.unwrap_or(self.output), ..self }
    }

    /// Any operation over all axes, with any settings that it takes.
    pub fn random(input: DType, random: &mut Random) -> Self {
        let output = (random.below(2) == 0).then(|| random.pick(DType::ALL));
        let mut case = Self {
            keepdims: random.below(2) == 0,
            ..Self::new(random.pick(&OPERATIONS), input).rounding_to(output)
        };
        match case.operation.trim_start_matches("nan") {
            "var" | "std" => {
                case.correction = random.pick(&[0.0, 0.0, 1.0, 1.0, 2.0, 1.5, 0.1, -3.0, 1e30])
            }
            plain @ ("sum" | "min" | "max") if random.below(3) == 0 => {
                let rounds = plain == "sum" && case.output.format().is_some();
                let dtype = if rounds {
                    random.pick(&[input, DType::F64, DType::I64])
                } else {
                    case.output
                };
                case.initial =
                    Some((dtype, random.pick(&Kind::ALL).generate(oracle(dtype), 1, random)[0]));
            }
            _ => {}
        }
        case
    }

    pub fn statistic(&self) -> Statistic {
        Statistic {
            initial: self.initial.map(|(dtype, code)| (oracle(dtype), code)),
            correction: self.correction,
            ..Statistic::new(self.operation, oracle(self.input), oracle(self.output))
        }
    }

    fn options(&self) -> ReduceOptions<'_> {
        let options =
            self.axes.as_deref().map_or_else(ReduceOptions::default, ReduceOptions::along);
        let options = options
            .keepdims(self.keepdims)
            .correction(self.correction)
            .determinism(self.determinism);
        self.initial
            .map_or(options, |(dtype, code)| options.initial(Scalar::from_code(dtype, code)))
    }

    pub fn call(&self, backend: &Backend, [x, y]: [&View; 2], out: &mut ViewMut) -> Result<()> {
        match self.operation {
            "vecdot" => backend.device().vecdot(x, y, &self.options(), out),
            name => backend.device().reduce_with(reduction(name), x, &self.options(), out),
        }
    }

    /// The results for a row-major array, which is its own other factor.
    pub fn of_contiguous(
        &self,
        backend: &Backend,
        shape: &[usize],
        codes: &[u64],
    ) -> Result<Vec<u64>> {
        let out = Placed::contiguous(self.output, self.options().output_shape(shape)?.as_ref());
        backend.load(&to_bytes(self.input, codes)).read(|bytes| {
            let x = bytes.reinterpret(self.input)?.reshape(shape)?;
            out.output(backend, |mut out| self.call(backend, [&x, &x], &mut out))
        })
    }

    /// Compares the results for two arrays of one shape with the oracle's. The output has any layout.
    #[track_caller]
    pub fn check(&self, backend: &Backend, inputs: [(&Placed, &[u64]); 2], random: &mut Random) {
        let (shape, statistic) = (inputs[0].0.layout.shape(), self.statistic());
        let [(x_memory, xs), (y_memory, ys)] =
            inputs.map(|(placed, codes)| placed.load(backend, codes));
        let out = Placed::random(
            self.output,
            self.options().output_shape(shape).unwrap().as_ref(),
            true,
            random,
        );
        let actual = x_memory.read(|x| {
            y_memory.read(|y| {
                out.output(backend, |mut out| {
                    self.call(backend, [&inputs[0].0.view(x), &inputs[1].0.view(y)], &mut out)
                })
            })
        });

        let (starts, positions) = slices(shape, self.axes.as_deref());
        let of_slice = |start: &isize| {
            let [x, y] = [&xs, &ys].map(|codes| {
                Vec::from_iter(positions.iter().map(|position| codes[(start + position) as usize]))
            });
            statistic.result(&x, &y)
        };
        let expected: Option<Vec<_>> = starts.iter().map(of_slice).collect();
        let describe =
            || format!("{self:?} of {:?} on {backend:?}", inputs.map(|(placed, _)| placed));
        match (actual, expected) {
            (Err(Error::Empty { .. }), expected)
                if positions.is_empty() && expected.as_ref().is_none_or(Vec::is_empty) => {}
            (Err(Error::NanNotRepresentable { .. }), None) => {}
            (Ok(actual), Some(expected)) => {
                let allowed = u64::from(
                    self.determinism == Determinism::NotGuaranteed
                        && self.input.format().is_some()
                        && !["min", "max"].iter().any(|end| self.operation.ends_with(end)),
                );
                if let Some(index) = (0..expected.len())
                    .find(|&index| actual[index].abs_diff(expected[index]) > allowed)
                {
                    let slice = Vec::from_iter(
                        positions
                            .iter()
                            .take(20)
                            .map(|position| xs[(starts[index] + position) as usize]),
                    );
                    panic!(
                        "result {index} is {:#x}, not {:#x}, for {slice:x?}: {}",
                        actual[index],
                        expected[index],
                        describe()
                    );
                }
            }
            (actual, expected) => panic!("{actual:x?}, not {expected:x?}: {}", describe()),
        }
    }
}

/// In a row-major array of `shape`, the index at which each slice starts, and its elements' from there.
pub fn slices(shape: &[usize], axes: Option<&[isize]>) -> (Vec<isize>, Vec<isize>) {
    let strides = Layout::contiguous(shape, 1).unwrap().strides().to_vec();
    let is_reduced = |axis: usize| {
        axes.is_none_or(|axes| {
            axes.iter().any(|named| named.rem_euclid(shape.len() as isize) == axis as isize)
        })
    };
    [false, true]
        .map(|reduced| {
            let (shape, strides): (Vec<_>, Vec<_>) = (0..shape.len())
                .filter(|&axis| is_reduced(axis) == reduced)
                .map(|axis| (shape[axis], strides[axis]))
                .unzip();
            offsets(&Layout::new(&shape, &strides).unwrap())
        })
        .into()
}
