//! The row functions, step by step as `docs/row-functions.md` gives them.

use num_bigint::{BigInt, Sign};
use num_traits::{Float, FloatConst, ToPrimitive, Zero};

use crate::{Number, Type};

/// A call of a row function.
#[derive(Clone, Copy, Debug)]
pub struct RowCall<'a> {
    /// The function's name.
    pub function: &'a str,
    /// The type of the row.
    pub input: Type,
    /// That of the results.
    pub output: Type,
    /// For the norms.
    pub eps: f64,
    /// Likewise, with its type.
    pub weight: Option<(Type, &'a [u64])>,
    /// Likewise.
    pub bias: Option<(Type, &'a [u64])>,
    /// For `rms_norm`.
    pub round_before_weight: bool,
}

fn value(of: Type, code: u64) -> f64 {
    match of.parts(code) {
        Ok((negative, multiple, exponent)) => {
            let magnitude = WIDE.scale((multiple as f64, 0.0), exponent).0;
            if negative { -magnitude } else { magnitude }
        }
        Err(Number::Infinite(negative)) => {
            if negative {
                f64::NEG_INFINITY
            } else {
                f64::INFINITY
            }
        }
        Err(_) => f64::NAN,
    }
}

fn code(of: Type, value: f64) -> Option<u64> {
    match of.bits {
        _ if value.is_nan() => of.nan,
        64 => Some(value.to_bits()),
        32 => Some((value as f32).to_bits().into()),
        _ => of.encode(&Type::named("float64").decode(value.to_bits()), false),
    }
}

impl RowCall<'_> {
    /// The results for one row, or `None` if one is a NaN that the output lacks.
    pub fn results(&self, row: &[u64]) -> Option<Vec<u64>> {
        let types =
            [Some(self.input), Some(self.output), self.weight.map(|w| w.0), self.bias.map(|b| b.0)];
        let is_wide = types.iter().flatten().any(|of| of.bits == 64)
            || row.len() > 1 << 19
            || (self.eps != 0.0
                && (self.eps < f32::MIN_POSITIVE.into() || self.eps > f32::MAX.into()));
        let results =
            if is_wide { WIDE.run::<f64>(self, row) } else { NARROW.run::<f32>(self, row) };
        let through_f32 =
            |result: f64| if self.output.bits <= 16 { (result as f32).into() } else { result };
        results.into_iter().map(|result| code(self.output, through_f32(result))).collect()
    }
}

struct Recipe {
    p: i32,
    emax: i32,
    d: i32,
    b: i32,
    n: i32,
    depth: f64,
    far: f64,
    j: i32,
    l2: f64,
    q: &'static [f64],
}

const NARROW: Recipe = Recipe {
    p: 24,
    emax: 127,
    d: 22,
    b: 32,
    n: 40,
    depth: 105.0,
    far: 512.0,
    j: 4,
    l2: -1.9046542e-9,
    q: &[0.001382072, 0.008368675, 0.041668266, 0.16666521, 0.49999994],
};

const WIDE: Recipe = Recipe {
    p: 53,
    emax: 1023,
    d: 45,
    b: 64,
    n: 400,
    depth: 746.0,
    far: 2048.0,
    j: 10,
    l2: 2.3190468138462996e-17,
    q: &[
        2.500580001345117e-8,
        2.763048455198061e-7,
        2.7557568314941774e-6,
        2.4801492384569185e-5,
        0.00019841269526736397,
        0.0013888888944390233,
        0.008333333333485168,
        0.04166666666652686,
        0.16666666666666427,
        0.5000000000000011,
    ],
};

trait Working: Float + FloatConst {}
impl<F: Float + FloatConst> Working for F {}

fn of<F: Working>(value: impl ToPrimitive) -> F {
    F::from(value.to_f64().expect("a number")).expect("a float")
}

fn power<F: Working>(exponent: i32) -> F {
    of(f64::from_bits(((exponent + 1023) as u64) << 52))
}

