//! Accumulators, and their bytes.

use samebits::{Accumulator, Cpu, DType, Error, Result, View, Words};
use samebits_oracle::{Kind, Random, Statistic};

use crate::backend::{Backend, Memory, oracle, to_bytes};
use crate::layouts::{Placed, random_shape};
use crate::statistic::slices;

on_every_backend!(any_division_of_the_terms, long_and_repeated_slices, bad_requests_change_nothing);

impl Words for Memory {
    fn read<R>(&self, work: impl FnOnce(View) -> R) -> R {
        Memory::read(self, |bytes| work(bytes.reinterpret(DType::I64).unwrap()))
    }

    fn write<R>(&mut self, work: impl FnOnce(samebits::ViewMut) -> R) -> R {
        Memory::write(self, |bytes| work(bytes.reinterpret(DType::I64).unwrap()))
    }
}

fn moved(backend: &Backend, accumulator: &Accumulator) -> Accumulator<Memory> {
    accumulator.with_words(
        backend
            .load(&Vec::from_iter(accumulator.words().iter().flat_map(|word| word.to_ne_bytes()))),
    )
}

fn bytes_of(accumulator: &Accumulator<Memory>) -> Vec<u8> {
    let words = accumulator
        .words()
        .to_vec()
        .as_chunks()
        .0
        .iter()
        .map(|&word| i64::from_ne_bytes(word))
        .collect::<Vec<_>>();
    accumulator.with_words(words).to_bytes().unwrap()
}

/// Checks the sums and means in several types, given each one's terms.
fn check(
    backend: &Backend,
    accumulator: &Accumulator<Memory>,
    terms: &[Vec<u64>],
    repeats: u64,
    random: &mut Random,
) {
    let dtype = accumulator.dtype();
    for (reduction, output) in
        [samebits::Reduction::Sum, samebits::Reduction::Mean].into_iter().flat_map(|reduction| {
            [
                reduction.default_output(dtype),
                DType::F64,
                DType::ALL[terms.len() * 7 % DType::ALL.len()],
            ]
            .map(|output| (reduction, output))
        })
    {
        let actual =
            Placed::random(output, accumulator.shape(), true, random).output(backend, |mut out| {
                match reduction.name() {
                    "sum" => accumulator.sum(backend.device(), &mut out),
                    _ => accumulator.mean(backend.device(), &mut out),
                }
            });
        let statistic = Statistic {
            repeats,
            ..Statistic::new(reduction.name(), oracle(dtype), oracle(output))
        };
        let expected = || terms.iter().map(|terms| statistic.result(terms, &[])).collect();
        assert_eq!(
            actual.ok(),
            reduction.check_output(dtype, output).ok().and_then(|()| expected()),
            "{statistic:?} on {backend:?}"
        );
    }
}

fn any_division_of_the_terms(backend: &Backend) {
    let random = &mut Random(31);
    for _ in 0..if backend.is_slow() { 120 } else { 250 } {
        let (dtype, kind) = (random.pick(DType::ALL), random.pick(&Kind::ALL));
        let mut kept = random_shape(random);
        kept.retain(|&len| len < 20);
        kept.truncate(2);
        let fresh = || moved(backend, &Accumulator::new(dtype, &kept).unwrap());
        let (mut in_turn, mut parts, mut terms) =
            (fresh(), Vec::new(), vec![Vec::new(); kept.iter().product()]);
        for _ in 0..random.below(4) {
            let (axis, mut shape) = (random.below(kept.len() + 1), kept.clone());
            shape.insert(axis, random.pick(&[0, 1, 3, 70]));
            let (placed, axes, mut part) =
                (Placed::random(dtype, &shape, false, random), [axis as isize], fresh());
            let (memory, codes) =
                placed.load(backend, &kind.generate(oracle(dtype), placed.layout.len(), random));
            for accumulator in [&mut in_turn, &mut part] {
                memory
                    .read(|bytes| {
                        accumulator.add(backend.device(), &placed.view(bytes), Some(&axes))
                    })
                    .unwrap();
            }
            let (starts, positions) = slices(&shape, Some(&axes));
            for (terms, start) in terms.iter_mut().zip(starts) {
                terms.extend(positions.iter().map(|position| codes[(start + position) as usize]));
            }
            parts.push(part);
        }
        let mut merged = fresh();
        for part in parts.iter().rev() {
            let stored = Accumulator::from_bytes(&bytes_of(part)).unwrap();
            merged.merge(backend.device(), &moved(backend, &stored)).unwrap();
        }
        check(backend, &in_turn, &terms, 1, random);
        check(backend, &merged, &terms, 1, random);

        let mut at_once = Accumulator::new(dtype, &kept).unwrap();
        let (all, shape) = (
            to_bytes(dtype, &terms.concat()),
            [&kept[..], &[terms.first().map_or(0, Vec::len)]].concat(),
        );
        at_once
            .add(
                &Cpu::current(),
                &View::from_bytes(&all, dtype).unwrap().reshape(&shape).unwrap(),
                Some(&[-1]),
            )
            .unwrap();
        assert_eq!(
            [bytes_of(&in_turn), bytes_of(&merged)],
            [(); 2].map(|()| at_once.to_bytes().unwrap()),
            "{dtype} {kind:?} on {backend:?}"
        );
    }
}

