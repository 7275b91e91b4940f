//! The row functions, bit for bit as their page gives them. The Python tests check their accuracy.

use samebits::{Cpu, DType, Error, Layout, NormOptions, Result, View, ViewMut};
use samebits_oracle::{Kind, Random, RowCall, Summary};

use crate::backend::{Backend, assert_codes, floats, on_cpu, oracle};
use crate::layouts::{Placed, lines};

on_every_backend!(
    every_kind_of_data,
    every_type,
    lengths_around_each_method,
    any_layouts,
    means_that_cancel,
    residuals,
    many_axes_and_outputs_in_place,
    bad_arguments,
);

const FUNCTIONS: [&str; 5] = ["softmax", "log_softmax", "logsumexp", "rms_norm", "layer_norm"];
const WIDE: [DType; 4] = [DType::F64, DType::F32, DType::F16, DType::BF16];

#[derive(Clone, Debug)]
struct Case {
    function: &'static str,
    x: Placed,
    axis: usize,
    out: Placed,
    eps: f64,
    /// The weight and the bias.
    vectors: [Option<Placed>; 2],
    rounds: bool,
}

impl Case {
    /// Along the last axis of contiguous arrays. The norms get all their options at random.
    fn new(
        function: &'static str,
        [input, output]: [DType; 2],
        shape: &[usize],
        random: &mut Random,
    ) -> Self {
        let (axis, mut out_shape) = (shape.len() - 1, shape.to_vec());
        if function == "logsumexp" {
            out_shape[axis] = 1;
        }
        let vectors = [function.ends_with("norm"), function == "layer_norm"].map(|is_taken| {
            let dtype = random.pick(&[input, input, input, DType::F32, DType::BF16]);
            (is_taken && random.below(4) != 0).then(|| Placed::contiguous(dtype, &shape[axis..]))
        });
        let eps = if function.ends_with("norm") {
            random.pick(&[0.0, 1e-5, 1e-5, 1e-12, 3e30, 1e-300])
        } else {
            0.0
        };
        let rounds = function == "rms_norm" && input.size() > 1 && random.below(3) == 0;
        let (x, out) = (Placed::contiguous(input, shape), Placed::contiguous(output, &out_shape));
        Self { function, x, axis, out, eps, vectors, rounds }
    }

    fn len(&self) -> usize {
        self.x.layout.shape()[self.axis]
    }

    fn call(
        &self,
        backend: &Backend,
        x: &View,
        options: &NormOptions,
        out: &mut ViewMut,
    ) -> Result<()> {
        let (device, axis) = (backend.device(), self.axis as isize);
        match self.function {
            "softmax" => device.softmax(x, axis, out),
            "log_softmax" => device.log_softmax(x, axis, out),
            "logsumexp" => device.logsumexp(x, axis, out),
            "rms_norm" => device.rms_norm(x, options, out),
            _ => device.layer_norm(x, options, out),
        }
    }

    /// Compares what `call` writes with the oracle's results for the elements `codes`.
    fn compare(
        &self,
        backend: &Backend,
        codes: &[u64],
        random: &mut Random,
        call: impl FnOnce(&NormOptions, &mut ViewMut) -> Result<()>,
    ) {
        let absent = Placed::contiguous(DType::F32, &[0]);
        let placed = self.vectors.each_ref().map(|vector| vector.as_ref().unwrap_or(&absent));
        let [(weight, weights), (bias, biases)] = placed.map(|vector| {
            let kind =
                random.pick(&[Kind::Typical, Kind::Typical, Kind::Binades(200), Kind::NonFinite]);
            vector.load(backend, &kind.generate(oracle(vector.dtype), vector.layout.len(), random))
        });
        let actual = self.out.output(backend, |mut out| {
            weight.read(|weight| {
                bias.read(|bias| {
                    let mut options = NormOptions::new(self.eps).round_before_weight(self.rounds);
                    if let Some(vector) = &self.vectors[0] {
                        options = options.weight(vector.view(weight));
                    }
                    if let Some(vector) = &self.vectors[1] {
                        options = options.bias(vector.view(bias));
                    }
                    call(&options, &mut out)
                })
            })
        });
        let reference = RowCall {
            function: self.function,
            input: oracle(self.x.dtype),
            output: oracle(self.out.dtype),
            eps: self.eps,
            weight: self.vectors[0].as_ref().map(|vector| (oracle(vector.dtype), &weights[..])),
            bias: self.vectors[1].as_ref().map(|vector| (oracle(vector.dtype), &biases[..])),
            round_before_weight: self.rounds,
        };
        let mut expected = vec![0; self.out.layout.len()];
        for (from, to) in
            lines(self.x.layout.shape(), self.axis).zip(lines(self.out.layout.shape(), self.axis))
        {
            let Some(results) =
                reference.results(&Vec::from_iter(from.iter().map(|&index| codes[index])))
            else {
                return assert!(
                    matches!(actual, Err(Error::NanNotRepresentable { .. })),
                    "{self:?}"
                );
            };
            to.into_iter().zip(results).for_each(|(index, result)| expected[index] = result);
        }
        assert_codes(&actual.unwrap(), &expected, |_| {
            format!("{self:?} on {backend:?}, from {:x?}", &codes[..codes.len().min(40)])
        });
    }

