//! Segments and scatters.

use samebits::{DType, Reduction, Result, View, ViewMut};
use samebits_oracle::{Kind, Random, Summary};

use crate::axes::DISTINCT;
use crate::backend::{Backend, assert_codes, on_gpu, oracle, to_bytes, to_codes};
use crate::layouts::{Placed, lines};
use crate::scan::{random_output, terms};

on_every_backend!(
    segments_of_any_shape_and_strides,
    long_segments,
    scatters_of_any_shape_and_strides,
    large_scatters,
    doubles_of_one_binade,
    sparse_scatters,
    few_long_rows_into_many,
    the_output_may_be_an_input,
    bad_places_write_nothing,
    bad_shapes_write_nothing,
);

const PLACE_TYPES: [DType; 4] = [DType::I64, DType::I32, DType::U32, DType::U64];

/// An array's place and its codes.
#[derive(Clone)]
pub struct Given(pub Placed, pub Vec<u64>);

impl Given {
    pub fn contiguous(dtype: DType, shape: &[usize], codes: Vec<u64>) -> Self {
        Self(Placed::contiguous(dtype, shape), codes)
    }

    fn random(dtype: DType, shape: &[usize], codes: Vec<u64>, random: &mut Random) -> Self {
        Self(Placed::random(dtype, shape, true, random), codes)
    }

    /// Data of any kind, which may be broadcast.
    fn data(dtype: DType, shape: &[usize], random: &mut Random) -> Self {
        let placed = Placed::random(dtype, shape, false, random);
        let codes = placed.stored(&terms(dtype, placed.layout.len(), random));
        Self(placed, codes)
    }

    fn shape(&self) -> &[usize] {
        self.0.layout.shape()
    }