fn long_and_repeated_slices(backend: &Backend) {
    let random = &mut Random(32);
    for (dtype, kind) in [DType::F64, DType::F32, DType::I64]
        .into_iter()
        .flat_map(|dtype| [Kind::Typical, Kind::Cancelling, Kind::Huge].map(|kind| (dtype, kind)))
    {
        for (len, repeats) in [(70_001, 1), (7, (1 << 59) + 5)] {
            let terms = [(); 2].map(|()| kind.generate(oracle(dtype), len, random));
            let mut accumulator = moved(backend, &Accumulator::new(dtype, &[2]).unwrap());
            backend.load(&to_bytes(dtype, &terms.concat())).read(|bytes| {
                let x = bytes
                    .reinterpret(dtype)
                    .unwrap()
                    .strided(0, &[repeats, 2, len], &[0, len as isize, 1])
                    .unwrap();
                accumulator.add(backend.device(), &x, Some(&[0, 2])).unwrap();
            });
            let stored = Accumulator::from_bytes(&bytes_of(&accumulator)).unwrap();
            check(backend, &moved(backend, &stored), &terms, repeats as u64, random);
        }
    }
}

fn bad_requests_change_nothing(backend: &Backend) {
    let (device, message) =
        (backend.device(), |result: Result<()>| result.unwrap_err().to_string());
    let fresh = |dtype, shape: &[usize]| moved(backend, &Accumulator::new(dtype, shape).unwrap());
    let mut accumulator = fresh(DType::U8, &[]);
    backend.load(&[255, 0]).read(|pair| {
        let most = pair.clone().strided(0, &[i64::MAX as usize], &[0]).unwrap();
        accumulator.add(device, &most, None).unwrap();
        let before = bytes_of(&accumulator);
        assert_eq!(
            message(accumulator.add(device, &pair, None)),
            "an accumulator holds fewer than 2^63 terms in each sum"
        );
        let copy = moved(backend, &Accumulator::from_bytes(&before).unwrap());
        assert!(matches!(accumulator.merge(device, &copy), Err(Error::TooManyTerms)));
        assert_eq!(
            message(accumulator.add(device, &pair, Some(&[]))),
            "x without those axes has shape (2,), but the accumulator has shape ()"
        );
        assert_eq!(
            message(accumulator.merge(device, &fresh(DType::U8, &[1]))),
            "other has shape (1,), but the accumulator has shape ()"
        );
        assert!(
            message(accumulator.merge(device, &fresh(DType::I8, &[])))
                .starts_with("the accumulator has dtype uint8 and other has dtype int8")
        );
        assert!(
            message(accumulator.with_words(backend.zeros(8)).add(
                device,
                &pair.strided(0, &[0], &[1]).unwrap(),
                None
            ))
            .contains("words of this accumulator")
        );
        assert_eq!(bytes_of(&accumulator), before);
    });
    assert!(matches!(Accumulator::new(DType::F64, &[1 << 50]), Err(Error::OutOfMemory { .. })));
    assert!(matches!(Accumulator::new(DType::F64, &[1 << 62]), Err(Error::Layout { .. })));
}