    fn check(&self, backend: &Backend, codes: &[u64], random: &mut Random) {
        let (memory, codes) = self.x.load(backend, codes);
        self.compare(backend, &codes, random, |options, out| {
            memory.read(|bytes| self.call(backend, &self.x.view(bytes), options, out))
        });
    }

    /// With a row of each of `kinds` in turn.
    fn check_kinds(&self, backend: &Backend, kinds: &[Kind], random: &mut Random) {
        let rows =
            kinds.iter().cycle().take(self.x.layout.len().checked_div(self.len()).unwrap_or(0));
        let codes: Vec<_> =
            rows.flat_map(|kind| kind.generate(oracle(self.x.dtype), self.len(), random)).collect();
        self.check(backend, &codes, random);
    }
}

fn every_kind_of_data(backend: &Backend) {
    let random = &mut Random(1);
    for function in FUNCTIONS {
        for dtype in WIDE {
            for len in [1, 2, 8, 32, 37] {
                let case = Case::new(function, [dtype; 2], &[Kind::ALL.len(), len], random);
                case.check_kinds(backend, &Kind::ALL, random);
            }
        }
    }
    // Logits around each switch of the recipe, with masks.
    for function in &FUNCTIONS[..3] {
        for (dtype, depth, far) in [(DType::F32, 105.0, 512.0), (DType::F64, 746.0, 2048.0)] {
            let mut codes = Vec::new();
            for top in [0.0, -0.0, 3.0, far - 1.0, far, -far, 1.0 - far, 100.0 - far, 1e7] {
                for gap in [0.0, 1.0, 30.0, depth - 15.0, depth + 39.5, depth + 40.5, f64::INFINITY]
                {
                    let other = |random: &mut Random| {
                        top - gap
                            - random.pick(&[1.0, depth, f64::INFINITY])
                                * (1 + random.below(999)) as f64
                                / 800.0
                    };
                    codes.extend([top - gap, other(random), top, other(random)]);
                }
            }
            let code = |value: &f64| {
                if dtype == DType::F32 { (*value as f32).to_bits().into() } else { value.to_bits() }
            };
            let case = Case::new(function, [dtype; 2], &[codes.len() / 4, 4], random);
            case.check(backend, &Vec::from_iter(codes.iter().map(code)), random);
        }
    }
}

fn every_type(backend: &Backend) {
    let random = &mut Random(2);
    for function in FUNCTIONS {
        let pairs = floats().flat_map(|dtype| [[dtype, DType::F32], [random.pick(&WIDE), dtype]]);
        for types in pairs.collect::<Vec<_>>() {
            let case = Case::new(function, types, &[2, random.pick(&[12, 13])], random);
            case.check_kinds(backend, &[Kind::Typical, random.pick(&Kind::ALL)], random);
        }
    }
}