    fn read<R>(&self, backend: &Backend, work: impl FnOnce(&View) -> R) -> R {
        self.0.load(backend, &self.1).0.read(|bytes| work(&self.0.view(bytes)))
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Call {
    Segments(Reduction),
    IndexAdd(usize),
    ScatterAdd(usize),
}

pub struct Case {
    pub call: Call,
    pub terms: Given,
    pub places: Given,
    /// A scatter's `x`.
    pub initial: Option<Given>,
    pub out: Placed,
}

impl Case {
    /// The positions of each result's terms.
    fn groups(&self) -> Vec<Vec<usize>> {
        let (shape, places) = (self.out.layout.shape(), &self.places.1);
        let mut groups = vec![Vec::new(); self.out.layout.len()];
        let both = |axis| lines(shape, axis).zip(lines(self.terms.shape(), axis));
        match self.call {
            Call::Segments(_) => both(0).for_each(|(results, terms)| {
                for (result, ends) in results.into_iter().zip(places.windows(2)) {
                    groups[result] = terms[ends[0] as usize..ends[1] as usize].to_vec();
                }
            }),
            Call::IndexAdd(axis) => both(axis).for_each(|(results, terms)| {
                terms
                    .into_iter()
                    .zip(places)
                    .for_each(|(term, &index)| groups[results[index as usize]].push(term));
            }),
            Call::ScatterAdd(axis) => {
                for (mut position, &index) in places.iter().enumerate() {
                    let (mut term, mut result, mut steps) = (0, 0, [1, 1]);
                    for (number, &len) in self.places.shape().iter().enumerate().rev() {
                        term += steps[0] * (position % len);
                        result +=
                            steps[1] * if number == axis { index as usize } else { position % len };
                        steps = [steps[0] * self.terms.shape()[number], steps[1] * shape[number]];
                        position /= len;
                    }
                    groups[result].push(term);
                }
            }
        }
        groups
    }

    /// `None` if a result is a NaN that the output lacks.
    pub fn expected(&self) -> Option<Vec<u64>> {
        let (input, output) = (oracle(self.terms.0.dtype), oracle(self.out.dtype));
        let name = match self.call {
            Call::Segments(reduction) => reduction.name(),
            _ if self.out.dtype == DType::Bool => "max",
            _ => "sum",
        };
        let result = |(position, terms): (usize, Vec<usize>)| {
            let initial = self.initial.as_ref().map(|initial| initial.1[position]);
            let codes = terms.iter().map(|&term| self.terms.1[term]).chain(initial);
            let empty = || (name != "sum").then(|| input.extreme(name == "min"));
            Summary::of(input, codes).result(name, output).or_else(empty)
        };
        self.groups().into_iter().enumerate().map(result).collect()
    }

    pub fn actual(&self, backend: &Backend) -> Result<Vec<u64>> {
        let (device, initial) = (backend.device(), self.initial.as_ref().unwrap_or(&self.places));
        let call = |terms: &View, places: &View, x: &View| {
            self.out.output(backend, |mut out| match self.call {
                Call::Segments(reduction) => {
                    device.reduce_segments(reduction, terms, places, &mut out)
                }
                Call::IndexAdd(axis) => device.index_add(x, places, terms, axis as isize, &mut out),
                Call::ScatterAdd(axis) => {
                    device.scatter_add(x, places, terms, axis as isize, &mut out)
                }
            })
        };
        self.terms.read(backend, |terms| {
            self.places.read(backend, |places| initial.read(backend, |x| call(terms, places, x)))
        })
    }

    fn check(&self, backend: &Backend) {
        let describe = |_| {
            format!(
                "{backend:?} {:?} {:?} {:?} {:?}",
                self.call, self.terms.0, self.places.0, self.out
            )
        };
        match (self.actual(backend), self.expected()) {
            (actual, Some(expected)) => assert_codes(&actual.unwrap(), &expected, describe),
            (actual, None) => assert!(actual.is_err(), "{}", describe(0)),
        }
    }

    /// Of vectors.
    pub fn plain(call: Call, dtype: DType, codes: &[u64], places: &[u64], initial: &[u64]) -> Self {
        let vector =
            |dtype, codes: &[u64]| Given::contiguous(dtype, &[codes.len()], codes.to_vec());
        let (initial, out) = match call {
            Call::Segments(reduction) => {
                (None, Placed::contiguous(reduction.default_output(dtype), &[places.len() - 1]))
            }
            _ => (Some(vector(dtype, initial)), Placed::contiguous(dtype, &[initial.len()])),
        };
        Self { call, terms: vector(dtype, codes), places: vector(DType::I64, places), initial, out }
    }
}

/// Each segment of each line gets data of its own.
fn check_segments(
    backend: &Backend,
    dtype: DType,
    lens: &[usize],
    others: &[usize],
    random: &mut Random,
) {
    let mut offsets = vec![random.pick(&[0, 0, 3])];
    lens.iter().for_each(|len| offsets.push(offsets[offsets.len() - 1] + len));
    let shape = [&[offsets[lens.len()] + random.below(2)], others].concat();
    let mut codes = vec![1; shape.iter().product()];
    for line in lines(&shape, 0) {
        for segment in offsets.windows(2).map(|ends| &line[ends[0]..ends[1]]) {
            segment
                .iter()
                .zip(terms(dtype, segment.len(), random))
                .for_each(|(&at, code)| codes[at] = code);
        }
    }
    let reduction = random.pick(&[
        Reduction::Sum,
        Reduction::Sum,
        Reduction::Sum,
        Reduction::Min,
        Reduction::Max,
    ]);
    let output = if reduction == Reduction::Sum { random_output(dtype, random) } else { dtype };
    let offsets = Vec::from_iter(offsets.into_iter().map(|offset| offset as u64));
    let case = Case {
        call: Call::Segments(reduction),
        terms: Given::random(dtype, &shape, codes, random),
        places: Given::random(random.pick(&PLACE_TYPES), &[offsets.len()], offsets, random),
        initial: None,
        out: Placed::random(output, &[&[lens.len()], others].concat(), true, random),
    };
    case.check(backend);
}

fn other_axes(random: &mut Random) -> Vec<usize> {
    random
        .pick(&[
            &[][..],
            &[],
            &[],
            &[1],
            &[2],
            &[3],
            &[8],
            &[17],
            &[40],
            &[132],
            &[2, 3],
            &[0],
            &[5, 7],
        ])
        .to_vec()
}

fn segments_of_any_shape_and_strides(backend: &Backend) {
    let random = &mut Random(65);
    for _ in 0..150 {
        let (others, count) = (other_axes(random), random.pick(&[0, 1, 2, 9, 70]));
        let longest = (4000 / others.iter().product::<usize>().max(1) / count.max(1)).max(2);
        let lens = Vec::from_iter(
            (0..count)
                .map(|_| random.pick(&[0, 1, 2, 7, 32, 33, 64, 65, 128, 256, 257]).min(longest)),
        );
        check_segments(backend, random.pick(DType::ALL), &lens, &others, random);
    }
    check_segments(backend, DType::F32, &[2; 1500], &[], random);
    check_segments(backend, DType::F32, &[3, 0, 1], &[600], random);
}

/// These take a GPU's nodes and the totals of its chunks. The last two are shared between threads, and
/// the first of those has a second level of nodes.
fn long_segments(backend: &Backend) {
    let random = &mut Random(66);
    for dtype in DISTINCT.into_iter().chain([DType::F32, DType::F64]) {
        check_segments(
            backend,
            dtype,
            &[5, 1024, 9000, 0, 4096, 2047],
            random.pick(&[&[][..], &[2]]),
            random,
        );
    }
    (0..3).for_each(|_| check_segments(backend, DType::BF16, &[3, 2500, 40], &[12], random));
    check_segments(backend, DType::F32, &[3, 33_000, 1], &[17], random);
    check_segments(backend, DType::F64, &[3, 210_000, 1], &[], random);
}

/// Indices below `slots`: even, all alike, mostly low, or in order.
fn indices(len: usize, slots: usize, random: &mut Random) -> Vec<u64> {
    let (pattern, hot) = (random.below(5), random.below(slots.max(1)));
    let index = |position: usize| match pattern {
        0 => hot,
        1 => random.below(slots) >> random.below(12),
        2 => position * slots / len,
        _ => random.below(slots),
    };
    (0..len).map(index).map(|index| index as u64).collect()
}

fn check_scatter(
    backend: &Backend,
    dtype: DType,
    [len, slots]: [usize; 2],
    others: &[usize],
    random: &mut Random,
) {
    let axis = random.below(others.len() + 1);
    let with = |len: usize| [&others[..axis], &[len], &others[axis..]].concat();
    let (call, mut wanted, mut given) = match random.below(3) {
        0 => (Call::ScatterAdd(axis), with(len), with(len)),
        _ => (Call::IndexAdd(axis), vec![len], with(len)),
    };
    if matches!(call, Call::ScatterAdd(_)) && random.below(2) == 0 {
        let (shorter, longer) = (random.below(given.len()), random.below(given.len()));
        (wanted[shorter], given[longer]) = (wanted[shorter].saturating_sub(1), given[longer] + 1);
    }
    let places = indices(wanted.iter().product(), slots, random);
    let case = Case {
        call,
        terms: Given::data(dtype, &given, random),
        places: Given::random(random.pick(&PLACE_TYPES), &wanted, places, random),
        initial: Some(Given::data(dtype, &with(slots), random)),
        out: Placed::random(dtype, &with(slots), true, random),
    };
    case.check(backend);
}

fn scatters_of_any_shape_and_strides(backend: &Backend) {
    let random = &mut Random(67);
    for _ in 0..150 {
        let (others, slots) = (other_axes(random), random.pick(&[0, 1, 2, 9, 256, 257, 1500]));
        let most = 3000 / others.iter().product::<usize>().max(1);
        let len = if slots == 0 { 0 } else { random.pick(&[0, 1, 5, 100, 2000]).min(most) };
        check_scatter(backend, random.pick(DType::ALL), [len, slots.min(most)], &others, random);
    }
}

/// On a GPU the first three take one, two and three digits of a sort, and the others have bins of
/// each spacing. The last is shared between a CPU's threads.
fn large_scatters(backend: &Backend) {
    let random = &mut Random(68);
    for (dtype, sizes) in [
        (DType::Bool, [4097, 9]),
        (DType::F64, [9000, 20_000]),
        (DType::F32, [5000, 130_000]),
        (DType::F64, [9000, 3]),
        (DType::BF16, [5000, 300]),
        (DType::F8E5M2, [4097, 9]),
        (DType::I32, [5000, 66_000]),
        (DType::F32, [210_000, 40]),
    ] {
        check_scatter(backend, dtype, sizes, &[], random);
    }
    let codes = Kind::Cancelling.generate(oracle(DType::F32), 20_000, random);
    Case::plain(Call::IndexAdd(0), DType::F32, &codes, &[1; 20_000], &[5, 6]).check(backend);
}

/// The terms lie on both sides of a boundary between a GPU's bins, every 128 exponents, and carry
/// across it. The initial values lie anywhere.
fn doubles_of_one_binade(backend: &Backend) {
    let random = &mut Random(70);
    let boundaries = (0..17).flat_map(|band| [-28, -27, -1, 0].map(|step| 128 * band - 13 + step));
    for field in boundaries.map(|field: i64| field.clamp(0, 2046) as u64) {
        let largest = ((field + 1) << 52) - 1;
        let places = Vec::from_iter((0..120).map(|term| term % 5));
        let term = |&slot: &u64| (largest - random.below(4) as u64) | (slot % 2) << 63;
        let codes = Vec::from_iter(places.iter().map(term));
        let initial = [0, 1, f64::MAX.to_bits(), largest, 1.0_f64.to_bits(), 1 << 63];
        Case::plain(Call::IndexAdd(0), DType::F64, &codes, &places, &initial).check(backend);
    }
}

/// Few terms go into many slots.
fn sparse_scatters(backend: &Backend) {
    let random = &mut Random(71);
    for &dtype in DType::ALL {
        // Lines along two axes have no bins.
        let (len, shape) = (random.pick(&[1, 3, 40]), [2, 2800, 12]);
        let case = Case {
            call: Call::IndexAdd(1),
            terms: Given::data(dtype, &[2, len, 12], random),
            places: Given::contiguous(DType::I32, &[len], indices(len, shape[1], random)),
            initial: Some(Given::data(dtype, &shape, random)),
            out: Placed::random(dtype, &shape, true, random),
        };
        case.check(backend);
    }
    // The one slot that has terms is in doubt, and is long enough for nodes and totals.
    let codes = Kind::Cancelling.generate(oracle(DType::F32), 9000, random);
    let (mut places, mut initial) = (vec![70_000; 9000], vec![u64::from(u32::MAX); 140_000]);
    initial[70_000] = 5;
    Case::plain(Call::IndexAdd(0), DType::F32, &codes, &places, &initial).check(backend);
    places[8999] = 140_000;
    let bad = Case::plain(Call::IndexAdd(0), DType::F32, &codes, &places, &initial);
    assert!(bad.actual(backend).unwrap_err().to_string().contains("140000"));
}

/// Most slots only keep their values, whose NaNs must still get the one code.
fn few_long_rows_into_many(backend: &Backend) {
    let random = &mut Random(69);
    for dtype in [DType::F64, DType::F32, DType::F16, DType::BF16, DType::F4E2M1Fn, DType::I16] {
        (0..2).for_each(|_| check_scatter(backend, dtype, [3, 7], &[1100], random));
    }
}

fn the_output_may_be_an_input(backend: &Backend) {
    let values = [1e30_f32, 1.0, 1e-30, -1e30].map(|value| u64::from(value.to_bits()));
    let index = Given::contiguous(DType::I32, &[4], vec![3, 3, 3, 2]);
    let mut memory = backend.load(&to_bytes(DType::F32, &values));
    memory.write(|bytes| {
        let all = bytes.reinterpret(DType::F32).unwrap();
        // SAFETY: only this call uses the memory.
        let (x, mut out) = (all.as_view(), unsafe { ViewMut::new(all.as_view()) }.unwrap());
        index
            .read(backend, |index| backend.device().index_add(&x, index, &x, 0, &mut out))
            .unwrap();
    });
    assert_eq!(
        to_codes(DType::F32, &memory.to_vec()),
        [values[0], values[1], values[3], values[1]]
    );
}

fn bad_places_write_nothing(backend: &Backend) {
    let problem = |call, places: &[i64], dtype, slots: usize| {
        let places = Vec::from_iter(places.iter().map(|place| place.cast_unsigned()));
        let len = if matches!(call, Call::Segments(_)) { 4 } else { places.len() };
        let mut case = Case::plain(call, DType::F32, &vec![0; len], &places, &vec![0; slots]);
        case.places.0 = Placed::contiguous(dtype, &[places.len()]);
        case.actual(backend).unwrap_err().to_string()
    };
    let out_of_range = |value: &str, position: usize, len: usize| {
        format!(
            "index has {value} at position {position}, which is out of range for an axis of {len}"
        )
    };
    for (call, slots) in
        [(Call::IndexAdd(0), 3), (Call::ScatterAdd(0), 3), (Call::IndexAdd(0), 5000)]
    {
        assert_eq!(
            problem(call, &[0, slots as i64, -1], DType::I64, slots),
            out_of_range(&slots.to_string(), 1, slots)
        );
        assert_eq!(problem(call, &[0, 2, -1], DType::I32, slots), out_of_range("-1", 2, slots));
        assert_eq!(
            problem(call, &[-1], DType::U64, slots),
            out_of_range(&u64::MAX.to_string(), 0, slots)
        );
    }
    assert_eq!(problem(Call::IndexAdd(0), &[0], DType::I64, 0), out_of_range("0", 0, 0));
    let mut many = vec![1; 200_000];
    (many[150_001], many[199_999]) = (1 << 32, 7);
    assert_eq!(
        problem(Call::IndexAdd(0), &many, DType::I64, 2),
        out_of_range("4294967296", 150_001, 2)
    );

    let offsets = |places| problem(Call::Segments(Reduction::Sum), places, DType::I64, 0);
    assert_eq!(offsets(&[0, 5]), "offsets has 5 at position 1, which is not from 0 to 4");
    assert_eq!(offsets(&[-1]), "offsets has -1 at position 0, which is not from 0 to 4");
    assert_eq!(
        offsets(&[0, 3, 2, 9]),
        "offsets has 2 at position 2, which is less than the 3 before it"
    );
    assert!(problem(Call::IndexAdd(0), &[0], DType::I16, 1).contains("dtype int16"));
}

fn bad_shapes_write_nothing(backend: &Backend) {
    let zeros =
        |dtype, shape: &[usize]| Given::contiguous(dtype, shape, vec![0; shape.iter().product()]);
    let problem = |call, [terms, places, out]: [&[usize]; 3]| {
        let initial = zeros(DType::F32, out);
        let (terms, places, out) =
            (zeros(DType::F32, terms), zeros(DType::I64, places), initial.0.clone());
        Case { call, terms, places, initial: Some(initial), out }
            .actual(backend)
            .unwrap_err()
            .to_string()
    };
    let sum = Call::Segments(Reduction::Sum);
    assert!(problem(sum, [&[3], &[0], &[0]]).contains("offsets has shape (0,)"));
    assert!(problem(sum, [&[3], &[2], &[2]]).contains("shape (1,)"));
    assert!(problem(sum, [&[], &[2], &[1]]).contains("axis 0"));
    assert_eq!(problem(Call::Segments(Reduction::Var), [&[3], &[2], &[1]]), "var takes no offsets");
    assert!(problem(Call::IndexAdd(0), [&[3, 2], &[2], &[4, 2]]).contains("needs (2, 2)"));
    assert!(problem(Call::IndexAdd(0), [&[4], &[2, 2], &[4]]).contains("must be a vector"));
    assert!(
        problem(Call::ScatterAdd(0), [&[3, 3], &[3, 3], &[4, 2]]).contains("x has shape (4, 2)")
    );
    assert!(
        problem(Call::ScatterAdd(0), [&[2, 2], &[3, 2], &[4, 2]])
            .contains("source has shape (2, 2)")
    );
}

#[test]
#[ignore = "needs a GPU"]
fn buffers_have_the_same_calls_as_slices() {
    on_gpu(|backend| {
        let Backend::Gpu(gpu, _) = backend else { unreachable!() };
        let (x, places) = (gpu.upload(&[4, 1, 2]).unwrap(), gpu.upload(&[0, 2, 2]).unwrap());
        assert_eq!(gpu.prefix_sums(&x).unwrap().to_vec().unwrap(), [4, 5, 7]);
        assert_eq!(gpu.segment_sum(&x, &places).unwrap().to_vec().unwrap(), [5, 0]);
        assert_eq!(gpu.segment_min(&x, &places).unwrap().to_vec().unwrap(), [1, i32::MAX]);
        assert_eq!(gpu.segment_max(&x, &places).unwrap().to_vec().unwrap(), [4, i32::MIN]);
        assert_eq!(gpu.added_at(&x, &places, &x).unwrap().to_vec().unwrap(), [8, 1, 5]);
    });
}
