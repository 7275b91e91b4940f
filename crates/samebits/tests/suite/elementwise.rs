//! Minimum, maximum, clamp and the operations on -0.

use samebits::{
    DType, Elementwise, Error, Layout, Operand, Overflow, Result, Scalar, View, ViewMut,
};
use samebits_oracle::{Kind, Random};

use crate::backend::{Backend, assert_codes, on_gpu, oracle, to_bytes};
use crate::layouts::{Placed, offsets, random_shape};

on_every_backend!(
    every_pair_of_bytes,
    every_triple_of_notable_codes,
    every_length,
    any_layouts_and_broadcasts,
    a_row_among_many,
    any_overlap,
    negative_zero_is_found_anywhere,
    scalars_take_the_arrays_type,
    bad_requests_write_nothing,
);

pub const OPERATIONS: [&str; 8] = [
    "minimum",
    "maximum",
    "fmin",
    "fmax",
    "clamp",
    "fclamp",
    "is_negative_zero",
    "remove_negative_zero",
];

fn operation<'a>(name: &str, a: Operand<'a>, b: Operand<'a>) -> Elementwise<'a> {
    match name {
        "minimum" => Elementwise::Minimum(a),
        "maximum" => Elementwise::Maximum(a),
        "fmin" => Elementwise::Fmin(a),
        "fmax" => Elementwise::Fmax(a),
        "clamp" => Elementwise::Clamp([Some(a), Some(b)]),
        "fclamp" => Elementwise::Fclamp([a, b]),
        "is_negative_zero" => Elementwise::IsNegativeZero,
        "remove_negative_zero" => Elementwise::RemoveNegativeZero,
        _ => Elementwise::Cast(Overflow::Saturate),
    }
}

/// The float types that the name of an operation can be, to mean a saturating cast.
const CASTS: [&str; 4] = ["float64", "float32", "bfloat16", "float8_e5m2"];

fn output_type(name: &str, dtype: DType) -> DType {
    if name == "is_negative_zero" { DType::Bool } else { DType::from_name(name).unwrap_or(dtype) }
}

pub fn expected(name: &str, dtype: DType, [x, a, b]: [&[u64]; 3]) -> Vec<u64> {
    let of = oracle(dtype);
    let result = |index: usize| match name {
        "is_negative_zero" => of.is_negative_zero(x[index]).into(),
        "remove_negative_zero" if of.is_negative_zero(x[index]) => 0,
        "remove_negative_zero" => of.clean(x[index]),
        _ if CASTS.contains(&name) => {
            oracle(output_type(name, dtype)).encode(&of.decode(x[index]), true).unwrap()
        }
        _ => of.pick(name, [x[index], a[index], b[index]]),
    };
    (0..x.len()).map(result).collect()
}

fn apply(backend: &Backend, name: &str, [x, a, b]: [Operand; 3], mut out: ViewMut) -> Result<()> {
    backend.device().elementwise(&operation(name, a, b), &x, &mut out)
}

/// Runs `work` on views of three arrays in the backend's memory.
fn with_arrays<R>(
    memories: [&crate::backend::Memory; 3],
    placed: [&Placed; 3],
    work: impl FnOnce([View; 3]) -> R,
) -> R {
    memories[0].read(|x| {
        memories[1].read(|a| {
            memories[2].read(|b| work([placed[0].view(x), placed[1].view(a), placed[2].view(b)]))
        })
    })
}

pub fn of_vectors(backend: &Backend, name: &str, dtype: DType, inputs: [&[u64]; 3]) -> Vec<u64> {
    let (len, placed) = (inputs[0].len(), Placed::contiguous(dtype, &[inputs[0].len()]));
    let memories = inputs.map(|codes| backend.load(&to_bytes(dtype, codes)));
    with_arrays(memories.each_ref(), [&placed; 3], |views| {
        backend
            .output(output_type(name, dtype), len, 0, |out| {
                apply(backend, name, views.map(Operand::Array), out)
            })
            .unwrap()
    })
}

#[track_caller]
fn check_vectors(backend: &Backend, name: &str, dtype: DType, inputs: [&[u64]; 3]) {
    let describe = |index: usize| {
        format!("{name} of {dtype} {:x?} on {backend:?}", inputs.map(|codes| codes[index]))
    };
    assert_codes(
        &of_vectors(backend, name, dtype, inputs),
        &expected(name, dtype, inputs),
        describe,
    );
}

