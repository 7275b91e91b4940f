//! Sorts and top-k.

use samebits::{DType, Layout, Result, SortOptions, View, ViewMut};
use samebits_oracle::{Kind, Random};

use crate::axes::DISTINCT;
use crate::backend::{Backend, assert_codes, on_gpu, oracle, to_bytes, to_codes};
use crate::layouts::{Placed, lines, random_shape};

on_every_backend!(
    any_shape_axis_and_strides,
    lengths_around_each_switch,
    long_rows,
    long_vectors_of_narrow_types,
    the_first_of_short_rows,
    the_first_of_long_rows,
    the_output_may_be_the_input,
    bad_requests_write_nothing,
);

#[derive(Clone, Copy, Debug)]
pub enum Call {
    Sort,
    Argsort(DType),
    Top(usize),
    ByKey(DType),
}

#[derive(Clone, Copy, Debug)]
pub struct Case {
    pub call: Call,
    pub axis: usize,
    pub descending: bool,
}

impl Call {
    fn random(len: usize, random: &mut Random) -> Self {
        let (some, index, value) = (
            random.below(len + 1),
            random.pick(&[DType::I64, DType::I32]),
            random.pick(DType::ALL),
        );
        let k = random.pick(&[0, 1, len, some, some, some % 70]).min(len);
        random.pick(&[
            Self::Sort,
            Self::Sort,
            Self::Argsort(index),
            Self::Top(k),
            Self::Top(k),
            Self::ByKey(value),
        ])
    }
}

/// The value that goes with key number `position`.
fn companion(dtype: DType, position: usize) -> u64 {
    oracle(dtype).wrap((position as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15))
}

impl Case {
    fn random(shape: &[usize], axis: usize, random: &mut Random) -> Self {
        Self { call: Call::random(shape[axis], random), axis, descending: random.below(2) == 0 }
    }

    fn out_shape(&self, shape: &[usize]) -> Vec<usize> {
        let mut shape = shape.to_vec();
        if let Call::Top(k) = self.call {
            shape[self.axis] = k;
        }
        shape
    }

    /// The codes of all outputs, one after the other.
    pub fn expected(&self, dtype: DType, shape: &[usize], codes: &[u64]) -> Vec<u64> {
        let (of, out_shape) = (oracle(dtype), self.out_shape(shape));
        let mut sources = vec![(0, 0); out_shape.iter().product()];
        for (positions, places) in lines(shape, self.axis).zip(lines(&out_shape, self.axis)) {
            let row: Vec<_> = positions.iter().map(|&position| codes[position]).collect();
            for (place, index) in places.into_iter().zip(of.argsort(&row, self.descending)) {
                sources[place] = (index as u64, positions[index]);
            }
        }
        let values = sources.iter().map(|&(_, position)| of.clean(codes[position]));
        let indices = sources.iter().map(|&(index, _)| index);
        match self.call {
            Call::Sort => values.collect(),
            Call::Argsort(_) => indices.collect(),
            Call::Top(_) => values.chain(indices).collect(),
            Call::ByKey(other) => values
                .chain(
                    sources
                        .iter()
                        .map(|&(_, position)| oracle(other).clean(companion(other, position))),
                )
                .collect(),
        }
    }

    /// Likewise by `backend`, with the other arrays where `place` puts them.
    pub fn actual(
        &self,
        backend: &Backend,
        x: &View,
        mut place: impl FnMut(DType, &[usize]) -> Placed,
    ) -> Result<Vec<u64>> {
        let (device, shape) = (backend.device(), self.out_shape(x.layout().shape()));
        let (options, sorted) = (
            SortOptions::along(self.axis as isize).descending(self.descending),
            place(x.dtype(), &shape),
        );
        let both = |second: &Placed, call: &dyn Fn(&mut ViewMut, &mut ViewMut) -> Result<()>| {
            let mut others = Vec::new();
            let values = sorted.output(backend, |mut values| {
                second
                    .output(backend, |mut out| call(&mut values, &mut out))
                    .map(|codes| others = codes)
            })?;
            Ok([values, others].concat())
        };
        match self.call {
            Call::Sort => sorted.output(backend, |mut out| device.sort(x, options, &mut out)),
            Call::Argsort(index) => {
                place(index, &shape).output(backend, |mut out| device.argsort(x, options, &mut out))
            }
            Call::Top(k) => both(&place(DType::I64, &shape), &|values, indices| {
                device.topk(x, k, options, values, indices)
            }),
            Call::ByKey(other) => {
                let (values, codes) = (
                    place(other, &shape),
                    Vec::from_iter(
                        (0..x.layout().len()).map(|position| companion(other, position)),
                    ),
                );
                values.load(backend, &codes).0.read(|bytes| {
                    let values = values.view(bytes);
                    both(&place(other, &shape), &|keys, out| {
                        device.sort_by_key(x, &values, options, keys, out)
                    })
                })
            }
        }
    }

