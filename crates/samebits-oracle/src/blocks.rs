//! Block quantization.

use crate::{Number, Ratio, Type};

/// A block format.
#[derive(Clone, Copy, Debug)]
pub struct Blocks {
    element: Type,
    scale: Type,
    len: usize,
}

impl Blocks {
    /// The format called `name`.
    pub fn named(name: &str) -> Self {
        let element = match name {
            "mxfp8_e4m3" => "float8_e4m3fn",
            "mxfp8_e5m2" => "float8_e5m2",
            "mxfp6_e2m3" => "float6_e2m3fn",
            "mxfp6_e3m2" => "float6_e3m2fn",
            _ => "float4_e2m1fn",
        };
        let (scale, len) =
            if name == "nvfp4" { ("float8_e4m3fn", 16) } else { ("float8_e8m0fnu", 32) };
        Self { element: Type::named(element), scale: Type::named(scale), len }
    }

    /// The `float32` code of NVFP4's default tensor scale.
    pub fn default_tensor_scale(values: &[Number]) -> u64 {
        let quotient = largest_finite(values).over(&Ratio::scaled(2688_u32, 0));
        match Type::named("float32").encode(&Number::Finite(false, quotient), true) {
            Some(0) | None => 0x3F80_0000,
            Some(code) => code,
        }
    }

    /// A row's bytes of data, and its scales. `tensor_scale` is 1 for MX.
    pub fn quantize(&self, row: &[Number], ceil: bool, tensor_scale: &Number) -> [Vec<u64>; 2] {
        let (mut codes, mut scales) = (Vec::new(), Vec::new());
        for block in row.chunks(self.len) {
            if block.iter().any(|value| !matches!(value, Number::Finite(..))) {
                scales.extend(self.scale.nan);
                codes.extend(block.iter().map(|_| 0));
                continue;
            }
            let scale = self
                .scale_of(&Number::Finite(false, largest_finite(block)).over(tensor_scale), ceil);
            let divisor = self.scale.decode(scale).times(tensor_scale);
            codes.extend(
                block.iter().flat_map(|value| self.element.encode(&value.over(&divisor), true)),
            );
            scales.push(scale);
        }
        if self.element.bits == 4 {
            codes = codes
                .chunks(2)
                .map(|pair| pair[0] | pair.get(1).map_or(0, |odd| odd << 4))
                .collect();
        }
        [codes, scales]
    }

    fn scale_of(&self, largest: &Number, ceil: bool) -> u64 {
        let least = u64::from(self.len == 16);
        // The least scale at which `largest` is at most, or below, `limit`; else the greatest.
        let first_where = |limit: Number, fits: fn(std::cmp::Ordering) -> bool| {
            let codes: Vec<u64> = (least..self.scale.largest).collect();
            least
                + codes.partition_point(|&code| {
                    !largest.compare(&self.scale.decode(code).times(&limit)).is_some_and(fits)
                }) as u64
        };
        let top = self.element.decode(self.element.largest);
        let (mantissa, bias) = self.element.float.expect("a float");
        match (ceil, self.len) {
            (true, _) => first_where(top, std::cmp::Ordering::is_le),
            (false, 16) => {
                self.scale.encode(&largest.over(&top), true).expect("a number").max(least)
            }
            (false, _) => first_where(
                Number::Finite(
                    false,
                    Ratio::scaled(2_u8, (self.element.largest >> mantissa) as i32 - bias),
                ),
                std::cmp::Ordering::is_lt,
            ),
        }
    }

    /// The exact values of a row of `len` elements.
    pub fn dequantize(
        &self,
        [data, scales]: [&[u64]; 2],
        len: usize,
        tensor_scale: &Number,
    ) -> Vec<Number> {
        let code = |index: usize| {
            if self.element.bits == 4 { data[index / 2] >> (4 * (index % 2)) } else { data[index] }
        };
        (0..len)
            .map(|index| {
                self.element
                    .decode(code(index))
                    .times(&self.scale.decode(scales[index / self.len]))
                    .times(tensor_scale)
            })
            .collect()
    }
}

fn largest_finite(values: &[Number]) -> Ratio {
    let magnitudes = values.iter().filter_map(|value| {
        if let Number::Finite(_, magnitude) = value { Some(magnitude) } else { None }
    });
    magnitudes.max_by(|a, b| a.compare(b)).cloned().unwrap_or_else(|| Ratio::scaled(0_u8, 0))
}
