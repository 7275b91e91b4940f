//! How two sets of named tensors compare, for the command and for Python.

use std::collections::HashMap;
use std::fmt;

use samebits::inspect::{Code, Diff, Difference, Differences};
use serde::ser::{Serialize, SerializeMap, Serializer};
use serde_json::{Value, json};

use crate::output::{Streamed, counted, heading};

/// What became of one name.
pub enum Outcome {
    /// Both sides have it, with the same bits.
    Identical,
    /// Only the first side has it, or only the second.
    OnlyIn(usize),
    /// Both have it, and something differs.
    Differing(Box<Diff>),
}

impl From<Diff> for Outcome {
    fn from(diff: Diff) -> Self {
        let is_identical = diff.is_comparable() && diff.differences().first.is_none();
        if is_identical { Self::Identical } else { Self::Differing(Box::new(diff)) }
    }
}

impl Outcome {
    fn is_same(&self) -> bool {
        match self {
            Self::Identical => true,
            Self::OnlyIn(_) => false,
            Self::Differing(diff) => diff.is_same(),
        }
    }
}

/// Each name's place on either side: those of `a` in order, and then the rest of `b`. A side must
/// not repeat a name.
pub fn pair_names<'a>(
    [a, b]: [impl Iterator<Item = &'a str>; 2],
) -> Vec<(&'a str, [Option<usize>; 2])> {
    let (mut a, mut b, mut pairs) = (a.zip(0..).peekable(), b.zip(0..).peekable(), Vec::new());
    // Most often both have the same names in the same order, which needs no table.
    while let Some((name, place)) = a.next_if(|own| b.peek() == Some(own)) {
        pairs.push((name, [Some(place); 2]));
        b.next();
    }
    let mut unpaired: HashMap<_, _> = b.collect();
    pairs.extend(a.map(|(name, own)| (name, [Some(own), unpaired.remove(name)])));
    let first_of_b = pairs.len();
    pairs.extend(unpaired.into_iter().map(|(name, other)| (name, [None, Some(other)])));
    pairs[first_of_b..].sort_unstable_by_key(|&(_, places)| places);
    pairs
}

/// The tensors that are not identical. It prints as text, and serializes as JSON.
pub struct Report {
    sides: [&'static str; 2],
    ulps: Option<u64>,
    compared: usize,
    findings: Vec<(String, Outcome)>,
}

impl Report {
    /// Of no tensors. `sides` are what the text calls the two sets.
    pub fn new(sides: [&'static str; 2], ulps: Option<u64>) -> Self {
        Self { sides, ulps, compared: 0, findings: Vec::new() }
    }

    /// Adds the next tensor. A lone array has an empty name.
    pub fn push(&mut self, name: &str, outcome: Outcome) {
        self.compared += 1;
        if !matches!(outcome, Outcome::Identical) {
            self.findings.push((name.into(), outcome));
        }
    }

    /// Whether both sides have the same names, types and shapes, and values within the tolerance.
    pub fn is_same(&self) -> bool {
        self.different() == 0
    }

    /// What `samebits diff --json` prints.
    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("every key is a string")
    }

    fn different(&self) -> usize {
        self.findings.iter().filter(|(_, outcome)| !outcome.is_same()).count()
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (name, outcome) in &self.findings {
            match outcome {
                Outcome::Identical => {}
                Outcome::OnlyIn(side) => {
                    writeln!(f, "{}only in {}", heading(name), self.sides[*side])?
                }
                Outcome::Differing(diff) => writeln!(f, "{}{diff}", heading(name))?,
            }
        }
        let different = self.different();
        let (tolerated, identical) =
            (self.findings.len() - different, self.compared - self.findings.len());
        write!(f, "{}: {identical} with the same bits", counted(self.compared, "tensor"))?;
        if tolerated > 0 {
            write!(f, ", {tolerated} within the tolerance")?;
        }
        write!(f, ", {different} different")
    }
}

fn pair_json(diff: &Diff, pair: Difference) -> Value {
    let codes = pair.codes.map(|bits| Code { dtype: diff.dtypes()[0], bits });
    json!({
        "index": diff.index(pair.position),
        "values": codes.map(|code| code.to_string()),
        "bits": codes.map(|code| format!("{code:x}")),
        "ulps": pair.ulps,
    })
}

fn differences_json(diff: &Diff) -> Value {
    let found = diff.differences();
    let buckets =
        Differences::BUCKETS.into_iter().zip(found.histogram).filter(|&(_, count)| count > 0);
    let histogram =
        buckets.map(|([least, most], count)| json!({"from": least, "to": most, "count": count}));
    let [first, beyond, largest] = [found.first, found.first_beyond_tolerance, found.largest]
        .map(|pair| pair.map(|pair| pair_json(diff, pair)));
    json!({
        "count": found.count(),
        "beyond_tolerance": found.beyond_tolerance,
        "sign_of_zero": found.zero_signs,
        "nan_bits": found.nan_bits,
        "nan_against_number": found.nan_against_number,
        "value": found.values(),
        "first": first,
        "first_beyond_tolerance": beyond,
        "largest": largest,
        "histogram": Vec::from_iter(histogram),
    })
}

fn finding_json((name, outcome): &(String, Outcome)) -> Value {
    let diff = match outcome {
        Outcome::Differing(diff) => diff,
        Outcome::OnlyIn(0) => return json!({"name": name, "status": "only_in_a"}),
        _ => return json!({"name": name, "status": "only_in_b"}),
    };
    let status = match diff.is_comparable() {
        false => "type_or_shape",
        true if diff.is_same() => "within_tolerance",
        true => "elements",
    };
    json!({
        "name": name,
        "status": status,
        "dtypes": diff.dtypes().map(|dtype| dtype.name()),
        "shapes": diff.shapes(),
        "differences": diff.is_comparable().then(|| differences_json(diff)),
    })
}

impl Serialize for Report {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("same", &self.is_same())?;
        map.serialize_entry("ulps", &self.ulps)?;
        map.serialize_entry("compared", &self.compared)?;
        map.serialize_entry("different", &self.different())?;
        map.serialize_entry("tensors", &Streamed(self.findings.iter().map(finding_json)))?;
        map.end()
    }
}