fn every_pair_of_bytes(backend: &Backend) {
    static EXPECTED: std::sync::LazyLock<Vec<(DType, &str, Vec<u64>)>> =
        std::sync::LazyLock::new(|| {
            let [x, a] = pairs();
            let cases = DType::ALL
                .iter()
                .filter(|dtype| dtype.size() == 1)
                .flat_map(|&dtype| OPERATIONS[..4].iter().map(move |&name| (dtype, name)));
            cases.map(|(dtype, name)| (dtype, name, expected(name, dtype, [&x, &a, &a]))).collect()
        });
    fn pairs() -> [Vec<u64>; 2] {
        [8, 0].map(|shift| (0..1 << 16).map(|pair| (pair >> shift) & 0xFF).collect())
    }

    let [x, a] = pairs();
    for (dtype, name, expected) in EXPECTED.iter() {
        assert_codes(&of_vectors(backend, name, *dtype, [&x, &a, &a]), expected, |pair| {
            format!("{name} of {dtype} {pair:#06x} on {backend:?}")
        });
    }
}

/// Zeros, the least and greatest numbers, infinities and NaNs, quiet and signalling, of both signs.
fn notable_codes(dtype: DType) -> Vec<u64> {
    let of = oracle(dtype);
    let all_ones = u64::MAX >> (64 - 8 * dtype.size());
    let magnitudes = [
        0,
        1,
        of.largest / 2,
        of.largest,
        of.largest.wrapping_add(1),
        of.largest.wrapping_add(2),
        all_ones & !of.sign,
    ];
    magnitudes
        .into_iter()
        .flat_map(|magnitude| [magnitude & all_ones, (magnitude | of.sign) & all_ones])
        .collect()
}

fn every_triple_of_notable_codes(backend: &Backend) {
    for &dtype in DType::ALL {
        let notable = notable_codes(dtype);
        let count = notable.len();
        let [x, a, b] = [1, count, count * count].map(|period| {
            Vec::from_iter((0..count.pow(3)).map(|index| notable[index / period % count]))
        });
        for name in OPERATIONS {
            check_vectors(backend, name, dtype, [&x, &a, &b]);
        }

        // Constant bounds take other paths.
        let memory = backend.load(&to_bytes(dtype, &notable));
        for (index, name) in (0..count * count)
            .flat_map(|index| OPERATIONS[..6].iter().map(move |name| (index, name)))
            .step_by(if backend.is_slow() { 11 } else { 1 })
        {
            let [a, b] = [notable[index % count], notable[index / count]];
            let actual = memory.read(|x| {
                let [a, b] = [a, b].map(|code| Operand::Scalar(Scalar::from_code(dtype, code)));
                backend.output(dtype, count, 0, |out| {
                    apply(backend, name, [x.reinterpret(dtype).unwrap().into(), a, b], out)
                })
            });
            let crossed = name.ends_with("clamp")
                && oracle(dtype)
                    .decode(a)
                    .compare(&oracle(dtype).decode(b))
                    .is_some_and(|order| order.is_gt());
            assert_eq!(
                matches!(actual, Err(Error::CrossedBounds { .. })),
                crossed,
                "{name} of {dtype} between {a:#x} and {b:#x}"
            );
            if !crossed {
                let expected = expected(name, dtype, [&notable, &vec![a; count], &vec![b; count]]);
                assert_codes(&actual.unwrap(), &expected, |index| {
                    format!("{name} of {dtype} {:x?} on {backend:?}", [notable[index], a, b])
                });
            }
        }
    }
}

fn every_length(backend: &Backend) {
    let random = &mut Random(1);
    for (dtype, name) in [
        (DType::F32, "clamp"),
        (DType::BF16, "fmin"),
        (DType::I8, "maximum"),
        (DType::F64, "float8_e5m2"),
        (DType::U8, "float32"),
    ] {
        let inputs = [(); 3].map(|()| Kind::Bits.generate(oracle(dtype), 4200, random));
        let all = expected(name, dtype, inputs.each_ref().map(Vec::as_slice));
        for len in (0..all.len()).filter(|len| *len < 140 || (len + 20) % 1024 < 40) {
            let actual =
                of_vectors(backend, name, dtype, inputs.each_ref().map(|codes| &codes[..len]));
            assert_codes(&actual, &all[..len], |_| {
                format!("{name} of {len} {dtype} on {backend:?}")
            });
        }
    }
}