    fn check(
        &self,
        backend: &Backend,
        x: &Placed,
        codes: &[u64],
        place: impl FnMut(DType, &[usize]) -> Placed,
    ) {
        let (memory, codes) = x.load(backend, codes);
        let actual = memory.read(|bytes| self.actual(backend, &x.view(bytes), place)).unwrap();
        assert_codes(&actual, &self.expected(x.dtype, x.layout.shape(), &codes), |_| {
            format!("{backend:?} {self:?} {x:?}")
        });
    }

    fn check_contiguous(
        &self,
        backend: &Backend,
        dtype: DType,
        shape: &[usize],
        random: &mut Random,
    ) {
        let codes = keys(dtype, shape.iter().product(), random);
        self.check(backend, &Placed::contiguous(dtype, shape), &codes, Placed::contiguous);
    }
}

/// Any kind of data, as it is, in order, in reverse, or with few values. Some have NaNs of any bits.
fn keys(dtype: DType, len: usize, random: &mut Random) -> Vec<u64> {
    let (of, kind) = (oracle(dtype), random.pick(&Kind::ALL));
    let mut codes = random.pick(&[kind, Kind::Bits, Kind::Typical]).generate(of, len, random);
    if let Some(nan) = of.nan.filter(|_| random.below(2) == 0) {
        let sign = 1 << (8 * dtype.size() - 1);
        (0..len.div_ceil(random.pick(&[2, 50])))
            .for_each(|_| codes[random.below(len)] = nan ^ (random.bits() & (sign | 3)));
    }
    let values = random.pick(&[1, 2, 5]).min(len);
    match random.below(6) {
        0 => codes.sort_by_cached_key(|&code| of.place(code)),
        1 => codes.sort_by_cached_key(|&code| -of.place(code)),
        2 => codes = (0..len).map(|_| codes[random.below(values)]).collect(),
        _ => {}
    }
    codes
}

fn any_shape_axis_and_strides(backend: &Backend) {
    let random = &mut Random(51);
    for _ in 0..if backend.is_slow() { 200 } else { 1000 } {
        let (dtype, shape) = (random.pick(DType::ALL), random_shape(random));
        if shape.is_empty() || (backend.is_slow() && shape.iter().product::<usize>() > 5000) {
            continue;
        }
        let (case, x) = (
            Case::random(&shape, random.below(shape.len()), random),
            Placed::random(dtype, &shape, false, random),
        );
        let codes = keys(dtype, x.layout.len(), random);
        case.check(backend, &x, &codes, |dtype, shape| Placed::random(dtype, shape, true, random));
    }
}

fn lengths_around_each_switch(backend: &Backend) {
    let random = &mut Random(52);
    for len in
        (0..=14).flat_map(|power| [(1 << power) - 1, 1 << power, (1 << power) + 1, 3 << power >> 1])
    {
        for _ in 0..if backend.is_slow() { 2 } else { 10 } {
            let shape = [random.pick(&[1, 2, 3, 40]).min(1 + 10_000 / (len + 1)), len];
            Case::random(&shape, 1, random).check_contiguous(
                backend,
                random.pick(&DISTINCT),
                &shape,
                random,
            );
        }
    }
}

fn long_rows(backend: &Backend) {
    let random = &mut Random(53);
    for dtype in DISTINCT {
        let lens: &[usize] = if backend.is_slow() {
            &[9001, 40_000]
        } else {
            &[9001, 65_535, 65_536, 65_537, 150_001]
        };
        for _ in 0..if backend.is_slow() { 1 } else { 3 } {
            let (len, axis) = (random.pick(lens), random.below(2));
            let mut shape = [if len < 10_000 { 3 } else { 1 }; 2];
            shape[axis] = len;
            let (x, codes) = (
                Placed::random(dtype, &shape, false, random),
                keys(dtype, shape[0] * shape[1], random),
            );
            Case::random(&shape, axis, random).check(backend, &x, &codes, |dtype, shape| {
                Placed::random(dtype, shape, true, random)
            });
        }
    }
}

/// These are sorted by counting.
fn long_vectors_of_narrow_types(backend: &Backend) {
    let (random, len) =
        (&mut Random(54), if matches!(backend, Backend::Gpu(..)) { 5_000_011 } else { 70_001 });
    for dtype in
        [DType::BF16, DType::F16, DType::I16, DType::F8E5M2, DType::F8E5M2Fnuz, DType::Bool]
    {
        let case = Case { call: Call::Sort, axis: 0, descending: random.below(2) == 0 };
        let x = Placed::new(
            dtype,
            Layout::contiguous(&[len], dtype.size()).unwrap(),
            random.pick(&[0, 6]),
        );
        case.check(backend, &x, &keys(dtype, len, random), Placed::contiguous);
    }
}

