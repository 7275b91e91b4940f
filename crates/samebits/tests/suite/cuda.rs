//! Streams, graphs and memory on a real GPU.

use std::sync::Arc;

use samebits::cuda::cudarc::driver::sys::{CUgraphInstantiate_flags, CUstreamCaptureMode};
use samebits::cuda::cudarc::driver::{CudaContext, CudaGraph};
use samebits::cuda::{Buffer, Gpu, gpu_count};
use samebits::minifloat::F4E2M1Fn;
use samebits::{
    BlockFormat, DType, Device, Elementwise, Error, Overflow, ReduceOptions, Reduction, Scaling,
};
use samebits_oracle::{Kind, Random};

use crate::backend::{gpu_turn, oracle};

fn values(len: usize, seed: u64) -> Vec<f32> {
    Kind::Typical
        .generate(oracle(DType::F32), len, &mut Random(seed))
        .into_iter()
        .map(|code| f32::from_bits(code as u32))
        .collect()
}

/// cudarc's own events cannot be waited for inside a capture.
fn untracked_context() -> Arc<CudaContext> {
    let context = CudaContext::new(0).unwrap();
    // SAFETY: these tests use each buffer on one stream.
    unsafe { context.disable_event_tracking() };
    context
}

fn side_stream(context: &Arc<CudaContext>) -> Gpu {
    Gpu::from_stream(context.new_stream().unwrap()).unwrap()
}

fn capture(gpu: &Gpu, work: impl FnOnce()) -> CudaGraph {
    gpu.stream().begin_capture(CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL).unwrap();
    work();
    gpu.stream()
        .end_capture(CUgraphInstantiate_flags::CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH)
        .unwrap()
        .unwrap()
}

fn sum_into(
    gpu: &Gpu,
    x: &Buffer<f32>,
    out: &mut Buffer<u8>,
    dtype: DType,
) -> samebits::Result<()> {
    gpu.reduce(
        Reduction::Sum,
        &gpu.borrow(x)?.view(),
        &mut gpu.borrow_mut(out)?.view_mut().reinterpret(dtype)?,
    )
}

#[test]
fn a_missing_gpu_is_a_clear_error() {
    let message = Gpu::new(gpu_count()).unwrap_err().to_string();
    assert!(message.starts_with("no usable GPU: "), "{message}");
}

#[test]
#[ignore = "needs a GPU"]
fn cudarc_slices_are_ordered_across_streams() {
    let _turn = gpu_turn();
    let context = CudaContext::new(0).unwrap();
    let (producer, gpu, host) =
        (context.new_stream().unwrap(), side_stream(&context), values(1 << 24, 1));
    let source = producer.clone_htod(&host).unwrap();
    let mut copy = producer.alloc_zeros::<f32>(host.len()).unwrap();
    for _ in 0..20 {
        producer.memset_zeros(&mut copy).unwrap();
        producer.memcpy_dtod(&source, &mut copy).unwrap();
        assert_eq!(
            gpu.sum(&copy.slice(3..)).unwrap().to_scalar().unwrap().to_bits(),
            samebits::sum(&host[3..]).to_bits()
        );
    }
    assert_eq!(gpu.mean(&copy).unwrap().to_scalar().unwrap(), samebits::mean(&host));
    assert_eq!(gpu.min(&copy).unwrap().to_scalar().unwrap(), samebits::min(&host).unwrap());
    assert_eq!(gpu.max(&copy).unwrap().to_scalar().unwrap(), samebits::max(&host).unwrap());
}

#[test]
#[ignore = "needs a GPU"]
fn more_streams_at_once_than_cached_workspaces() {
    let _turn = gpu_turn();
    let (context, host) = (CudaContext::new(0).unwrap(), values(1 << 18, 2));
    let x = Gpu::from_stream(context.default_stream()).unwrap().upload(&host).unwrap();
    let sums: Vec<_> = (0..300)
        .map(|_| side_stream(&context))
        .flat_map(|gpu| [gpu.sum(&x), gpu.sum(&x)])
        .collect();
    for sum in sums {
        assert_eq!(sum.unwrap().to_scalar().unwrap().to_bits(), samebits::sum(&host).to_bits());
    }
}

