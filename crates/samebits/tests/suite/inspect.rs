//! Diffs, digests and censuses, against one element at a time in the oracle's terms.

use samebits::inspect::{Census, Diff, Difference, Differences, Digest, Digester, Source};
use samebits::{Cpu, DType, Error, Layout, View, diff, digest};
use samebits_oracle::{Kind, Number, Random, Type};

use crate::backend::{Backend, on_cpu, on_gpu, oracle, to_bytes};
use crate::layouts::{Placed, offsets, random_shape};

on_every_backend!(any_type_shape_and_strides, any_range_of_positions);

fn source<'a>(backend: &'a Backend, view: View<'a>) -> Source<'a> {
    if matches!(backend, Backend::Cpu(_)) {
        view.into()
    } else {
        Source::on(backend.device(), view)
    }
}

fn cpu_of(backend: &Backend) -> Cpu {
    if let Backend::Cpu(cpu) = backend { *cpu } else { Cpu::current() }
}

fn is_nan(of: Type, code: u64) -> bool {
    matches!(of.parts(code), Err(Number::Nan))
}

/// How many values lie from zero to `code`, which is not NaN.
fn steps(of: Type, code: u64) -> i128 {
    let magnitude = i128::from(code & !of.sign);
    match (code & of.sign != 0, of.float) {
        (false, _) => magnitude,
        (true, Some(_)) => -magnitude,
        (true, None) => magnitude - i128::from(of.sign),
    }
}

fn expected_differences(dtype: DType, a: &[u64], b: &[u64], ulps: Option<u64>) -> Differences {
    let (of, mut found) = (oracle(dtype), Differences::default());
    for (position, (&a, &b)) in a.iter().zip(b).enumerate() {
        let codes = [of.clean(a), of.clean(b)];
        if codes[0] == codes[1] {
            continue;
        }
        let nans = codes.map(|code| is_nan(of, code));
        let distance = steps(of, codes[0]).abs_diff(steps(of, codes[1])) as u64;
        let pair = Difference { position, codes, ulps: (nans == [false; 2]).then_some(distance) };
        match pair.ulps {
            None if nans == [true; 2] => found.nan_bits += 1,
            None => found.nan_against_number += 1,
            Some(0) => found.zero_signs += 1,
            Some(_) => {
                let holds = |&[least, greatest]: &[u64; 2]| (least..=greatest).contains(&distance);
                found.histogram[Differences::BUCKETS.iter().position(holds).unwrap()] += 1;
                found.largest = found.largest.filter(|old| old.ulps >= pair.ulps).or(Some(pair));
            }
        }
        found.first.get_or_insert(pair);
        let is_near = |ulps| nans == [true; 2] || pair.ulps.is_some_and(|own| own <= ulps);
        if of.float.is_none() || !ulps.is_some_and(is_near) {
            found.beyond_tolerance += 1;
            found.first_beyond_tolerance.get_or_insert(pair);
        }
    }
    found
}

/// The digest as the manual defines it.
fn expected_digest(dtype: DType, shape: &[usize], codes: &[u64]) -> Digest {
    let of = oracle(dtype);
    let bytes = to_bytes(dtype, &Vec::from_iter(codes.iter().map(|&code| of.clean(code))));
    let lens: String = shape.iter().map(|len| format!(" {len}")).collect();
    let mut message = format!("sb1 {dtype}{lens}\n").into_bytes();
    bytes.chunks(1 << 18).for_each(|block| message.extend(blake3::hash(block).as_bytes()));
    Digest(blake3::hash(&message).as_bytes()[..16].try_into().unwrap())
}

/// `codes` with none, a few or all of them changed, slightly or entirely.
fn changed(dtype: DType, codes: &[u64], random: &mut Random) -> Vec<u64> {
    let (of, rarity) = (oracle(dtype), random.pick(&[1, 3, 500, 50_000, usize::MAX]));
    let others = random.pick(&Kind::ALL).generate(of, 64, random);
    let change = |&code: &u64| match (random.below(rarity), random.below(4)) {
        (0, 0) => code ^ of.sign,
        (0, 1) => random.pick(&others),
        (0, _) => of.wrap(code.wrapping_add((1 << random.below(34)) + random.bits() % 2)),
        _ => code,
    };
    codes.iter().map(change).collect()
}

fn random_tolerance(random: &mut Random) -> Option<u64> {
    random.pick(&[None, None, Some(0), Some(1), Some(3), Some(1 << 16), Some(u64::MAX)])
}