fn lengths_around_each_method(backend: &Backend) {
    let random = &mut Random(3);
    let mut shapes = vec![
        [3, 0],
        [0, 5],
        [70, 4],
        [40, 33],
        [21, 128],
        [9, 1024],
        [2, 1028],
        [2, 4083],
        [1, 8196],
    ];
    shapes.extend([[1, 16384], [2, 16388], [2, 20001], [1, 24577], [1, 32772]]);
    let kinds = [Kind::Typical, Kind::Binades(19), Kind::NonFinite];
    for shape in shapes {
        for function in FUNCTIONS {
            // The oracle is slow to round to a narrow type.
            let input = random.pick(&[DType::F32, DType::F32, DType::BF16, DType::F64]);
            let output = if input == DType::BF16 && shape[1] > 2000 { DType::F32 } else { input };
            let case = Case::new(function, [input, output], &shape, random);
            Case { rounds: case.rounds && input == output, ..case }
                .check_kinds(backend, &kinds, random);
        }
    }
    // Around the longest row that works in `f32`.
    for len in [1 << 19, (1 << 19) + 1].into_iter().filter(|_| !backend.is_slow()) {
        Case::new("logsumexp", [DType::F32; 2], &[1, len], random)
            .check_kinds(backend, &kinds, random);
    }
}

fn any_layouts(backend: &Backend) {
    let random = &mut Random(4);
    for _ in 0..150 {
        let (function, types) = (random.pick(&FUNCTIONS), [random.pick(&WIDE), random.pick(&WIDE)]);
        let mut shape =
            vec![random.pick(&[1, 3]), random.pick(&[2, 4, 5]), random.pick(&[1, 8, 20, 40])];
        random.shuffle(&mut shape);
        let mut case = Case::new(function, types, &shape, random);
        case.axis = if function.ends_with("norm") { 2 } else { random.below(3) };
        case.x = Placed::random(types[0], &shape, false, random);
        for vector in case.vectors.iter_mut().flatten() {
            *vector = Placed::random(vector.dtype, &shape[2..], false, random);
        }
        if function == "logsumexp" {
            shape[case.axis] = 1;
        }
        case.out = Placed::random(types[1], &shape, true, random);
        case.check_kinds(backend, &[Kind::Typical], random);
    }
    // Rows that lie side by side, enough of them for a thread each.
    let mut case = Case::new(
        "softmax",
        [DType::F32; 2],
        &[3, if backend.is_slow() { 200 } else { 20_000 }],
        random,
    );
    case.axis = 0;
    case.check_kinds(backend, &[Kind::Typical], random);
}

/// Rows on both sides of each switch between lanes, copies and work in place, in whole tiles and in
/// parts of one. Either array may lie as rows or as columns.
#[test]
fn tiles_on_the_cpu() {
    let matrix = |dtype: DType, [rows, len]: [usize; 2], random: &mut Random| {
        let gap = random.pick(&[0, 0, 3]);
        let strides = random.pick(&[[len + gap, 1], [1, rows + gap]]);
        let strides = strides.map(|stride| (stride * dtype.size()) as isize);
        Placed::new(dtype, Layout::new(&[rows, len], &strides).unwrap(), 0)
    };
    on_cpu(|backend| {
        let random = &mut Random(8);
        let shapes = [
            [64, 1],
            [130, 2],
            [64, 3],
            [71, 12],
            [64, 15],
            [75, 16],
            [70, 17],
            [9, 31],
            [20, 257],
        ];
        for (shape, function) in
            shapes.into_iter().flat_map(|shape| FUNCTIONS.map(|own| (shape, own)))
        {
            // A mean that cancels takes its whole tile out of the lanes.
            let plain = [Kind::Typical, Kind::NonFinite, Kind::Zeros, Kind::Huge, Kind::Subnormal];
            for (input, kinds) in [
                (DType::F32, &Kind::ALL[..]),
                (DType::F32, &plain),
                (DType::F64, random.pick(&[&plain[..], &Kind::ALL])),
                (random.pick(&[DType::F16, DType::BF16]), &Kind::ALL),
            ] {
                let mut case = Case::new(function, [input; 2], &shape, random);
                case.x = matrix(input, shape, random);
                case.out = matrix(input, [shape[0], case.out.layout.shape()[1]], random);
                case.check_kinds(backend, kinds, random);
            }
        }
    });
}

/// Threads share such rows, in place or through copies, and a NaN in one part reaches the others.
#[test]
fn long_rows_in_parts_on_the_cpu() {
    let backend = &Backend::Cpu(Cpu::default().with_threads(5).unwrap());
    let (random, shape) = (&mut Random(9), [2, 100_003]);
    for function in &FUNCTIONS[..4] {
        for (input, step) in [(DType::F32, 4), (DType::BF16, 6)] {
            let mut case = Case::new(function, [input, DType::F32], &shape, random);
            let layout = Layout::new(&shape, &[step * shape[1] as isize, step]).unwrap();
            case.x = Placed::new(input, layout, 0);
            let mut codes = Kind::Typical.generate(oracle(input), 2 * shape[1], random);
            codes[shape[1] + random.below(shape[1])] = u64::MAX >> (64 - 8 * input.size());
            case.check(backend, &codes, random);
        }
    }
}

