//! Both sides of each switch between the CPU's ways to sort.

use samebits::DType;
use samebits_oracle::{Kind, Random};

use crate::axes::DISTINCT;
use crate::backend::{Backend, assert_codes, on_cpu, oracle, to_bytes};
use crate::layouts::Placed;
use crate::sort::{Call, Case};

/// Checks `call` on rows of `len` of the `codes`, in both directions. One has outputs of any layout.
fn check(
    backend: &Backend,
    call: Call,
    dtype: DType,
    len: usize,
    codes: &[u64],
    random: &mut Random,
) {
    let shape = [codes.len() / len, len];
    backend.load(&to_bytes(dtype, codes)).read(|bytes| {
        let (x, scattered) = (Placed::contiguous(dtype, &shape).view(bytes), random.below(2) == 0);
        for descending in [false, true] {
            let case = Case { call, axis: 1, descending };
            let actual = case.actual(backend, &x, |dtype, shape| match descending == scattered {
                true => Placed::random(dtype, shape, true, random),
                false => Placed::contiguous(dtype, shape),
            });
            assert_codes(&actual.unwrap(), &case.expected(dtype, &shape, codes), |_| {
                format!("{case:?} of {shape:?} {dtype} on {backend:?}")
            });
        }
    });
}

/// `len` codes, drawn from `values` of any bits and the extremes.
fn drawn(dtype: DType, values: usize, len: usize, random: &mut Random) -> Vec<u64> {
    let of = oracle(dtype);
    let mut values = Kind::Bits.generate(of, values, random);
    values.extend([
        0,
        of.sign,
        of.largest,
        of.nan.unwrap_or(0),
        of.infinity.unwrap_or(0) | of.sign,
    ]);
    (0..len).map(|_| random.pick(&values)).collect()
}

#[test]
fn tiny_rows() {
    on_cpu(|backend| {
        let random = &mut Random(57);
        for (dtype, len) in
            DISTINCT.into_iter().flat_map(|dtype| [1, 2, 9, 15, 16, 17].map(|len| (dtype, len)))
        {
            let (codes, index) =
                (drawn(dtype, 5, 20 * len, random), random.pick(&[DType::I32, DType::I64]));
            for call in [Call::Sort, Call::Argsort(index), Call::Top(len.div_ceil(2))] {
                check(backend, call, dtype, len, &codes, random);
            }
        }
    });
}

/// A partition ends with any number of keys that fill no step.
#[test]
fn every_rest_of_a_partition() {
    on_cpu(|backend| {
        let random = &mut Random(58);
        for len in 257..=321 {
            for dtype in [DType::U32, DType::U64] {
                let codes = drawn(dtype, random.pick(&[1, 500]), len, random);
                check(backend, Call::Sort, dtype, len, &codes, random);
            }
        }
    });
}

/// Runs of equal values are absent, short, about as long as a vector, and long.
#[test]
fn counted_rows() {
    on_cpu(|backend| {
        let random = &mut Random(59);
        for (dtype, least) in [(DType::F16, 1 << 15), (DType::F8E5M2, 1 << 8), (DType::U8, 1 << 11)]
        {
            for (len, run) in [(least - 1, 1), (least, 1), (least + 3, 16), (least + 1029, 200)] {
                let codes = drawn(dtype, len / run, len, random);
                let index = random.pick(&[DType::I32, DType::I64]);
                let with_indices =
                    if run == 16 { Call::Top(len / 2) } else { Call::Argsort(index) };
                for call in [Call::Sort, with_indices] {
                    check(backend, call, dtype, len, &codes, random);
                }
            }
        }
    });
}

/// A line, a slab or a stretch of slabs may be cut short, and a large k takes longer stretches.
#[test]
fn selection_from_slabs() {
    on_cpu(|backend| {
        let random = &mut Random(60);
        for (len, k) in [
            (513, 1),
            (640, 10),
            (640, 11),
            (1025, 7),
            (2000, 31),
            (65_536, 50),
            (65_537, 1024),
            (65_700, 3),
        ] {
            for values in [len, 9, 1].into_iter().take(if len < 10_000 { 3 } else { 1 }) {
                let dtype = random.pick(&[DType::F64, DType::F32, DType::I16, DType::U8]);
                let mut codes = drawn(dtype, values, len, random);
                if random.below(2) == 0 {
                    codes.sort_by_cached_key(|&code| oracle(dtype).place(code));
                }
                check(backend, Call::Top(k), dtype, len, &codes, random);
            }
        }
    });
}