/// Some rows have few keys but the very last, which a tournament must tell from those it has taken.
fn the_first_of_short_rows(backend: &Backend) {
    let random = &mut Random(57);
    for len in [63, 64, 65, 127, 128, 129, 256, 511, 512, 1000, 1024, 1025] {
        for k in [1, 3, len / 16, len / 16 + 1, 32, 33] {
            let (dtype, descending) = (random.pick(&DISTINCT), random.below(2) == 0);
            let case = Case { call: Call::Top(k), axis: 1, descending };
            case.check_contiguous(backend, dtype, &[5, len], random);

            let mut codes = vec![if descending { 0 } else { u32::MAX.into() }; len];
            (0..k / 2).for_each(|_| codes[random.below(2 * k).min(len - 1)] = random.bits() >> 32);
            let x = Placed::contiguous(DType::U32, &[1, len]);
            case.check(backend, &x, &codes, Placed::contiguous);
        }
    }
}

fn the_first_of_long_rows(backend: &Backend) {
    let random = &mut Random(55);
    for dtype in DISTINCT.into_iter().step_by(if backend.is_slow() { 3 } else { 1 }) {
        let (shape, k) = (
            random.pick(&[[1, 530_003], [4, 131_072], [60, 9001], [3, 16_400]]),
            random.pick(&[1, 8, 50, 128, 129, 1024, 2048, 2049]),
        );
        Case { call: Call::Top(k), axis: 1, descending: random.below(2) == 0 }
            .check_contiguous(backend, dtype, &shape, random);
    }
}

fn the_output_may_be_the_input(backend: &Backend) {
    let random = &mut Random(56);
    for (dtype, len) in [(DType::F32, 100), (DType::F32, 5000), (DType::F8E4M3Fn, 5000)] {
        let codes = keys(dtype, len, random);
        let mut memory = backend.load(&to_bytes(dtype, &codes));
        memory.write(|bytes| {
            let all = bytes.reinterpret(dtype).unwrap();
            // SAFETY: only this call uses the memory.
            let (x, mut out) = (all.as_view(), unsafe { ViewMut::new(all.as_view()) }.unwrap());
            backend.device().sort(&x, SortOptions::default(), &mut out).unwrap();
        });
        let expected =
            Case { call: Call::Sort, axis: 0, descending: false }.expected(dtype, &[len], &codes);
        assert_eq!(to_codes(dtype, &memory.to_vec()), expected);
    }
}

fn bad_requests_write_nothing(backend: &Backend) {
    let x = Placed::contiguous(DType::F32, &[2, 3]);
    x.load(backend, &[0; 6]).0.read(|bytes| {
        let x = x.view(bytes);
        let problem = |call, axis, place: fn(DType, &[usize]) -> Placed| {
            Case { call, axis, descending: false }
                .actual(backend, &x, place)
                .unwrap_err()
                .to_string()
        };
        assert_eq!(
            problem(Call::Top(4), 1, Placed::contiguous),
            "k is 4, but the axis has only 3 elements"
        );
        assert!(problem(Call::Sort, 2, Placed::contiguous).contains("axis 2"));
        assert!(problem(Call::Argsort(DType::I16), 1, Placed::contiguous).contains("dtype int16"));
        assert!(
            problem(Call::Sort, 1, |_, shape| Placed::contiguous(DType::F64, shape))
                .contains("dtype float64")
        );
        assert!(
            problem(Call::Sort, 1, |dtype, _| Placed::contiguous(dtype, &[3, 2]))
                .contains("(3, 2)")
        );
        assert!(
            problem(Call::ByKey(DType::U8), 1, |dtype, _| Placed::contiguous(dtype, &[6]))
                .contains("values")
        );
    });
}

#[test]
fn slices_are_sorted() -> Result<()> {
    assert_eq!(samebits::argsort(&[2, 1, 2], true)?, [0, 2, 1]);
    assert_eq!(
        samebits::sort_by_key(&[2, 1, 2], &[0.5, 1.5, 2.5], false)?,
        (vec![1, 2, 2], vec![1.5, 0.5, 2.5])
    );
    assert!(samebits::topk(&[1], usize::MAX, true).is_err());
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn buffers_are_sorted() {
    on_gpu(|backend| {
        let Backend::Gpu(gpu, _) = backend else { unreachable!() };
        let values = gpu.upload(&[1, 7, 3, 7]).unwrap();
        assert_eq!(gpu.sorted(&values, true).unwrap().to_vec().unwrap(), [7, 7, 3, 1]);
        let (top, indices) = gpu.top(&values, 3, true).unwrap();
        assert_eq!(
            (top.to_vec().unwrap(), indices.to_vec().unwrap()),
            (vec![7, 7, 3], vec![1, 3, 2])
        );
    });
}
