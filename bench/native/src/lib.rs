//! Lets the benchmark harness time the Rust API with no Python in between.

use std::ffi::{CStr, c_char};

use samebits::cuda::Gpu;
use samebits::{
    Cpu, DType, Device, Elementwise, Layout, Overflow, Place, Reduction, SortOptions, View, ViewMut,
};

/// A contiguous vector, as the harness describes it.
#[repr(C)]
pub struct Vector {
    address: *const u8,
    len: usize,
    dtype: *const c_char,
}

/// A call that can be made again and again.
pub struct Call(Box<dyn FnMut()>);

/// Prepares `operation` from `x` to `out`, on GPU 0 if `threads` is 0.
///
/// # Safety
///
/// The names must be C strings, and the vectors must outlive the call that is returned.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn prepare(
    operation: *const c_char,
    x: &Vector,
    out: &Vector,
    threads: usize,
) -> Box<Call> {
    let (device, place): (Box<dyn Device>, _) = match threads {
        0 => (Box::new(Gpu::new(0).expect("a GPU")), Place::Cuda { ordinal: 0, stream: 0 }),
        _ => (Box::new(Cpu::default().with_threads(threads).expect("a thread count")), Place::Host),
    };
    // SAFETY: as the caller promises.
    let (operation, x, mut out) = unsafe {
        let name = |name| CStr::from_ptr(name).to_str().expect("a name");
        let view = |vector: &Vector| {
            let dtype = DType::from_name(name(vector.dtype)).expect("a type");
            View::from_raw_parts(
                vector.address,
                dtype,
                Layout::contiguous(&[vector.len], dtype.size()).expect("a length"),
                place,
            )
        };
        (name(operation), view(x), ViewMut::new(view(out)).expect("a vector"))
    };
    let reductions = [Reduction::Sum, Reduction::Mean, Reduction::Min, Reduction::Max];
    if let Some(reduction) = reductions.into_iter().find(|reduction| reduction.name() == operation)
    {
        return Box::new(Call(Box::new(move || {
            device.reduce(reduction, &x, &mut out).expect("a valid call")
        })));
    }
    if operation == "sort" {
        return Box::new(Call(Box::new(move || {
            device.sort(&x, SortOptions::default(), &mut out).expect("a valid call")
        })));
    }
    let elementwise = match operation {
        "clamp" => Elementwise::Clamp([Some((-1).into()), Some(1.into())]),
        _ if operation.starts_with("cast_to_") => Elementwise::Cast(Overflow::NonFinite),
        _ => panic!("no operation is called {operation}"),
    };
    let x = x.into();
    Box::new(Call(Box::new(move || {
        device.elementwise(&elementwise, &x, &mut out).expect("a valid call")
    })))
}

/// Makes the call `times` times.
#[unsafe(no_mangle)]
pub extern "C" fn repeat(call: &mut Call, times: usize) {
    (0..times).for_each(|_| call.0());
}
