//! Choosing how a reduction is computed.

use super::Gives;
use crate::{DType, Error, Reduction};

/// The least that a caller needs of a result. It may get more; see the contract.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Determinism {
    /// The exact result, and so the same bits on every GPU and CPU.
    #[default]
    GpuToGpu,
    /// The same bits on the same device, for the same shape.
    RunToRun,
    /// Any bits near the result.
    NotGuaranteed,
}

impl Determinism {
    /// Every level, strongest first.
    pub const ALL: [Self; 3] = [Self::GpuToGpu, Self::RunToRun, Self::NotGuaranteed];

    /// The name that [`str::parse`] reads, such as `"run_to_run"`.
    pub const fn name(self) -> &'static str {
        match self {
            Self::GpuToGpu => "gpu_to_gpu",
            Self::RunToRun => "run_to_run",
            Self::NotGuaranteed => "not_guaranteed",
        }
    }
}

impl std::str::FromStr for Determinism {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        Self::ALL.into_iter().find(|level| level.name() == name).ok_or_else(|| Error::Setting {
            setting: "determinism",
            value: name.into(),
            allowed: format!("one of {}", Self::ALL.map(Self::name).join(", ")),
        })
    }
}

/// The accumulator of a float result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Precision {
    /// One `f64`.
    Rough,
    /// Two.
    Fine,
}

/// A way to compute a reduction, named by its accumulator. All but the last are exact.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Method {
    /// The highest rank, which no order changes.
    Ranks,
    /// An integer modulo 2^64, of which any integer output is the low bits.
    Wrapping,
    /// An estimate with a bound on its error, and integers wherever that leaves a doubt.
    Certified(Precision),
    /// A rough estimate alone.
    Estimated,
}

impl Method {
    /// The quickest method that keeps the promise of `level`. `is_plain` says that there is no
    /// initial value and that no term counts twice.
    ///
    /// The order of an estimate follows the memory layout. One that followed the shape alone would
    /// be slower than the exact result, so [`Determinism::RunToRun`] gets that.
    pub fn choose(
        reduction: Reduction,
        input: DType,
        output: DType,
        is_plain: bool,
        level: Determinism,
    ) -> Self {
        let is_short_float = |dtype: DType| dtype.format().is_some() && dtype.size() <= 4;
        match (reduction.gives(), level) {
            (Gives::Element | Gives::Index, _) => Self::Ranks,
            _ if output.format().is_none() => Self::Wrapping,
            _ if !(is_short_float(input) && is_short_float(output) && is_plain) => {
                Self::Certified(Precision::Fine)
            }
            (_, Determinism::GpuToGpu | Determinism::RunToRun) => Self::Certified(Precision::Rough),
            (_, Determinism::NotGuaranteed) => Self::Estimated,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The table of the contract page, by names.
    fn documented(
        operation: &str,
        input: &str,
        output: &str,
        is_plain: bool,
        level: &str,
    ) -> Method {
        let is_wide = |name: &str| name == "float64" || !name.contains("float");
        if operation.contains("min") || operation.contains("max") {
            Method::Ranks
        } else if output.contains("int") {
            Method::Wrapping
        } else if is_wide(input) || is_wide(output) || !is_plain {
            Method::Certified(Precision::Fine)
        } else if level == "not_guaranteed" {
            Method::Estimated
        } else {
            Method::Certified(Precision::Rough)
        }
    }

    #[test]
    fn every_request_has_its_documented_method() {
        let pairs = DType::ALL
            .iter()
            .flat_map(|&input| DType::ALL.iter().map(move |&output| (input, output)));
        for (input, output) in pairs {
            for &reduction in Reduction::ALL
                .iter()
                .filter(|reduction| reduction.check_output(input, output).is_ok())
            {
                for (level, is_plain) in
                    Determinism::ALL.into_iter().flat_map(|level| [(level, true), (level, false)])
                {
                    assert_eq!(
                        Method::choose(reduction, input, output, is_plain, level),
                        documented(
                            reduction.name(),
                            input.name(),
                            output.name(),
                            is_plain,
                            level.name()
                        ),
                        "{reduction:?} of {input} to {output} at {level:?}"
                    );
                }
            }
        }
    }
}
