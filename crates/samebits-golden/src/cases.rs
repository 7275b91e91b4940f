//! The operations that have golden digests.

use samebits::{BlockFormat, DType, Elementwise, Overflow, Reduction};

use crate::{Call, Case};

const WIDE_FLOATS: &[DType] = &[DType::F64, DType::F32, DType::F16, DType::BF16];

/// Every case of `golden.txt`.
pub fn cases() -> Vec<Case> {
    let mut cases = Vec::new();
    // A name, its call, its input types, and the length of its longer inputs.
    let mut add = |name: &str, call, dtypes: &[DType], longer| {
        cases.extend(dtypes.iter().map(|&dtype| Case { name: name.into(), call, dtype, longer }));
    };
    for &reduction in Reduction::ALL {
        use Reduction::{Max, Mean, Min, Sum};
        let longer = if matches!(reduction, Sum | Mean | Min | Max) { 2500 } else { 150 };
        add(reduction.name(), Call::Reduce(reduction), DType::ALL, longer);
    }
    add("vecdot", Call::Vecdot, DType::ALL, 150);
    add("accumulator", Call::Accumulator, DType::ALL, 60);

    add("minimum", Call::Map(|[a, _]| Elementwise::Minimum(a)), DType::ALL, 120);
    add("maximum", Call::Map(|[a, _]| Elementwise::Maximum(a)), DType::ALL, 120);
    add("fmin", Call::Map(|[a, _]| Elementwise::Fmin(a)), DType::ALL, 120);
    add("fmax", Call::Map(|[a, _]| Elementwise::Fmax(a)), DType::ALL, 120);
    add("clamp", Call::Map(|bounds| Elementwise::Clamp(bounds.map(Some))), DType::ALL, 120);
    add("fclamp", Call::Map(|[min, max]| Elementwise::Fclamp([min, max])), DType::ALL, 120);
    add("is_negative_zero", Call::Map(|_| Elementwise::IsNegativeZero), DType::ALL, 120);
    add("remove_negative_zero", Call::Map(|_| Elementwise::RemoveNegativeZero), DType::ALL, 120);
    add("has_negative_zero", Call::HasNegativeZero, DType::ALL, 120);
    add("cast", Call::Cast(Overflow::NonFinite), DType::ALL, 20);
    add("saturating_cast", Call::Cast(Overflow::Saturate), DType::ALL, 20);
    for &format in BlockFormat::ALL {
        for (suffix, ceil) in [("", false), ("_ceil", true)] {
            let name = format!("quantize_and_dequantize_{}{suffix}", format.name());
            add(&name, Call::Blocks { format, ceil }, WIDE_FLOATS, 75);
        }
    }

    add("sort", Call::Sort, DType::ALL, 100);
    add("argsort", Call::ArgsortDescending, DType::ALL, 100);
    add("topk", Call::Top(3), DType::ALL, 100);
    add("sort_by_key", Call::SortByKey, DType::ALL, 100);

    add("cumsum", Call::Cumsum, DType::ALL, 60);
    add("segment_sum", Call::Segments(Reduction::Sum), DType::ALL, 60);
    add("segment_min", Call::Segments(Reduction::Min), DType::ALL, 60);
    add("segment_max", Call::Segments(Reduction::Max), DType::ALL, 60);
    add("index_add", Call::IndexAdd, DType::ALL, 60);
    add("scatter_add", Call::ScatterAdd, DType::ALL, 60);

    let floats: Vec<_> =
        DType::ALL.iter().copied().filter(|dtype| dtype.format().is_some()).collect();
    for function in ["softmax", "log_softmax", "logsumexp", "rms_norm", "layer_norm"] {
        add(function, Call::Row(function), &floats, 120);
    }
    #[cfg(target_os = "linux")]
    add("all_reduce", Call::AllReduce, DType::ALL, 120);
    cases
}