/// The product of `factors` over 2^`unit`, rounded to an integer, and whether that was exact.
fn units<F: Working>(factors: &[F], unit: i32) -> (BigInt, bool) {
    let (mut product, mut shift) = (BigInt::from(1), -unit);
    for factor in factors {
        let (digits, exponent, sign) = factor.integer_decode();
        (product, shift) = (product * digits * sign, shift + i32::from(exponent));
    }
    if shift >= 0 {
        return (product << shift, true);
    }
    let floor = &product >> -shift;
    let (twice_rest, one) = ((product - (&floor << -shift)) << 1, BigInt::from(1) << -shift);
    let is_up = twice_rest > one || (twice_rest == one && floor.bit(0));
    (floor + u8::from(is_up), twice_rest == BigInt::ZERO)
}

fn quick<F: Working>(a: F, b: F) -> (F, F) {
    (a + b, b - ((a + b) - a))
}

fn sum<F: Working>(a: F, b: F, c: F) -> (F, F) {
    let lost = if a.abs() >= b.abs() { quick(a, b) } else { quick(b, a) }.1 + F::zero();
    quick(a + b, lost + c)
}

fn times<F: Working>(x: (F, F), y: (F, F)) -> (F, F) {
    let h = x.0 * y.0;
    quick(h, x.1.mul_add(y.0, x.0.mul_add(y.1, x.0.mul_add(y.0, -h))))
}

fn inverse<F: Working>(x: (F, F)) -> (F, F) {
    let h = x.0.recip();
    quick(h, h * (-h).mul_add(x.1, (-h).mul_add(x.0, F::one())))
}

fn k_of<F: Working>(d: F) -> i32 {
    units(&[d, F::LOG2_E()], 0).0.to_i32().expect("it is small")
}

fn greatest<F: Working>(values: impl Iterator<Item = F>) -> F {
    values.fold(F::neg_infinity(), F::max) + F::zero()
}

impl Recipe {
    fn binade<F: Working>(&self, x: F) -> i32 {
        let (digits, exponent, _) = x.integer_decode();
        if x.is_normal() { i32::from(exponent) + digits.ilog2() as i32 } else { -self.emax }
    }

    fn unit(&self, top: i32) -> i32 {
        (top - 2 * self.d).max(2 - self.emax - self.p)
    }

    fn scale<F: Working>(&self, x: (F, F), e: i32) -> (F, F) {
        let e = e.max(2 * (1 - self.emax));
        let scaled = |part: F| part * power(e.div_euclid(2)) * power(e - e.div_euclid(2));
        (scaled(x.0), scaled(x.1))
    }

    fn pair<F: Working>(&self, total: &BigInt) -> ((F, F), i32) {
        let length = total.bits().max(1) as i32;
        let digits = (total.magnitude() << (2 * self.p)) >> length;
        let first = &digits >> self.p;
        let (h, l) =
            quick::<F>(of(first.clone()), of::<F>(digits - (first << self.p)) * power(-self.p));
        (if total.sign() == Sign::Minus { (-h, -l) } else { (h, l) }, length - self.p)
    }

    fn q<F: Working>(&self, r: F) -> F {
        self.q.iter().fold(F::zero(), |sum, &coefficient| sum.mul_add(r, of(coefficient)))
    }

    fn shift<F: Working>(&self, m: F) -> F {
        if m.abs() >= of(self.far) { m } else { F::zero() }
    }

    fn exps<F: Working>(&self, x: F, m: F) -> F {
        let (s, one) = (self.shift(m), F::one());
        if x - s < (m - s) - of(self.depth) {
            return F::zero();
        }
        let k = k_of(x - s);
        let r = of::<F>(k).mul_add(of(-self.l2), of::<F>(k).mul_add(-F::LN_2(), x - s));
        self.q(r).mul_add(r, one).mul_add(r, one) * power(k - k_of(m - s) + self.b)
    }