#[test]
#[ignore = "needs a GPU"]
fn two_graphs_of_one_stream_replay_at_once() {
    let _turn = gpu_turn();
    let context = untracked_context();
    let (gpu, other) = (side_stream(&context), side_stream(&context));
    let hosts = [values(1 << 18, 3), values(1 << 18, 4)];
    let inputs = hosts.each_ref().map(|host| gpu.upload(host).unwrap());
    let mut outputs =
        [(); 2].map(|()| Vec::from_iter((0..50).map(|_| gpu.zeros::<u8>(4).unwrap())));
    let graphs = [0, 1].map(|n| {
        capture(&gpu, || {
            outputs[n]
                .iter_mut()
                .for_each(|out| sum_into(&gpu, &inputs[n], out, DType::F32).unwrap())
        })
    });
    for _ in 0..20 {
        outputs.iter_mut().flatten().for_each(|out| gpu.stream().memset_zeros(out).unwrap());
        context.synchronize().unwrap();
        graphs[0].launch().unwrap();
        // SAFETY: the graph and the stream outlive the replay.
        unsafe {
            samebits::cuda::cudarc::driver::result::graph::launch(
                graphs[1].cu_graph_exec(),
                other.stream().cu_stream(),
            )
        }
        .unwrap();
        context.synchronize().unwrap();
        for (host, outputs) in hosts.iter().zip(&outputs) {
            outputs.iter().for_each(|out| {
                assert_eq!(out.to_vec().unwrap(), samebits::sum(host).to_le_bytes())
            });
        }
    }
}

#[test]
#[ignore = "needs a GPU"]
fn a_nan_in_a_replay_fails_the_next_call() {
    let _turn = gpu_turn();
    let gpu = side_stream(&untracked_context());
    let (x, mut out) = (gpu.upload(&[f32::NAN]).unwrap(), gpu.upload(&[9_u8]).unwrap());
    capture(&gpu, || sum_into(&gpu, &x, &mut out, DType::F4E2M1Fn).unwrap()).launch().unwrap();
    assert_eq!(out.to_vec().unwrap(), [9]);
    assert!(matches!(gpu.sum(&x), Err(Error::NanInReplay)));
    assert!(gpu.sum(&x).unwrap().to_scalar().unwrap().is_nan());
}

#[test]
#[ignore = "needs a GPU"]
fn a_replayed_cast_that_meets_nan_writes_nothing() {
    let _turn = gpu_turn();
    let gpu = side_stream(&untracked_context());
    let mut x = gpu.upload(&[3.0_f32; 100_000]).unwrap();
    let mut out = gpu.zeros::<F4E2M1Fn>(x.len()).unwrap();
    let graph = capture(&gpu, || {
        let (x, mut out) = (gpu.borrow(&x).unwrap(), gpu.borrow_mut(&mut out).unwrap());
        gpu.elementwise(
            &Elementwise::Cast(Overflow::NonFinite),
            &x.view().into(),
            &mut out.view_mut(),
        )
        .unwrap();
    });
    graph.launch().unwrap();
    let mut spoiled = vec![1.0_f32; x.len()];
    spoiled[70_000] = f32::NAN;
    gpu.stream().memcpy_htod(&spoiled, &mut x).unwrap();
    graph.launch().unwrap();
    assert!(out.to_vec().unwrap().iter().all(|value| value.to_f32() == 3.0));
    assert!(matches!(gpu.sum(&x), Err(Error::NanInReplay)));
}

