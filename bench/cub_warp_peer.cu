// The minimum of each 32 bfloat16 values by one warp: CUB's, and a launcher for the PTX of ours.

#include <cub/warp/warp_reduce.cuh>
#include <cuda/functional>
#include <cuda_bf16.h>

#include <cstdlib>

constexpr unsigned threads = 256, rows_per_warp = 64;

__global__ void cub_warp_min(const __nv_bfloat16* x, __nv_bfloat16* out, unsigned, unsigned rows) {
    using Reduce = cub::WarpReduce<__nv_bfloat16>;
    __shared__ Reduce::TempStorage storage[threads / 32];
    const unsigned warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    const size_t first = (size_t{blockIdx.x} * (threads / 32) + warp) * rows;
    for (size_t row = first; row < first + rows; ++row) {
        const auto least = Reduce(storage[warp]).Reduce(x[32 * row + lane], cuda::minimum<>{});
        if (lane == 0) out[row] = least;
    }
}

struct Call {
    const void* kernel;
    const void* x;
    void* out;
    unsigned blocks;
};

// Our kernel if `ptx` is its module, or CUB's if that is null. `len` is a multiple of 16384.
extern "C" Call* prepare(const char* ptx, const void* x, int len, void* out) {
    auto call = new Call{reinterpret_cast<const void*>(cub_warp_min), x, out, len / (threads * rows_per_warp)};
    if (ptx) {
        cudaLibrary_t library;
        cudaKernel_t kernel;
        if (cudaLibraryLoadData(&library, ptx, nullptr, nullptr, 0, nullptr, nullptr, 0)) return nullptr;
        if (cudaLibraryGetKernel(&kernel, library, "probe_warp_min_bf16")) return nullptr;
        call->kernel = kernel;
    }
    return call;
}

extern "C" void repeat(Call* call, size_t times) {
    unsigned block = threads, rows = rows_per_warp;
    void* arguments[] = {&call->x, &call->out, &block, &rows};
    for (size_t index = 0; index < times; ++index) {
        if (cudaLaunchKernel(call->kernel, call->blocks, threads, arguments, 0, nullptr)) std::abort();
    }
}