/// `codes`, which have `own` shape, repeated to fill `shape`.
fn broadcast(codes: &[u64], own: &[usize], shape: &[usize]) -> Vec<u64> {
    let strides = Layout::contiguous(own, 1)
        .unwrap()
        .strides()
        .iter()
        .zip(own)
        .map(|(&stride, &len)| stride * isize::from(len != 1))
        .collect();
    let strides = [vec![0; shape.len() - own.len()], strides].concat();
    offsets(&Layout::new(shape, &strides).unwrap())
        .into_iter()
        .map(|offset| codes[offset as usize])
        .collect()
}

/// Chunks of the CPU hold many such rows, a few, one, or a part of one.
fn a_row_among_many(backend: &Backend) {
    let random = &mut Random(9);
    let many = if backend.is_slow() { 300 } else { 20_000 };
    for shape in [[many, 12], [9, 640], [3, 2048], [3, 2049]] {
        let shapes = [&shape[..], &shape[1..], &[]];
        let placed = shapes.map(|own| Placed::contiguous(DType::F32, own));
        let loaded = placed.each_ref().map(|own| {
            own.load(backend, &Kind::Bits.generate(oracle(DType::F32), own.layout.len(), random))
        });
        let inputs = [0, 1, 2].map(|input| broadcast(&loaded[input].1, shapes[input], &shape));
        for name in ["maximum", "fclamp"] {
            let memories = loaded.each_ref().map(|(memory, _)| memory);
            let actual = with_arrays(memories, placed.each_ref(), |views| {
                placed[0]
                    .output(backend, |out| apply(backend, name, views.map(Operand::Array), out))
            });
            let expected = expected(name, DType::F32, inputs.each_ref().map(Vec::as_slice));
            assert_codes(&actual.unwrap(), &expected, |_| {
                format!("{name} of {shape:?} on {backend:?}")
            });
        }
    }
}

fn any_layouts_and_broadcasts(backend: &Backend) {
    let random = &mut Random(2);
    for round in 0..500 {
        let (dtype, name) =
            (random.pick(DType::ALL), random.pick(&[&OPERATIONS[..], &CASTS[1..]].concat()));
        // A few are large enough for threads.
        let shape =
            if round < 2 && !backend.is_slow() { vec![3, 401, 200] } else { random_shape(random) };
        let placed = [(); 3].map(|()| {
            let skipped = random.below(3).min(random.below(3)).min(shape.len());
            let own: Vec<_> = shape[skipped..]
                .iter()
                .map(|&len| if random.below(6) == 0 { 1 } else { len })
                .collect();
            Placed::random(dtype, &own, false, random)
        });
        let loaded = placed.each_ref().map(|placed| {
            placed.load(backend, &Kind::Bits.generate(oracle(dtype), placed.layout.len(), random))
        });
        let inputs = [0, 1, 2]
            .map(|input| broadcast(&loaded[input].1, placed[input].layout.shape(), &shape));
        let out = Placed::random(output_type(name, dtype), &shape, true, random);
        let actual =
            with_arrays(loaded.each_ref().map(|(memory, _)| memory), placed.each_ref(), |views| {
                out.output(backend, |out| apply(backend, name, views.map(Operand::Array), out))
            });
        let expected = expected(name, dtype, inputs.each_ref().map(Vec::as_slice));
        assert_codes(&actual.unwrap(), &expected, |_| {
            format!("{name} on {backend:?} of {placed:?} to {out:?}")
        });
    }
}

