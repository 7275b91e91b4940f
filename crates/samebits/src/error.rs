//! What can go wrong.

use samebits_core::Fault;

use crate::layout::tuple;
use crate::repeats::MOST_REPEATS;
use crate::{DType, Failure, Place, Scalar};

/// The result of a call that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. Bad arguments are found before any output is written.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message explains its variant")]
pub enum Error {
    #[error("the {operation} of {input} cannot have dtype {output}")]
    OutputType { operation: &'static str, input: DType, output: DType },
    #[error("the indices of {len} elements do not fit dtype {output}")]
    IndexType { len: usize, output: DType },
    #[error("{operation} takes floats, not {input}")]
    InputType { operation: &'static str, input: DType },
    #[error("{argument} has dtype {dtype}, but needs {needed}")]
    ArgumentType { argument: &'static str, dtype: DType, needed: &'static str },
    #[error("dequantize cannot give {dtype}: it needs a float type that has NaN")]
    DequantizedType { dtype: DType },
    #[error("{} has dtype {} and {} has dtype {}: cast one of them", arguments[0], dtypes[0], arguments[1], dtypes[1])]
    MixedTypes { arguments: [&'static str; 2], dtypes: [DType; 2] },
    #[error("at least one operand must be an array")]
    NoArray,
    #[error("Operand::Out is for calls that are given their output")]
    NoOutput,
    #[error("{argument} is {value}, which {dtype} cannot hold")]
    Scalar { argument: &'static str, value: Scalar, dtype: DType },
    #[error("min is {min}, which is above max, {max}")]
    CrossedBounds { min: Scalar, max: Scalar },
    #[error("the shapes {} do not broadcast to one", tuples(shapes))]
    Broadcast { shapes: Vec<Vec<usize>> },
    #[error(
        "{argument} has dtype {dtype}, which is neither plain bytes nor what {format} keeps there"
    )]
    QuantizedType { argument: &'static str, dtype: DType, format: &'static str },
    #[error("{problem}")]
    Quantized { problem: String },
    #[error("out has shape {}, but the result has shape {}", tuple(actual), tuple(expected))]
    OutputShape { expected: Vec<usize>, actual: Vec<usize> },
    #[error("axis {axis} is out of range for an array of {dimensions} axes")]
    Axis { axis: isize, dimensions: usize },
    #[error("k is {k}, but the axis has only {len} elements")]
    TooFewElements { k: usize, len: usize },
    #[error("keys have shape {}, but values have shape {}", tuple(keys), tuple(values))]
    KeysAndValues { keys: Vec<usize>, values: Vec<usize> },
    #[error("{problem}")]
    Shapes { problem: String },
    #[error("{argument} has dtype {dtype}, but must hold 32- or 64-bit integers")]
    PlacesType { argument: &'static str, dtype: DType },
    /// The position counts in row-major order.
    #[error("index has {value} at position {position}, which is out of range for an axis of {len}")]
    Index { position: u64, value: i128, len: u64 },
    #[error("offsets has {value} at position {position}, which is not from 0 to {len}")]
    Offset { position: u64, value: i128, len: u64 },
    #[error(
        "offsets has {value} at position {position}, which is less than the {previous} before it"
    )]
    DecreasingOffsets { position: u64, value: i128, previous: u64 },
    #[error("a replayed CUDA graph left an output unwritten: {0}")]
    InReplay(#[source] Box<Error>),
    #[error("axis {axis} is named twice")]
    RepeatedAxis { axis: usize },
    #[error("{operation} takes no {option}")]
    Option { operation: &'static str, option: &'static str },
    #[error(
        "correction is {correction:?}, but must be finite, and neither so large nor so fine that the count times the divisor takes over 127 bits"
    )]
    Correction { correction: f64 },
    #[error(
        "{argument} has shape {}, but the accumulator has shape {}",
        tuple(actual),
        tuple(expected)
    )]
    AccumulatorShape { argument: &'static str, expected: Vec<usize>, actual: Vec<usize> },
    #[error("an accumulator holds fewer than 2^63 terms in each sum")]
    TooManyTerms,
    #[error("the bytes are not an accumulator: {problem}")]
    AccumulatorBytes { problem: String },
    #[error("x has no elements, so it has no {operation}")]
    Empty { operation: &'static str },
    #[error("the result is NaN, which {dtype} cannot hold")]
    NanNotRepresentable { dtype: DType },
    #[error(
        "a replayed CUDA graph met a NaN that its output type cannot hold, and left that output unwritten"
    )]
    NanInReplay,
    #[error("the host cannot read an array while its stream captures a CUDA graph")]
    Capturing,
    #[error("{argument} is in {actual}, but the call runs on {expected}")]
    WrongPlace { argument: &'static str, expected: Place, actual: Place },
    #[error(
        "the memory is from another stream of another CudaContext, so nothing would order its uses"
    )]
    OtherContext,
    #[error("shape {} with byte strides {} {problem}", tuple(shape), tuple(strides))]
    Layout { shape: Vec<usize>, strides: Vec<isize>, problem: &'static str },
    #[error("{bytes} bytes are not a whole number of {dtype} elements")]
    PartialElement { bytes: usize, dtype: DType },
    #[error(
        "the array has {axes} axes that cannot be merged, and a GPU call takes at most {limit}"
    )]
    TooManyAxes { axes: usize, limit: usize },
    #[error(
        "{argument} is broadcast, and this call could read {repeats} repeats, of at most {MOST_REPEATS}: pass fewer"
    )]
    TooManyRepeats { argument: &'static str, repeats: u64 },
    #[error("{setting} cannot be {value:?}: it must be {allowed}")]
    Setting { setting: &'static str, value: String, allowed: String },
    #[error("the ranks of {name:?} could not meet: {problem}")]
    Join { name: String, problem: String },
    #[error("the GPU of rank {rank} cannot share memory with the others (CUDA error {code})")]
    PeerAccess { rank: usize, code: u32 },
    #[error("the all-reduce failed: {0}")]
    Collective(Failure),
    #[error("an earlier all-reduce failed, so the communicator takes no more calls: {0}")]
    EarlierCollective(Failure),
    #[error("x is in {place}, but the communicator was not made for that GPU's primary context")]
    OtherGpu { place: Place },
    #[error("the communicator belongs to the process that this one was forked from")]
    Forked,
    #[error("no usable GPU: {reason}")]
    NoGpu { reason: String },
    #[error("out of memory for {bytes} bytes in {place}")]
    OutOfMemory { bytes: usize, place: Place },
    #[error("the allocator failed: {0}")]
    Allocator(#[source] Box<dyn std::error::Error + Send + Sync>),
    #[error("the CUDA driver failed: {0}")]
    Cuda(#[from] cudarc::driver::DriverError),
}

fn tuples(shapes: &[Vec<usize>]) -> String {
    shapes.iter().map(|shape| tuple(shape)).collect::<Vec<_>>().join(" and ")
}

impl Error {
    /// The error for a bad index or offset.
    pub(crate) fn of_fault(fault: Fault) -> Self {
        let Fault { position, bound, .. } = fault;
        let value = if fault.is_signed == 0 {
            fault.value.into()
        } else {
            fault.value.cast_signed().into()
        };
        match fault.kind {
            Fault::INDEX => Self::Index { position, value, len: bound },
            Fault::OFFSET => Self::Offset { position, value, len: bound },
            _ => Self::DecreasingOffsets { position, value, previous: bound },
        }
    }
}
