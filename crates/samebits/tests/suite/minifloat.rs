//! The scalar types, and minimum, maximum and clamp of single values.

use std::num::FpCategory;

use samebits::minifloat::formats::SmallFormat;
use samebits::minifloat::*;
use samebits::{DType, Element, scalar};
use samebits_oracle::{Kind, Number, Random};

use crate::backend::oracle;

fn code<T: Element>(value: T) -> u64 {
    samebits_core::to_code(value)
}

fn element<T: Element>(code: u64) -> T {
    samebits_core::from_code(code)
}

fn check_picks<T: Element>([x, a, b]: [u64; 3]) {
    let (of, [tx, ta, tb]) = (oracle(T::DTYPE), [x, a, b].map(element::<T>));
    let results = [
        scalar::minimum(tx, ta),
        scalar::maximum(tx, ta),
        scalar::fmin(tx, ta),
        scalar::fmax(tx, ta),
        scalar::clamp(tx, ta, tb),
        scalar::fclamp(tx, ta, tb),
    ];
    for (name, result) in crate::elementwise::OPERATIONS.into_iter().zip(results) {
        assert_eq!(
            code(result),
            of.pick(name, [x, a, b]),
            "{name} of {} {:x?}",
            T::DTYPE,
            [x, a, b]
        );
    }
}

fn check_pair<F: SmallFormat>(a: u64, b: u64) {
    let (of, [x, y]) = (oracle(F::DTYPE), [a, b].map(element::<Minifloat<F>>));
    let (left, right) = (of.decode(a), of.decode(b));
    let exact =
        [left.plus(&right), left.plus(&right.negated()), left.times(&right), left.over(&right)];
    let expected = exact.map(|value| of.encode(&value, false).unwrap_or(of.largest));
    assert_eq!(
        [x + y, x - y, x * y, x / y].map(code),
        expected,
        "+ - * / of {} {a:#x} and {b:#x}",
        F::DTYPE
    );
    assert_eq!(x.partial_cmp(&y), x.to_f64().partial_cmp(&y.to_f64()));
    assert_eq!((x == y, x.same_bits(y)), (x.to_f64() == y.to_f64(), a == b));
    check_picks::<Minifloat<F>>([a, b, a ^ b]);
}

fn check_code<F: SmallFormat>(bits: u64) {
    let (of, x) = (oracle(F::DTYPE), element::<Minifloat<F>>(bits));
    let (value, wide) = (of.decode(bits), x.to_f64());
    let canonical = of.encode(&value, false);
    assert_eq!(
        Some(wide.to_bits()),
        oracle(DType::F64).encode(&value, false),
        "{} {bits:#x}",
        F::DTYPE
    );
    assert_eq!(Some(code(x.to_f32())), oracle(DType::F32).encode(&value, false));
    assert_eq!(Minifloat::<F>::checked_from(wide).map(code), canonical);
    assert_eq!(Some(code(-x)), of.encode(&value.negated(), false));
    assert_eq!(code(x.abs().to_f64()), code(wide.abs()));
    for text in [format!("{x}"), format!("{x:?}"), format!("{x:e}")] {
        assert_eq!(text.parse::<Minifloat<F>>().ok().map(code), canonical, "{text}");
    }
    let subnormal = wide != 0.0 && wide.abs() < Minifloat::<F>::MIN_POSITIVE.to_f64();
    assert_eq!(x.classify(), if subnormal { FpCategory::Subnormal } else { wide.classify() });
    assert_eq!(
        [x.is_nan(), x.is_infinite(), x.is_finite(), x.is_subnormal()],
        [wide.is_nan(), wide.is_infinite(), wide.is_finite(), subnormal]
    );
    assert_eq!(
        (x.is_negative_zero(), x.is_normal()),
        (of.is_negative_zero(bits), wide.is_normal() && !subnormal)
    );
}

/// At and just beside the point halfway to the next code, as an `f64`, an integer and as text that
/// no `f64` tells from that point.
fn check_boundary<F: SmallFormat>(lower: u64) {
    let (of, double) = (oracle(F::DTYPE), oracle(DType::F64));
    let as_f64 = |code| {
        f64::from_bits(double.encode(&Number::Finite(false, of.magnitude(code)), false).unwrap())
    };
    let halfway = as_f64(lower).midpoint(as_f64(lower + 1));
    let expected = |value: f64, saturate| of.encode(&double.decode(value.to_bits()), saturate);
    for value in [halfway.next_down(), halfway, halfway.next_up(), -halfway] {
        assert_eq!(
            Minifloat::<F>::checked_from(value).map(code),
            expected(value, false),
            "{value:e} to {}",
            F::DTYPE
        );
        assert_eq!(Some(code(Minifloat::<F>::saturating_from(value))), expected(value, true));
    }
    for integer in [-1, 0, 1].map(|step| (halfway as u64).wrapping_add_signed(step)) {
        assert_eq!(
            Some(code(Minifloat::<F>::from_u64(integer))),
            of.encode(&oracle(DType::U64).decode(integer), false)
        );
        assert_eq!(
            Some(code(Minifloat::<F>::from_i64(integer as i64))),
            of.encode(&oracle(DType::I64).decode(integer), false)
        );
    }
    let exact = format!("{halfway:.150}");
    let last = exact.rfind(|digit| !"0.".contains(digit)).unwrap();
    let below = format!(
        "{}{}{}",
        &exact[..last],
        char::from(exact.as_bytes()[last] - 1),
        exact[last + 1..].replace('0', "9")
    );
    for (text, like) in
        [(below, halfway.next_down()), (format!("{exact}1"), halfway.next_up()), (exact, halfway)]
    {
        assert_eq!(
            text.parse::<Minifloat<F>>().ok().map(code),
            expected(like, false),
            "{text} to {}",
            F::DTYPE
        );
    }
}