/// Only bindings can make an input that overlaps the output, as this does.
fn any_overlap(backend: &Backend) {
    let random = &mut Random(3);
    for _ in 0..300 {
        let (dtype, name, shape) = (
            random.pick(DType::ALL),
            random.pick(&["clamp", "maximum", "float32", "float8_e5m2"]),
            random_shape(random),
        );
        let out = Placed::random(output_type(name, dtype), &shape, true, random);
        let placed = [(); 3].map(|()| match random.below(3) {
            0 => Placed::random(dtype, &shape, false, random),
            shift => Placed { dtype, start: out.start + (shift - 1) * dtype.size(), ..out.clone() },
        });
        let len = placed.iter().chain([&out]).map(|placed| placed.blank(0).len()).max().unwrap();
        let mut bytes: Vec<u8> = (0..len).map(|_| random.bits() as u8).collect();
        let mut memory = backend.load(&bytes);
        memory.write(|all| {
            let inputs = placed.each_ref().map(|placed| {
                // SAFETY: the memory outlives the views, and only this call reads and writes it.
                unsafe { std::mem::transmute::<View, View>(placed.view(all.as_view())) }.into()
            });
            apply(backend, name, inputs, out.view_mut(all)).unwrap();
        });
        let results = expected(
            name,
            dtype,
            placed.each_ref().map(|placed| placed.codes(&bytes)).each_ref().map(Vec::as_slice),
        );
        out.store(&mut bytes, &results);
        assert!(memory.to_vec() == bytes, "{name} on {backend:?} of {placed:?} to {out:?}");
    }
}

fn negative_zero_is_found_anywhere(backend: &Backend) {
    let random = &mut Random(4);
    for &dtype in DType::ALL {
        for _ in 0..12 {
            let (of, shape) = (oracle(dtype), random_shape(random));
            let placed = Placed::random(dtype, &shape, false, random);
            let mut codes = Kind::Bits.generate(of, placed.layout.len(), random);
            codes.iter_mut().filter(|code| of.is_negative_zero(**code)).for_each(|code| *code = 0);
            if !codes.is_empty() && random.below(3) != 0 {
                let index = random.below(codes.len());
                codes[index] = of.sign;
            }
            let (memory, codes) = placed.load(backend, &codes);
            let found = memory.read(|bytes| {
                backend.output(DType::Bool, 1, 0, |mut out| {
                    backend.device().has_negative_zero(&placed.view(bytes), &mut out)
                })
            });
            assert_eq!(
                found.unwrap(),
                [u64::from(codes.iter().any(|&code| of.is_negative_zero(code)))],
                "{placed:?} on {backend:?}"
            );
        }
    }
}

/// The result of `operation` in place on `codes`, or its error's message.
fn in_place(
    backend: &Backend,
    dtype: DType,
    codes: &[u64],
    operation: Elementwise,
) -> Result<Vec<u64>, String> {
    let (placed, bytes) = (Placed::contiguous(dtype, &[codes.len()]), to_bytes(dtype, codes));
    let mut memory = backend.load(&bytes);
    let result = memory.write(|bytes| {
        backend.device().elementwise(&operation, &Operand::Out, &mut placed.view_mut(bytes))
    });
    assert!(result.is_ok() || memory.to_vec() == bytes);
    result.map(|()| placed.codes(&memory.to_vec())).map_err(|error| error.to_string())
}

