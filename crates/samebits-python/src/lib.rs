//! The native module of the Python package. It exchanges arrays and holds no numerics.

mod accumulator;
mod array;
mod axes;
mod blocks;
mod call;
mod collective;
#[cfg(target_os = "linux")]
mod comm;
mod dtypes;
mod elementwise;
mod errors;
mod few;
mod frameworks;
mod gradients;
mod groups;
mod inspect;
mod lease;
mod numbers;
mod output;
mod reduce;
mod rows;
mod settings;
mod sort;
mod typed_view;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use crate::accumulator::Accumulator;
    #[pymodule_export]
    use crate::blocks::{Quantized, dequantize, quantize};
    #[pymodule_export]
    use crate::collective::Collective;
    #[cfg(target_os = "linux")]
    #[pymodule_export]
    use crate::comm::Communicator;
    #[pymodule_export]
    use crate::elementwise::{
        cast, clamp, clip, fclamp, fmax, fmin, hardtanh, is_negative_zero, maximum, minimum, relu,
        relu6, remove_negative_zero,
    };
    #[pymodule_export]
    use crate::errors::{CommunicatorError, PeerAccessError};
    #[pymodule_export]
    use crate::frameworks::exported::DLPackArray;
    #[pymodule_export]
    use crate::groups::{cumsum, index_add, scatter_add, segment_max, segment_min, segment_sum};
    #[pymodule_export]
    use crate::inspect::{Diff, diff, digest, run_command};
    #[pymodule_export]
    use crate::reduce::{
        argmax, argmin, has_negative_zero, max, mean, min, nanmax, nanmean, nanmin, nansum, norm,
        std, sum, sum_of_squares, var, vecdot,
    };
    #[pymodule_export]
    use crate::rows::{layer_norm, log_softmax, logsumexp, rms_norm, softmax};
    #[pymodule_export]
    use crate::settings::{
        apply_environment, get_num_threads, get_simd, gpu_count, limit_ptx_target, set_num_threads,
        set_simd, simd_levels,
    };
    #[pymodule_export]
    use crate::sort::{argsort, sort, sort_by_key, topk};
    #[pymodule_export]
    use crate::typed_view::{TypedView, view};

    #[pymodule_export]
    #[expect(non_upper_case_globals, reason = "Python's name")]
    const __version__: &str = env!("CARGO_PKG_VERSION");

    #[pymodule_init]
    fn init(module: &pyo3::Bound<'_, pyo3::types::PyModule>) -> pyo3::PyResult<()> {
        crate::gradients::keep_in(module)
    }
}