/// Five `float16` sums of two terms: -1.5, -0, NaN, +infinity and -infinity. Never change these.
const VERSION_1: &str = concat!(
    "53414d4542495453",
    "01000000",
    "07666c6f61743136",
    "0200000000000000",
    "0100000000000000",
    "0500000000000000",
    "00",
    "00000080feffffffffffffffffffffff",
    "01",
    "00000000000000000000000000000000",
    "02",
    "00000000000000000000000000000000",
    "03",
    "00000000000000000000000000000000",
    "04",
    "00000000000000000000000000000000",
    "fc2e6fc0",
);

fn version_1() -> Vec<u8> {
    (0..VERSION_1.len() / 2)
        .map(|index| u8::from_str_radix(&VERSION_1[2 * index..][..2], 16).unwrap())
        .collect()
}

#[test]
fn bytes_of_version_1_are_read_and_written() {
    let terms = to_bytes(
        DType::F16,
        &[0xC000, 0x3800, 0x8000, 0x8000, 0x7C00, 0xFC00, 0x7C00, 0x3C00, 0x3C00, 0xFC00],
    );
    let mut written = Accumulator::new(DType::F16, &[5]).unwrap();
    written
        .add(
            &Cpu::current(),
            &View::from_bytes(&terms, DType::F16).unwrap().reshape(&[5, 2]).unwrap(),
            Some(&[1]),
        )
        .unwrap();
    assert_eq!(written.to_bytes().unwrap(), version_1());

    let (read, mut means) = (Accumulator::from_bytes(&version_1()).unwrap(), [0.0_f32; 5]);
    read.mean(&Cpu::current(), &mut (&mut means[..]).into()).unwrap();
    assert_eq!(
        means.map(f32::to_bits),
        [0xBF40_0000, 0x8000_0000, 0x7FFF_FFFF, 0x7F80_0000, 0xFF80_0000]
    );
}

#[test]
fn damaged_bytes_are_refused() {
    let (good, problem) =
        (version_1(), |bytes: &[u8]| Accumulator::from_bytes(bytes).unwrap_err().to_string());
    for index in 0..good.len() {
        problem(&good[..index]);
        for bit in 0..8 {
            let mut flipped = good.clone();
            flipped[index] ^= 1 << bit;
            problem(&flipped);
        }
    }
    assert!(problem(&[&good[..], &[0]].concat()).contains("checksum"));

    // With a right checksum, the contents are what is refused.
    let rewritten = |index: usize, byte: u8| {
        let mut bytes = good[..good.len() - 4].to_vec();
        bytes[index] = byte;
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        bytes
    };
    for (index, byte, cause) in [
        (0, b's', "do not start with SAMEBITS"),
        (8, 2, "format version 2"),
        (13, b'g', "unknown type \"gloat16\""),
        (20, 0, "element 0 is no sum of 0 float16 terms"),
        (27, 0x80, "is too large"),
        (35, 0x7F, "end too soon"),
        (43, 0x7F, "does not fit the shape"),
        (44, 5, "element 0 is no sum"),
        (45, 1, "element 0 is no sum"),
        (52, 0x7F, "element 0 is no sum"),
        (62, 1, "element 1 is no sum"),
    ] {
        assert!(
            problem(&rewritten(index, byte)).contains(cause),
            "{}",
            problem(&rewritten(index, byte))
        );
    }
    for (index, byte) in
        (0..good.len() - 4).flat_map(|index| [0, 1, 0x80, 0xFF].map(|byte| (index, byte)))
    {
        let bytes = rewritten(index, byte);
        assert!(
            Accumulator::from_bytes(&bytes).is_ok_and(|read| read.to_bytes().unwrap() == bytes)
                || problem(&bytes).contains("not an accumulator")
        );
    }
}

#[test]
#[ignore = "needs a GPU"]
fn an_accumulator_goes_to_the_gpu_and_back() {
    crate::backend::on_gpu(|backend| {
        let Backend::Gpu(gpu, _) = backend else { unreachable!() };
        let mut accumulator =
            gpu.upload_accumulator(&Accumulator::new(DType::F32, &[1]).unwrap()).unwrap();
        let values = gpu.upload(&[1e30_f32, 1.0, -1e30]).unwrap();
        accumulator
            .add(gpu, &gpu.borrow(&values).unwrap().view().reshape(&[3, 1]).unwrap(), Some(&[0]))
            .unwrap();
        let mut total = [0.0_f32];
        accumulator.to_host().unwrap().sum(&Cpu::current(), &mut (&mut total[..]).into()).unwrap();
        assert_eq!(total, [1.0]);
    });
}