/// Rows that are too long to copy give what a strided row does, which one thread copies whole.
#[test]
fn streamed_rows_on_the_cpu() {
    let on = |threads| Backend::Cpu(Cpu::default().with_threads(threads).unwrap());
    let random = &mut Random(10);
    for (dtype, kind) in [(DType::F64, Kind::Typical), (DType::BF16, Kind::NonFinite)] {
        let case = Case::new("logsumexp", [dtype; 2], &[(1 << 19) + 77], random);
        case.check_kinds(&on(3), &[kind], random);
    }
    let (dtype, len) = (DType::F32, (1 << 22) + 4099);
    let codes = Kind::Typical.generate(oracle(dtype), len, random);
    let layouts = [8, 4].map(|step| Placed::new(dtype, Layout::new(&[len], &[step]).unwrap(), 0));
    let memories = layouts.each_ref().map(|x| x.load(&on(1), &codes).0);
    for function in &FUNCTIONS[..4] {
        let case = Case::new(function, [dtype; 2], &[len], random);
        let [copied, streamed] = [(0, on(1)), (1, on(2))].map(|(which, backend)| {
            memories[which].read(|bytes| {
                let x = layouts[which].view(bytes);
                let options = NormOptions::new(1e-5).weight(x.clone());
                case.out.output(&backend, |mut out| case.call(&backend, &x, &options, &mut out))
            })
        });
        assert_codes(&streamed.unwrap(), &copied.unwrap(), |_| function.to_string());
    }
}

/// These take further passes, some in the same warp as rows that do not.
fn means_that_cancel(backend: &Backend) {
    let random = &mut Random(5);
    for dtype in [DType::F32, DType::F64] {
        for len in [3, 4, 64, 301, 2000] {
            let kinds =
                [Kind::Cancelling, Kind::Typical, Kind::Tied, Kind::Binades(2046), Kind::Sorted];
            let case = Case::new("layer_norm", [dtype; 2], &[kinds.len(), len], random);
            Case { eps: 0.0, ..case }.check_kinds(backend, &kinds, random);
        }
    }
    let case = Case::new("layer_norm", [DType::F32; 2], &[2, 4], random);
    let rows = [[2.0, 1.0, 1e-30, 1.0], [1.0, -1.0, 1e-44, 0.0_f32]];
    case.check(
        backend,
        &Vec::from_iter(rows.as_flattened().iter().map(|value| value.to_bits().into())),
        random,
    );
}

fn residuals(backend: &Backend) {
    let random = &mut Random(6);
    for dtype in WIDE {
        for shape in [[5, 8], [70, 6], [12, 20], [3, 301], [2, 2048], [2, 20_000], [1, 24_581]] {
            let is_plain = shape[1] > 301;
            if shape[1] > 2048 && dtype != DType::F32 {
                continue;
            }
            let (case, of) = (
                Case::new(
                    "rms_norm",
                    [dtype, if is_plain { dtype } else { random.pick(&WIDE) }],
                    &shape,
                    random,
                ),
                oracle(dtype),
            );
            let [x, residual, sum] = [(); 3].map(|()| {
                if is_plain { case.x.clone() } else { Placed::random(dtype, &shape, true, random) }
            });
            let [(x_memory, x_codes), (residual_memory, residual_codes)] =
                [&x, &residual].map(|array| {
                    let kind = if is_plain { Kind::Typical } else { random.pick(&Kind::ALL) };
                    array.load(backend, &kind.generate(of, array.layout.len(), random))
                });
            let sums: Vec<_> = x_codes
                .iter()
                .zip(residual_codes)
                .map(|(&a, b)| Summary::of(of, [a, b]).result("sum", of).unwrap())
                .collect();
            case.compare(backend, &sums, random, |options, out| {
                let written = sum.output(backend, |mut sum| {
                    x_memory.read(|x_bytes| {
                        residual_memory.read(|bytes| {
                            backend.device().add_rms_norm(
                                &x.view(x_bytes),
                                &residual.view(bytes),
                                options,
                                out,
                                &mut sum,
                            )
                        })
                    })
                });
                written.map(|written| {
                    assert_codes(&written, &sums, |_| format!("the sum in {case:?}"))
                })
            });
        }
    }
}