fn check_arrays(backend: &Backend, placed: [&Placed; 2], random: &mut Random) {
    let (dtype, layout, ulps) = (placed[0].dtype, &placed[0].layout, random_tolerance(random));
    let codes = random.pick(&Kind::ALL).generate(oracle(dtype), layout.len(), random);
    let (a_memory, a) = placed[0].load(backend, &codes);
    let (b_memory, b) = placed[1].load(backend, &changed(dtype, &a, random));
    a_memory.read(|own| {
        let own = source(backend, placed[0].view(own));
        let expected = expected_digest(dtype, layout.shape(), &a);
        assert_eq!(digest(own.clone()).unwrap(), expected, "{backend:?} {placed:?}");
        let actual =
            b_memory.read(|other| diff(own, source(backend, placed[1].view(other)), ulps).unwrap());
        let expected = expected_differences(dtype, &a, &b, ulps);
        assert_eq!(actual.differences(), &expected, "{backend:?} {placed:?} {ulps:?}");
        assert_eq!(actual.is_same(), expected.beyond_tolerance == 0);
    });
}

fn any_type_shape_and_strides(backend: &Backend) {
    let random = &mut Random(9);
    for &dtype in DType::ALL {
        for _ in 0..if backend.is_slow() { 2 } else { 12 } {
            let shape = random_shape(random);
            let [a, b] = [(); 2].map(|()| Placed::random(dtype, &shape, false, random));
            check_arrays(backend, [&a, random.pick(&[&a, &b, &b])], random);
        }
    }
}

fn any_range_of_positions(backend: &Backend) {
    let (random, buffer) = (&mut Random(10), &mut Vec::new());
    for _ in 0..if backend.is_slow() { 10 } else { 100 } {
        let dtype = random.pick(&[DType::U8, DType::U16, DType::U32, DType::U64]);
        let shape = Vec::from_iter((0..random.below(4)).map(|_| random.pick(&[1, 3, 8, 33, 65])));
        let placed = Placed::random(dtype, &shape, false, random);
        let len = placed.layout.len();
        let (memory, codes) =
            placed.load(backend, &Kind::Bits.generate(oracle(dtype), len, random));
        let mut ends = [random.below(len + 1), random.below(len + 1)];
        ends.sort_unstable();
        memory.read(|bytes| {
            let source = source(backend, placed.view(bytes));
            let piece = source.read(cpu_of(backend), ends[0]..ends[1], buffer).unwrap();
            assert!(piece == to_bytes(dtype, &codes[ends[0]..ends[1]]), "{placed:?} {ends:?}");
        });
    }
}

/// Each array takes two pieces, which end inside a row.
fn check_large_arrays(backend: &Backend) {
    let (shape, random) = ([1031, 1033], &mut Random(11));
    let columns = Placed::new(DType::F64, Layout::new(&shape, &[8, 8 * 1031]).unwrap(), 0);
    let rows = Placed::contiguous(DType::F64, &shape);
    check_arrays(backend, [&columns, &rows], random);
    check_arrays(backend, [&columns, &columns], random);
}

#[test]
fn arrays_of_several_pieces() {
    check_large_arrays(&Backend::Cpu(Cpu::current()));
}

#[test]
#[ignore = "needs a GPU"]
fn arrays_of_several_pieces_on_a_gpu() {
    on_gpu(check_large_arrays);
}

#[test]
fn one_difference_among_equal_runs_is_found() {
    let layout = Layout::new(&[100, 7], &[4, 400]).unwrap();
    let a = vec![1.0_f32; 700];
    for (position, offset) in offsets(&layout).into_iter().enumerate() {
        let mut b = a.clone();
        b[offset as usize / 4] = 2.0;
        let [a, b] = [&a, &b].map(|x| View::from(&x[..]).with_layout(0, layout.clone()).unwrap());
        let found = diff(a, b, None).unwrap();
        assert_eq!(found.differences().first.unwrap().position, position);
        assert_eq!(found.index(position), [position / 7, position % 7]);
    }
}

fn check_census(census: &Census, of: Type, codes: &[u64]) {
    let count = |is: &dyn Fn(u64) -> bool| codes.iter().filter(|&&code| is(code)).count() as u64;
    let is_subnormal = |code| {
        let least_normal = of.float.map_or(0, |(mantissa, _)| 1 << mantissa);
        of.parts(code).is_ok_and(|(_, multiple, _)| (1..least_normal).contains(&multiple))
    };
    let expected = [
        count(&|code| is_nan(of, code)),
        count(&|code| matches!(of.parts(code), Err(Number::Infinite(_)))),
        count(&|code| of.is_negative_zero(code)),
        count(&is_subnormal),
    ];
    let actual = [census.nans, census.infinities, census.negative_zeros, census.subnormals];
    assert_eq!(actual, expected, "{of:?}");
    let numbers = || codes.iter().map(|&code| of.clean(code)).filter(|&code| !is_nan(of, code));
    let least = numbers().min_by_key(|&code| of.place(code));
    let range = least.zip(numbers().max_by_key(|&code| of.place(code))).map(<[_; 2]>::from);
    assert_eq!(census.range().map(|ends| ends.map(|end| end.bits)), range, "{of:?}");
}