fn scalars_take_the_arrays_type(backend: &Backend) {
    type Case<'a> = (DType, &'a [u64], Elementwise<'a>, Result<&'a [u64], &'a str>);
    use Elementwise::{Clamp, Fclamp, Fmin, Maximum, Minimum};
    let clamp = |min: f64, max: f64| Clamp([Some(min.into()), Some(max.into())]);
    let huge = Operand::Scalar(Scalar::from_integer(false, &[1; 200]));
    let cases: [Case; 21] = [
        (DType::F32, &[0x8000_0000, 0xFFC0_0001], Elementwise::relu(), Ok(&[0, 0x7FFF_FFFF])),
        (DType::F16, &[0x8000, 0x7C00], Elementwise::relu6(), Ok(&[0, 0x4600])),
        (DType::F32, &[0x8000_0000], clamp(-1.0, 1.0), Ok(&[0x8000_0000])),
        (
            DType::F32,
            &[0x8000_0000, 0xFFC0_0001],
            Clamp([None, None]),
            Ok(&[0x8000_0000, 0x7FFF_FFFF]),
        ),
        (DType::F16, &[0], Maximum((2.0 + 2f64.powi(-10) + 2f64.powi(-45)).into()), Ok(&[0x4001])),
        (DType::F16, &[0], Maximum(1e9.into()), Ok(&[0x7C00])),
        (DType::F8E4M3Fn, &[0], Maximum(f64::INFINITY.into()), Ok(&[0x7E])),
        (DType::F8E8M0Fnu, &[0, 0x90], clamp(-1.0, 1.0), Ok(&[0, 0x7F])),
        (DType::F8E5M3Fnu, &[0, 9], Maximum((-1).into()), Ok(&[0, 9])),
        (
            DType::F8E5M3Fnu,
            &[9],
            Fmin((-1).into()),
            Err("b is -1, which float8_e5m3fnu cannot hold"),
        ),
        (DType::F64, &[0], Maximum(huge.clone()), Ok(&[0x7FF0 << 48])),
        (DType::F4E2M1Fn, &[0xF3], Fmin(f32::NAN.into()), Ok(&[3])),
        (
            DType::F4E2M1Fn,
            &[3],
            Minimum(f32::NAN.into()),
            Err("b is NaN, which float4_e2m1fn cannot hold"),
        ),
        (DType::U8, &[0, 255], clamp(-0.5, f64::INFINITY), Ok(&[0, 255])),
        (DType::I8, &[0x80, 9], Fclamp([(-2.0).into(), f64::NAN.into()]), Ok(&[0xFE, 9])),
        (DType::I64, &[1 << 63], Clamp([Some(i64::MIN.into()), Some(huge)]), Ok(&[1 << 63])),
        (DType::Bool, &[0, 7], Elementwise::relu6(), Ok(&[0, 1])),
        (DType::U8, &[1], clamp(0.5, 9.0), Err("min is 0.5, which uint8 cannot hold")),
        (
            DType::U8,
            &[1],
            Clamp([Some(256.into()), None]),
            Err("min is 256, which uint8 cannot hold"),
        ),
        (DType::I8, &[1], Minimum(128.into()), Err("b is 128, which int8 cannot hold")),
        (DType::F32, &[1], clamp(0.0, -0.0), Err("min is 0.0, which is above max, -0.0")),
    ];
    for (dtype, codes, operation, expected) in cases {
        let described = format!("{operation:?} of {dtype} {codes:x?}");
        assert_eq!(
            in_place(backend, dtype, codes, operation).as_deref().map_err(String::as_str),
            expected,
            "{described}"
        );
    }
}

fn bad_requests_write_nothing(backend: &Backend) {
    backend.zeros(24).read(|bytes| {
        let array = |dtype| Operand::Array(bytes.clone().reinterpret(dtype).unwrap());
        let message = |operation| in_place(backend, DType::F32, &[1, 2, 3], operation).unwrap_err();
        assert_eq!(
            message(Elementwise::Fmax(array(DType::F64))),
            "a has dtype float32 and b has dtype float64: cast one of them"
        );
        assert_eq!(
            message(Elementwise::Fmax(array(DType::F32))),
            "the shapes (6,) and (3,) do not broadcast to one"
        );
        assert_eq!(
            message(Elementwise::IsNegativeZero),
            "the is_negative_zero of float32 cannot have dtype float32"
        );
    });
    assert_eq!(
        in_place(backend, DType::I8, &[1], Elementwise::Cast(Overflow::Saturate)).unwrap_err(),
        "the cast of int8 cannot have dtype int8"
    );
    assert!(matches!(samebits::minimum(&[1], Operand::Out), Err(Error::NoOutput)));
}

/// Writes them from a broadcast row and then in place, and sums them.
fn more_than_2_to_the_32_elements(backend: &Backend) {
    let (rows, row) = ((1_usize << 32) / 255 + 1, Vec::from_iter(0..255_u8));
    let (device, mut memory) = (backend.device(), backend.zeros(rows * row.len()));
    memory.write(|mut bytes| {
        backend.load(&row).read(|row| {
            device
                .elementwise(
                    &Elementwise::Maximum(9.into()),
                    &row.into(),
                    &mut bytes.reborrow().reshape(&[rows, 255]).unwrap(),
                )
                .unwrap()
        });
        device.elementwise(&Elementwise::Minimum(200.into()), &Operand::Out, &mut bytes).unwrap();
    });
    let total = memory
        .read(|bytes| crate::reduce::reduce(backend, samebits::Reduction::Sum, &bytes, DType::U64))
        .unwrap();
    assert_eq!(
        total,
        rows as u64 * row.iter().map(|&code| u64::from(code.clamp(9, 200))).sum::<u64>()
    );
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