/// `limits` are the lowest, the largest, the least normal, the least positive, and epsilon.
fn check_format<F: SmallFormat>(_: Minifloat<F>, limits: [f64; 5]) {
    type M<F> = Minifloat<F>;
    assert_eq!(
        [
            M::<F>::MIN,
            M::<F>::MAX,
            M::<F>::MIN_POSITIVE,
            M::<F>::MIN_POSITIVE_SUBNORMAL,
            M::<F>::EPSILON
        ]
        .map(f64::from),
        limits
    );
    let (of, random) = (oracle(F::DTYPE), &mut Random(1));
    let count = 1 << of.bits;
    (0..count).for_each(check_code::<F>);
    (0..=of.largest)
        .step_by(if of.bits > 8 { 7 } else { 1 })
        .chain([of.largest])
        .for_each(check_boundary::<F>);
    if of.bits <= 8 {
        (0..count * count).for_each(|pair| check_pair::<F>(pair / count, pair % count));
    } else {
        for kind in Kind::ALL {
            kind.generate(of, 4000, random)
                .chunks(2)
                .for_each(|pair| check_pair::<F>(pair[0], pair[1]));
        }
    }
}

macro_rules! formats {
    ($($test:ident $type:ident $lowest:literal $largest:literal $normal:literal $least:literal $epsilon:literal;)*) => {$(
        #[test]
        fn $test() {
            check_format($type::ONE, [$lowest, $largest, 2f64.powi($normal), 2f64.powi($least), 2f64.powi($epsilon)]);
        }
    )*};
}

formats! {
    float16 F16 -65504.0 65504.0 -14 -24 -10;
    bfloat16 BF16 -3.3895313892515355e38 3.3895313892515355e38 -126 -133 -7;
    e4m3fn F8E4M3Fn -448.0 448.0 -6 -9 -3;
    e5m2 F8E5M2 -57344.0 57344.0 -14 -16 -2;
    e4m3fnuz F8E4M3Fnuz -240.0 240.0 -7 -10 -3;
    e5m2fnuz F8E5M2Fnuz -57344.0 57344.0 -15 -17 -2;
    e4m3b11fnuz F8E4M3B11Fnuz -30.0 30.0 -10 -13 -3;
    e4m3 F8E4M3 -240.0 240.0 -6 -9 -3;
    e3m4 F8E3M4 -15.5 15.5 -2 -6 -4;
    e8m0fnu F8E8M0Fnu 5.877471754111438e-39 1.7014118346046923e38 -127 -127 0;
    e5m3fnu F8E5M3Fnu 0.0 114688.0 -14 -17 -3;
    e2m3fn F6E2M3Fn -7.5 7.5 0 -3 -3;
    e3m2fn F6E3M2Fn -28.0 28.0 -2 -4 -2;
    e2m1fn F4E2M1Fn -6.0 6.0 0 -1 -1;
}

#[test]
fn wide_scalars_are_picked_as_arrays_are() {
    fn check<T: Element>() {
        let random = &mut Random(2);
        for kind in [Kind::Bits, Kind::Zeros, Kind::NonFinite, Kind::Huge].repeat(100) {
            check_picks::<T>(kind.generate(oracle(T::DTYPE), 3, random).try_into().unwrap());
        }
    }
    [
        check::<f64>,
        check::<f32>,
        check::<i8>,
        check::<i64>,
        check::<u32>,
        check::<samebits::half::bf16>,
    ]
    .iter()
    .for_each(|check| check());
}

#[test]
fn text_beyond_the_range_of_f64_and_bad_text() {
    assert_eq!("1e-999".parse::<F8E8M0Fnu>().map(F8E8M0Fnu::to_bits), Ok(0));
    assert!("0.0e5".parse::<F8E8M0Fnu>().unwrap().is_nan());
    assert!("-1e-999".parse::<F8E5M3Fnu>().unwrap().is_nan());
    assert!("-1e-999".parse::<F16>().unwrap().is_negative_zero());
    assert_eq!("1e999".parse(), Ok(F4E2M1Fn::MAX));
    assert_eq!("9.99999999999999999999999".parse::<F8E5M2>().map(F8E5M2::to_f32), Ok(10.0));
    assert_eq!("nan".parse::<F4E2M1Fn>().unwrap_err().to_string(), "the format has no NaN");
    assert_eq!("1,5".parse::<F16>().unwrap_err().to_string(), "invalid float literal");
}

#[test]
fn other_crates_traits() {
    use num_traits::{Bounded, One, ToPrimitive, Zero};

    assert_eq!(F16::from(samebits::half::f16::PI).to_bits(), samebits::half::f16::PI.to_bits());
    assert_eq!(samebits::half::bf16::from(BF16::NAN).to_bits(), 0x7FFF);
    assert_eq!(
        bytemuck::cast::<[u8; 2], [F4E2M1Fn; 2]>([0xF2, 9]).map(F4E2M1Fn::to_f32),
        [1.0, -0.5]
    );
    assert_eq!(
        [F8E5M2::zero(), F8E5M2::one(), F8E5M2::min_value()].map(|value| value.to_i64()),
        [Some(0), Some(1), Some(-57344)]
    );
    // Through `f64` this would be a tie, and round down.
    assert_eq!(
        <BF16 as num_traits::NumCast>::from((1_u128 << 100) + (1 << 92) + 1).map(BF16::to_bits),
        Some(0x7181)
    );
    assert_eq!(samebits::sum(&[F8E4M3Fn::MAX; 3]), 1344.0_f32);
}