fn many_axes_and_outputs_in_place(backend: &Backend) {
    let random = &mut Random(7);
    let shape = [2, 2, 2, 2, 2, 2, 5];
    for function in FUNCTIONS {
        let mut case = Case::new(function, [DType::F32; 2], &shape, random);
        let strides = [4, 12, 36, 108, 324, 972, 2916];
        case.x = Placed::new(DType::F32, Layout::new(&shape, &strides).unwrap(), 0);
        case.check_kinds(backend, &[Kind::Typical], random);
    }
    let (x, codes) = (
        Placed::contiguous(DType::F32, &[3, 50]),
        Kind::Typical.generate(oracle(DType::F32), 150, random),
    );
    let (mut memory, _) = x.load(backend, &codes);
    let expected = memory.read(|bytes| {
        x.output(backend, |mut out| backend.device().softmax(&x.view(bytes), -1, &mut out))
    });
    memory.write(|bytes| {
        let mut out = x.view_mut(bytes);
        // SAFETY: only the call uses the memory, and it may read its output through its input.
        let input = unsafe { std::mem::transmute::<View, View<'static>>(out.as_view()) };
        backend.device().softmax(&input, -1, &mut out).unwrap();
    });
    assert_eq!(x.codes(&memory.to_vec()), expected.unwrap());
}

fn bad_arguments(backend: &Backend) {
    let (device, memory) = (backend.device(), backend.zeros(64));
    let message = |input, output, call: &dyn Fn(&View, &View, &mut ViewMut) -> Result<()>| {
        let error = Placed::contiguous(output, &[2, 3]).output(backend, |mut out| {
            memory.read(|bytes| {
                call(
                    &Placed::contiguous(input, &[2, 3]).view(bytes.clone()),
                    &bytes.strided(0, &[3], &[1])?,
                    &mut out,
                )
            })
        });
        error.unwrap_err().to_string()
    };
    let (float, plain) = (DType::F32, NormOptions::new(0.0));
    let softmax = |x: &View, _: &View, out: &mut ViewMut| device.softmax(x, 1, out);
    assert_eq!(message(DType::I32, float, &softmax), "softmax takes floats, not int32");
    assert_eq!(
        message(float, DType::I32, &softmax),
        "the softmax of float32 cannot have dtype int32"
    );
    assert!(
        message(float, float, &|x, _, out| device.log_softmax(x, 2, out))
            .starts_with("axis 2 is out of range")
    );
    assert_eq!(
        message(float, float, &|x, _, out| device.logsumexp(x, 1, out)),
        "out has shape (2, 3), but the result has shape (2, 1)"
    );
    for (eps, text) in [(-1.0, "-1.0"), (-1e-5, "-1e-5"), (f64::NAN, "NaN"), (f64::INFINITY, "inf")]
    {
        assert!(
            message(float, float, &|x, _, out| device.rms_norm(x, &NormOptions::new(eps), out))
                .starts_with(&format!("eps cannot be {text:?}"))
        );
    }
    assert_eq!(
        message(float, float, &|x, _, out| device.layer_norm(
            x,
            &plain.clone().weight(x.clone()),
            out
        )),
        "weight has shape (2, 3), but x of shape (2, 3) needs (3,)"
    );
    assert_eq!(
        message(float, float, &|x, bytes, out| device.layer_norm(
            x,
            &plain.clone().bias(bytes.clone()),
            out
        )),
        "bias has dtype uint8, but needs a float type"
    );
    assert_eq!(
        message(float, float, &|x, _, out| device.rms_norm(x, &plain.clone().bias(x.clone()), out)),
        "rms_norm takes no bias"
    );
    let rounding = plain.clone().round_before_weight(true);
    assert!(
        message(DType::F8E5M2, float, &|x, _, out| device.rms_norm(x, &rounding, out))
            .contains("16 bits or more")
    );
    assert_eq!(
        message(float, DType::F4E2M1Fn, &|x, _, out| device.rms_norm(x, &plain, out)),
        "the result is NaN, which float4_e2m1fn cannot hold"
    );
}
