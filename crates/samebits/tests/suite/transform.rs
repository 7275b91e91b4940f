//! Reductions with the caller's closures.

use samebits::{Cpu, DType, Error};
use samebits_oracle::{Kind, Random, Summary};

use crate::backend::oracle;

fn cpus() -> impl Iterator<Item = Cpu> {
    [1, 2, 7].into_iter().map(|threads| Cpu::default().with_threads(threads).unwrap())
}

#[test]
fn a_mapped_sum_is_exact() {
    let random = &mut Random(41);
    for (kind, len) in Kind::ALL.into_iter().zip([0, 1, 2049, 300_001].into_iter().cycle()) {
        let codes = kind.generate(oracle(DType::F32), len, random);
        let expected = Summary::of(oracle(DType::F32), codes.iter().copied())
            .result("sum", oracle(DType::F64));
        for cpu in cpus() {
            let total: f64 =
                cpu.transform_sum(&codes, |&code| f32::from_bits(code as u32)).unwrap();
            assert_eq!(Some(total.to_bits()), expected, "{kind:?}");
        }
    }
    assert_eq!(
        Cpu::default().transform_sum::<_, _, u8>(&["ab"; 200], |word| word.len() as u64).unwrap(),
        144
    );
    assert!(matches!(
        Cpu::default().transform_sum::<_, _, i32>(&[1.0_f32], |&x| x),
        Err(Error::OutputType { .. })
    ));
}

#[test]
fn the_tree_is_the_documented_one_for_any_thread_count() {
    // Neither associative nor commutative, so any other tree gives another result.
    let combine = |a: u64, b: u64| Random(a ^ b.rotate_left(7)).bits();
    fn documented(items: &[u64], combine: impl Fn(u64, u64) -> u64 + Copy) -> u64 {
        if let [item] = items {
            return item + 1;
        }
        let (left, right) = items.split_at(1 << (items.len() - 1).ilog2());
        combine(documented(left, combine), documented(right, combine))
    }
    for len in (0..100).chain([8191, 8192, 8193, 3 << 13, 500_003]) {
        let items = Vec::from_iter(0..len);
        for cpu in cpus() {
            assert_eq!(
                cpu.transform_reduce(&items, |item| item + 1, combine),
                (len > 0).then(|| documented(&items, combine)),
                "{len}"
            );
        }
    }
}

#[test]
fn a_panic_on_any_thread_reaches_the_caller() {
    let items = Vec::from_iter(0..1 << 20);
    for cpu in cpus() {
        let fails = |&item: &i32| {
            if item > 0 && item % 50_000 == 0 {
                std::panic::resume_unwind(Box::new(item))
            } else {
                item
            }
        };
        assert!(
            std::panic::catch_unwind(|| cpu.transform_sum::<_, _, i64>(&items, fails))
                .unwrap_err()
                .is::<i32>()
        );
        assert!(
            std::panic::catch_unwind(|| cpu.transform_reduce(&items, fails, i32::max))
                .unwrap_err()
                .is::<i32>()
        );
        assert_eq!(cpu.transform_reduce(&items, |&item| item, i32::max), Some((1 << 20) - 1));
    }
}

#[test]
fn a_closure_may_call_the_library() {
    let rows = vec![vec![1.0_f32; 1 << 19]; 3];
    let items = Vec::from_iter(0..200_000);
    let of = |&item: &usize| {
        if item % 10_000 == 0 {
            samebits::norm(&rows[item % 3][..1 << 18]) + samebits::sum(&rows[0])
        } else {
            0.0
        }
    };
    assert_eq!(
        Cpu::default().with_threads(4).unwrap().transform_sum::<_, _, f32>(&items, of).unwrap(),
        20.0 * (512.0 + 524_288.0)
    );
}