    fn exp<F: Working>(&self, d: F) -> (F, F) {
        let k = of::<F>(k_of(d));
        let r = sum(k.mul_add(-F::LN_2(), d), k * of(-self.l2), F::zero());
        let a = quick(F::one(), r.0);
        quick(a.0, a.1 + (r.0 * r.0).mul_add(self.q(r.0), r.1.mul_add(r.0, r.1)))
    }

    fn log1p<F: Working>(&self, s: (F, F)) -> (F, F) {
        let (one, half) = (F::one(), of::<F>(0.5));
        let k = self.binade((one + s.0) * F::SQRT_2());
        let f = sum(power::<F>(-k) - one, s.0 * power(-k), s.1 * power(-k));
        let w = times(f, inverse(sum(one, f.0 * half, f.1 * half)));
        let (z, c) = (w.0 * w.0, times((of(k), F::zero()), (F::LN_2(), of(self.l2))));
        let coefficient = |j: i32| of(1.0 / (f64::from(2 * j + 1) * 4_f64.powi(j)));
        let series = (1..=self.j).rev().fold(F::zero(), |sum, j| sum.mul_add(z, coefficient(j)));
        sum(c.0, w.0, (w.0 * z).mul_add(series, w.1 + c.1))
    }

    fn run<F: Working>(&self, call: &RowCall, row: &[u64]) -> Vec<f64> {
        let x: Vec<F> = row.iter().map(|&code| of(value(call.input, code))).collect();
        let (m, has_nan) = (greatest(x.iter().copied()), x.iter().any(|x| x.is_nan()));
        let results = match call.function {
            "logsumexp" if has_nan => vec![F::nan()],
            "logsumexp" if m.is_infinite() => vec![m],
            _ if has_nan || m.is_infinite() => vec![F::nan(); x.len()],
            "softmax" => self.softmax(&x, m),
            "log_softmax" => {
                let logarithm = self.logarithm(&x, m);
                x.iter().map(|&x| (x - m) + (F::zero() - logarithm.0)).collect()
            }
            "logsumexp" => {
                let logarithm = self.logarithm(&x, m);
                vec![sum(m, logarithm.0, logarithm.1).0]
            }
            _ if x.iter().any(|x| x.is_infinite()) => vec![F::nan(); x.len()],
            _ => self.norm(call, &x),
        };
        results.into_iter().map(|result| result.to_f64().expect("a float")).collect()
    }

    fn softmax<F: Working>(&self, x: &[F], m: F) -> Vec<F> {
        let (e, u): (Vec<F>, _) =
            (x.iter().map(|&x| self.exps(x, m)).collect(), self.unit(self.b + 1));
        let (total, exponent) = self.pair::<F>(&e.iter().map(|&e| units(&[e], u).0).sum());
        let i = self.scale(inverse(total), -exponent - u);
        e.iter().map(|&e| e.mul_add(i.0, e * i.1)).collect()
    }

    fn logarithm<F: Working>(&self, x: &[F], m: F) -> (F, F) {
        let mut others = x.to_vec();
        others.swap_remove(x.iter().position(|&x| x == m).expect("it is one of them"));
        let (second, u) = (greatest(others.iter().copied()), self.unit(self.b + 1));
        if second - m < of(-self.depth - 40.0) {
            return (F::zero(), F::zero());
        }
        let (total, exponent) =
            self.pair(&others.iter().map(|&x| units(&[self.exps(x, second)], u).0).sum());
        let s = self.shift(second);
        let e = exponent + u + k_of(second - s) - self.b + k_of(s - m);
        self.log1p(self.scale(times(total, self.exp(s - m)), e))
    }

