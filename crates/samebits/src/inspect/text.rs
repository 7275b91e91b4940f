//! A comparison in words.

use std::fmt;

use super::{Code, Diff, Difference, Differences};
use crate::layout::tuple;

/// Prints a shape as Python does.
#[derive(Clone, Copy, Debug)]
pub struct Shape<'a>(pub &'a [usize]);

impl fmt::Display for Shape<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&tuple(self.0))
    }
}

fn ulps(count: u64) -> String {
    format!("{count} ulp{}", if count == 1 { "" } else { "s" })
}

/// The counts that are not zero, each after its label.
fn counts(labelled: impl IntoIterator<Item = (impl fmt::Display, u64)>) -> String {
    let present = labelled.into_iter().filter(|&(_, count)| count > 0);
    present.map(|(label, count)| format!("{label}: {count}")).collect::<Vec<_>>().join(", ")
}

fn bucket([least, greatest]: [u64; 2]) -> String {
    match greatest {
        _ if greatest == least => least.to_string(),
        u64::MAX => "more".into(),
        _ if greatest > 1 << 16 => format!("{least}-2^{}", greatest.ilog2()),
        _ => format!("{least}-{greatest}"),
    }
}

impl Diff {
    fn write_pair(&self, f: &mut fmt::Formatter<'_>, label: &str, pair: Difference) -> fmt::Result {
        let [a, b] = pair.codes.map(|bits| Code { dtype: self.dtypes()[0], bits });
        let index = self.index(pair.position);
        write!(f, "\n  {label:<8} {index:?}: {a} ({a:x}) and {b} ({b:x})")?;
        pair.ulps.filter(|&count| count > 0).map_or(Ok(()), |count| write!(f, ", {}", ulps(count)))
    }
}

impl fmt::Display for Diff {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (dtypes, shapes, found) = (self.dtypes(), self.shapes().map(Shape), self.differences());
        write!(f, "{} {}", dtypes[0], shapes[0])?;
        if !self.is_comparable() {
            let parts = match (dtypes[0] == dtypes[1], shapes[0].0 == shapes[1].0) {
                (true, _) => "shapes",
                (_, true) => "types",
                _ => "types and shapes",
            };
            return write!(f, " and {} {}: the {parts} differ", dtypes[1], shapes[1]);
        }
        let Some(first) = found.first else { return f.write_str(": the same bits") };
        write!(f, ": {} of {} elements differ", found.count(), self.elements())?;
        if let Some(tolerance) = self.tolerance() {
            write!(f, ", {} beyond {}", found.beyond_tolerance, ulps(tolerance))?;
        }
        let kinds = counts([
            ("sign of zero", found.zero_signs),
            ("NaN bits", found.nan_bits),
            ("NaN against a number", found.nan_against_number),
            ("value", found.values()),
        ]);
        write!(f, "\n  kinds    {kinds}")?;
        self.write_pair(f, "first", first)?;
        if let Some(beyond) = found.first_beyond_tolerance.filter(|&beyond| beyond != first) {
            self.write_pair(f, "beyond", beyond)?;
        }
        if let Some(largest) = found.largest {
            self.write_pair(f, "largest", largest)?;
            let histogram = Differences::BUCKETS.map(bucket).into_iter().zip(found.histogram);
            write!(f, "\n  ulps     {}", counts(histogram))?;
        }
        Ok(())
    }
}
