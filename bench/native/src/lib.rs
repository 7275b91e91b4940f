//! Lets the benchmark harness time the Rust API with no Python in between.

use std::ffi::{CStr, c_char};

use samebits::cuda::Gpu;
use samebits::{
    BlockFormat, Cpu, DType, Device, Elementwise, Layout, NormOptions, Overflow, Place, Quantized,
    ReduceOptions, Reduction, Result, Scaling, ScanOptions, SortOptions, View, ViewMut,
};

/// A contiguous array, as the harness describes it.
#[repr(C)]
pub struct Array {
    address: *const u8,
    dtype: *const c_char,
    rank: usize,
    shape: [usize; 4],
}

/// A call that can be made again and again.
pub struct Call(Box<dyn FnMut() -> Result<()>>);

/// Prepares `operation` on `count` arrays: its inputs, and then its outputs. It runs along `axis`
/// unless that is negative, and on GPU 0 if `threads` is 0.
///
/// # Safety
///
/// The names must be C strings, and the arrays must be apart and outlive the call that is returned.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn prepare(
    operation: *const c_char,
    arrays: *const Array,
    count: usize,
    axis: isize,
    threads: usize,
) -> Box<Call> {
    let (device, place): (Box<dyn Device>, _) = match threads {
        0 => (Box::new(Gpu::new(0).expect("a GPU")), Place::Cuda { ordinal: 0, stream: 0 }),
        _ => (Box::new(Cpu::default().with_threads(threads).expect("a thread count")), Place::Host),
    };
    // SAFETY: as the caller promises.
    unsafe {
        let name = |name| CStr::from_ptr(name).to_str().expect("a name");
        let view = |array: &Array| {
            let dtype = DType::from_name(name(array.dtype)).expect("a type");
            let layout = Layout::contiguous(&array.shape[..array.rank], dtype.size());
            View::from_raw_parts(array.address, dtype, layout.expect("a shape"), place)
        };
        let views = std::slice::from_raw_parts(arrays, count).iter().map(view).collect();
        Box::new(call(Box::leak(device), name(operation), views, axis))
    }
}

/// # Safety
///
/// The views of outputs must be writable.
unsafe fn call(
    device: &'static dyn Device,
    operation: &str,
    views: Vec<View<'static>>,
    axis: isize,
) -> Call {
    fn of(call: impl FnMut() -> Result<()> + 'static) -> Call {
        Call(Box::new(call))
    }
    // SAFETY: as the caller promises.
    let output = |from_end: usize| unsafe {
        ViewMut::new(views[views.len() - from_end].clone()).expect("an output")
    };
    let [x, a, b] = [0, 1, 2].map(|index| views[index.min(views.len() - 1)].clone());
    let (mut out, rows, norm) = (output(1), SortOptions::default(), NormOptions::new(1e-5));
    let along = match axis {
        ..0 => ReduceOptions::default(),
        _ => ReduceOptions::along(Vec::leak(vec![axis])),
    };
    if let Some(&reduction) = Reduction::ALL.iter().find(|known| known.name() == operation) {
        return of(move || device.reduce_with(reduction, &x, &along, &mut out));
    }
    let format = BlockFormat::Mxfp8E4M3;
    let elementwise = match operation {
        "vecdot" => return of(move || device.vecdot(&x, &a, &along, &mut out)),
        "cumsum" => return of(move || device.cumsum(&x, ScanOptions::along(axis), &mut out)),
        "segment_sum" => {
            return of(move || device.reduce_segments(Reduction::Sum, &x, &a, &mut out));
        }
        "index_add" => return of(move || device.index_add(&x, &a, &b, 0, &mut out)),
        "scatter_add" => return of(move || device.scatter_add(&x, &a, &b, 0, &mut out)),
        "sort" => return of(move || device.sort(&x, rows, &mut out)),
        "argsort" => return of(move || device.argsort(&x, rows, &mut out)),
        "sort_by_key" => {
            let mut keys = output(2);
            return of(move || device.sort_by_key(&x, &x, rows, &mut keys, &mut out));
        }
        "top_5" => {
            let mut values = output(2);
            return of(move || device.topk(&x, 5, rows.descending(true), &mut values, &mut out));
        }
        "softmax" => return of(move || device.softmax(&x, axis, &mut out)),
        "log_softmax" => return of(move || device.log_softmax(&x, axis, &mut out)),
        "logsumexp" => return of(move || device.logsumexp(&x, axis, &mut out)),
        "rms_norm" => {
            let options = norm.weight(a);
            return of(move || device.rms_norm(&x, &options, &mut out));
        }
        "layer_norm" => {
            let options = norm.weight(a).bias(b);
            return of(move || device.layer_norm(&x, &options, &mut out));
        }
        "quantize_mxfp8" => {
            let shape = x.layout().shape().to_vec();
            let mut out =
                Quantized { format, shape, data: output(2), scales: out, tensor_scale: None };
            return of(move || device.quantize(Scaling::default(), &x, &mut out));
        }
        "dequantize_mxfp8" => {
            let shape = x.layout().shape().to_vec();
            let quantized = Quantized { format, shape, data: x, scales: a, tensor_scale: None };
            return of(move || device.dequantize(&quantized, &mut out));
        }
        "clamp" => Elementwise::Clamp([Some((-1).into()), Some(1.into())]),
        "maximum" => Elementwise::Maximum(a.into()),
        "is_negative_zero" => Elementwise::IsNegativeZero,
        _ if operation.starts_with("cast_to_") => Elementwise::Cast(Overflow::NonFinite),
        _ => panic!("no operation is called {operation}"),
    };
    let x = x.into();
    of(move || device.elementwise(&elementwise, &x, &mut out))
}

/// Makes the call `times` times.
#[unsafe(no_mangle)]
pub extern "C" fn repeat(call: &mut Call, times: usize) {
    (0..times).for_each(|_| call.0().expect("a valid call"));
}