    fn mean<F: Working>(&self, v: &[F], i: (F, F)) -> (F, F) {
        let total_at = |u: i32| {
            let terms = v.iter().map(|&v| units(&[v], u));
            terms.fold((BigInt::ZERO, true), |(total, all), (term, is_exact)| {
                (total + term, all && is_exact)
            })
        };
        let enough = BigInt::from(v.len()) << (self.p + 6);
        let mut u = self.unit(self.binade(greatest(v.iter().map(|v| v.abs()))) + 1);
        let ((mut total, mut is_exact), mut taken) = (total_at(u), BigInt::ZERO);
        let [high, low] = [(); 2].map(|()| {
            while !is_exact && total.magnitude() < enough.magnitude() {
                let finer = (u - 32).max(2 - self.emax - self.p);
                (taken, u) = (&taken << (u - finer), finer);
                (total, is_exact) = total_at(u);
                total -= &taken;
            }
            while is_exact && !total.is_zero() && total.bits() <= enough.bits() {
                (total, u) = (&total << 1, u - 1);
            }
            let (sum, exponent) = self.pair::<F>(&total);
            let part = times(sum, i);
            taken = units(&[part.0], -exponent).0 * v.len();
            total -= &taken;
            self.scale(part, exponent + u).0
        });
        (high, low)
    }

    fn norm<F: Working>(&self, call: &RowCall, x: &[F]) -> Vec<F> {
        let (mut g, mut b) = (call.eps, if call.eps == 0.0 { -2 * self.emax } else { 0 });
        while g != 0.0 && !(1.0..4.0).contains(&g) {
            (g, b) = if g < 1.0 { (g * 4.0, b - 1) } else { (g / 4.0, b + 1) };
        }
        let g = (of::<F>(g), of(g - of::<F>(g).to_f64().expect("a float")));
        let a = (self.n - self.binade(greatest(x.iter().map(|x| x.abs()))).max(b)).min(self.emax);
        let (v, i): (Vec<F>, _) =
            (x.iter().map(|&x| x * power(a)).collect(), inverse((of(x.len()), F::zero())));
        let is_centred = call.function == "layer_norm";
        let mean = is_centred.then(|| self.mean(&v, i));
        let d: Vec<_> = v
            .iter()
            .map(|&v| mean.map_or((v, F::zero()), |mean| sum(v, -mean.0, -mean.1)))
            .collect();

        let u = self.unit(2 * self.binade(greatest(d.iter().map(|d| d.0.abs()))) + 2);
        let square = |&(v, low): &(F, F)| {
            let coarse = units(&[v, v], u + self.d).0;
            let h = self.scale((of::<F>(coarse.clone()), F::zero()), u + self.d).0;
            (coarse << self.d) + units(&[v.mul_add(v, -h) + (v + v) * low], u).0
        };
        let (total, exponent) = self.pair(&d.iter().map(square).sum());
        let m = self.scale(times(total, i), exponent + u);
        let c = self.scale(g, (2 * (b + a)).max(3 - self.emax + self.p));
        let variance = sum(m.0, c.0, m.1 + c.1);
        let guess = (variance.0.sqrt().recip(), F::zero());
        let o = times(times(guess, guess), variance);
        let r = quick(guess.0, (guess.0 * of(0.5)) * ((F::one() - o.0) - o.1));

        let result = |(index, &(high, low)): (usize, &(F, F))| {
            let own = |vector: Option<(Type, &[u64])>, absent| {
                vector.map_or(absent, |(own, codes)| of(value(own, codes[index])))
            };
            let (weight, bias) = (own(call.weight, F::one()), own(call.bias, F::neg_zero()));
            let far = power::<F>((self.emax + 1) / 2);
            let lift = if high.abs() < far.recip() { far } else { F::one() };
            let (h, l) = (high * lift, low * lift);
            if is_centred {
                h.mul_add(r.0, h.mul_add(r.1, l * r.0)).mul_add(weight / lift, bias)
            } else if call.round_before_weight {
                let rounded = code(call.input, (high * r.0).to_f64().expect("a float"));
                of::<F>(value(call.input, rounded.expect("it has NaN"))) * weight
            } else {
                (h * r.0) * (weight / lift)
            }
        };
        d.iter().enumerate().map(result).collect()
    }
}