#[test]
#[ignore = "needs a GPU"]
fn the_calls_on_buffers_match_those_on_slices() {
    let _turn = gpu_turn();
    let (gpu, host) = (Gpu::new(0).unwrap(), [&[-0.0][..], &values(999, 5)].concat());
    let x = gpu.upload(&host).unwrap();
    assert_eq!(
        gpu.map(&Elementwise::relu(), &x).unwrap().to_vec().unwrap(),
        samebits::relu(&host).unwrap()
    );
    assert_eq!(
        gpu.is_negative_zero(&x).unwrap().to_vec().unwrap(),
        samebits::is_negative_zero(&host).unwrap()
    );
    assert!(gpu.has_negative_zero(&x).unwrap().to_scalar().unwrap());
    assert_eq!(
        gpu.cast::<F4E2M1Fn, _>(&x).unwrap().to_vec().unwrap(),
        samebits::cast(&host).unwrap()
    );
    assert_eq!(
        gpu.saturating_cast::<F4E2M1Fn, _>(&x).unwrap().to_vec().unwrap(),
        samebits::saturating_cast(&host).unwrap()
    );
    for &format in BlockFormat::ALL {
        let on_gpu = gpu
            .dequantize::<f32>(&gpu.quantize(&x, &[8, 125], format, Scaling::default()).unwrap())
            .unwrap();
        let on_cpu = samebits::dequantize::<f32>(
            &samebits::quantize(&host, &[8, 125], format, Scaling::default()).unwrap(),
        );
        assert_eq!(on_gpu.to_vec().unwrap(), on_cpu.unwrap());
    }
}

#[test]
#[ignore = "needs a GPU"]
fn memory_that_nothing_would_order_is_refused() {
    let _turn = gpu_turn();
    let x = Gpu::new(0).unwrap().upload(&[1.0_f32]).unwrap();
    assert!(Gpu::new(0).unwrap().sum(&x).is_ok());
    assert!(matches!(side_stream(&CudaContext::new(0).unwrap()).sum(&x), Err(Error::OtherContext)));
}

#[test]
#[ignore = "needs a GPU"]
fn running_out_of_memory_is_an_error_that_passes() {
    let _turn = gpu_turn();
    let gpu = Gpu::new(0).unwrap();
    assert!(matches!(gpu.zeros::<u8>(1 << 46), Err(Error::OutOfMemory { .. })));
    assert_eq!(gpu.sum(&gpu.upload(&[1_u8, 2]).unwrap()).unwrap().to_scalar().unwrap(), 3);
}

/// Each call leaves notes for its second kernel in the stream's one workspace.
#[test]
#[ignore = "needs a GPU"]
fn threads_that_share_a_stream_keep_their_doubts_apart() {
    let _turn = gpu_turn();
    let gpu = Gpu::new(0).unwrap();
    std::thread::scope(|scope| {
        for thread in 1..=4 {
            let (gpu, rows) = (gpu.clone(), 1000 * thread);
            scope.spawn(move || {
                let x = gpu.upload(&[1e30, thread as f32, -1e30].repeat(rows)).unwrap();
                let sum = |_| {
                    gpu.reduce_array::<f32, _>(
                        Reduction::Sum,
                        &x,
                        &[rows, 3],
                        &ReduceOptions::along(&[1]),
                    )
                    .unwrap()
                };
                for sums in Vec::from_iter((0..300).map(sum)) {
                    assert_eq!(sums.to_vec().unwrap(), vec![thread as f32; rows]);
                }
            });
        }
    });
}

#[test]
#[ignore = "needs a GPU"]
fn more_streams_than_keep_room_for_split_slices() {
    let _turn = gpu_turn();
    let (context, host) = (CudaContext::new(0).unwrap(), values(1 << 21, 5));
    let x = Gpu::from_stream(context.default_stream()).unwrap().upload(&host).unwrap();
    let dot = |gpu: Gpu| {
        gpu.vecdot_arrays::<f32, _>(&x, &x, &[host.len()], &ReduceOptions::default()).unwrap()
    };
    for total in Vec::from_iter((0..40).map(|_| dot(side_stream(&context)))) {
        assert_eq!(total.to_scalar().unwrap().to_bits(), samebits::sum_of_squares(&host).to_bits());
    }
}