/// Feeds all three consumers in up to three pieces.
fn check_pieces(cpu: Cpu, dtype: DType, [a, b]: [&[u64]; 2], random: &mut Random) {
    let (shape, ulps) = (&[a.len()][..], random_tolerance(random));
    let mut diff = Diff::new([dtype; 2], [shape; 2], ulps).unwrap();
    let (mut digester, mut census) = (Digester::new(dtype, shape).unwrap(), Census::new(dtype));
    let mut ends = [0, random.below(a.len() + 1), random.below(a.len() / 8 + 1), a.len()];
    ends.sort_unstable();
    for ends in ends.windows(2) {
        let [a, b] = [a, b].map(|codes| to_bytes(dtype, &codes[ends[0]..ends[1]]));
        diff.update(cpu, [&a, &b]).unwrap();
        digester.update(cpu, &a).unwrap();
        census.update(cpu, &a).unwrap();
    }
    assert_eq!(diff.differences(), &expected_differences(dtype, a, b, ulps), "{cpu:?} {dtype}");
    assert_eq!(digester.finish().unwrap(), expected_digest(dtype, shape, a), "{cpu:?} {dtype}");
    check_census(&census, oracle(dtype), a);
}

#[test]
fn every_pair_of_bytes_and_every_kind_of_data() {
    on_cpu(|backend| {
        let (cpu, random) = (cpu_of(backend), &mut Random(12));
        let [high, low] =
            [8, 0].map(|shift| Vec::from_iter((0..1 << 16).map(|n| n >> shift & 255)));
        for &dtype in DType::ALL {
            if dtype.size() == 1 {
                check_pieces(cpu, dtype, [&high, &low], random);
            }
            for kind in Kind::ALL {
                let a = kind.generate(oracle(dtype), random.pick(&[0, 1, 70, 2100]), random);
                check_pieces(cpu, dtype, [&a, &changed(dtype, &a, random)], random);
            }
        }
    });
}

#[test]
fn pieces_that_threads_share() {
    let (cpu, random) = (Cpu::default().with_threads(3).unwrap(), &mut Random(13));
    for dtype in [DType::F64, DType::BF16, DType::F4E2M1Fn] {
        let a = Kind::Bits.generate(oracle(dtype), (4 << 20) / dtype.size(), random);
        check_pieces(cpu, dtype, [&a, &changed(dtype, &a, random)], random);
    }
    // Every count is as high as it can be, and every distance is the largest.
    let [zeros, nans, ones] = [0x8000, 0x7E00, 0x3C00].map(|code| vec![code; 1 << 20]);
    check_pieces(cpu, DType::F16, [&zeros, &ones], random);
    check_pieces(cpu, DType::F16, [&nans, &ones], random);
}

#[test]
fn other_types_and_shapes_are_not_compared() {
    let bytes = View::from(&[0_u8; 4][..]);
    let square = diff(bytes.clone(), bytes.clone().reshape(&[2, 2]).unwrap(), None).unwrap();
    assert_eq!(square.to_string(), "uint8 (4,) and uint8 (2, 2): the shapes differ");
    let signed = diff(bytes, &[0_i8; 4][..], Some(9)).unwrap();
    assert_eq!(signed.to_string(), "uint8 (4,) and int8 (4,): the types differ");
    assert!(!square.is_same() && !signed.is_same());
}

#[test]
fn pieces_must_fit_the_array() {
    let cpu = Cpu::current();
    let mut digester = Digester::new(DType::F32, &[2]).unwrap();
    assert!(matches!(digester.update(cpu, &[0; 3]), Err(Error::PartialElement { .. })));
    assert!(matches!(digester.update(cpu, &[0; 12]), Err(Error::Shapes { .. })));
    assert!(matches!(digester.finish(), Err(Error::Shapes { .. })));
    let mut diff = Diff::new([DType::U8; 2], [&[2]; 2], None).unwrap();
    assert!(diff.update(cpu, [&[0], &[0, 0]]).is_err() && diff.update(cpu, [&[0; 3]; 2]).is_err());
    assert!(Source::from(&[0_u8; 2][..]).read(cpu, 1..3, &mut Vec::new()).is_err());
}

#[test]
#[ignore = "needs a GPU"]
fn the_host_does_not_read_gpu_memory_itself() {
    on_gpu(|backend| {
        let refusal = backend.load(&[1, 2, 3]).read(|bytes| digest(bytes));
        assert!(matches!(refusal, Err(Error::WrongPlace { .. })));
    });
}
