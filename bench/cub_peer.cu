// CUB's side of the benchmarks, and the stopwatch that times it and the Rust API alike.

#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_reduce.cuh>
#include <cuda_bf16.h>
#include <cuda/execution.determinism.h>
#include <cuda/execution.require.h>

#include <cstdio>
#include <cstdlib>
#include <functional>
#include <string_view>

using Call = std::function<cudaError_t()>;

void check(cudaError_t error) {
    if (error != cudaSuccess) {
        std::fprintf(stderr, "CUB peer: %s\n", cudaGetErrorString(error));
        std::abort();
    }
}

// Hands CUB scratch that was allocated beforehand.
struct Scratch {
    static constexpr size_t capacity = 64 << 20;

    void* allocate_sync(size_t bytes, size_t = 0) {
        static void* memory = [] {
            void* allocated;
            check(cudaMalloc(&allocated, capacity));
            return allocated;
        }();
        check(bytes <= capacity ? cudaSuccess : cudaErrorMemoryAllocation);
        return memory;
    }
    void* allocate(cuda::stream_ref, size_t bytes, size_t = 0) { return allocate_sync(bytes); }
    void deallocate_sync(void*, size_t, size_t = 0) {}
    void deallocate(cuda::stream_ref, void*, size_t, size_t = 0) {}
    bool operator==(const Scratch&) const = default;
    friend void get_property(const Scratch&, cuda::mr::device_accessible) {}
};

template <typename T, typename Determinism>
Call* sum(const void* x, int len, void* out, Determinism determinism) {
    return new Call([=] {
        auto environment = cuda::std::execution::env{
            cuda::execution::require(determinism),
            cuda::std::execution::prop{cuda::mr::get_memory_resource, Scratch{}}};
        return cub::DeviceReduce::Sum(static_cast<const T*>(x), static_cast<T*>(out), len, environment);
    });
}

template <typename T>
Call* sort(const void* x, int len, void* out) {
    auto call = [=](void* scratch, size_t& bytes) {
        return cub::DeviceRadixSort::SortKeys(scratch, bytes, static_cast<const T*>(x), static_cast<T*>(out), len);
    };
    size_t bytes;
    void* scratch;
    check(call(nullptr, bytes));
    check(cudaMalloc(&scratch, bytes));
    return new Call([=]() mutable { return call(scratch, bytes); });
}

// Returns null for a case that is not listed here.
extern "C" Call* prepare(const char* name, const void* x, int len, void* out) {
    using namespace cuda::execution::determinism;
    const std::string_view wanted = name;
    if (wanted == "cub sum float32") return sum<float>(x, len, out, run_to_run);
    if (wanted == "cub sum float64") return sum<double>(x, len, out, run_to_run);
    if (wanted == "cub_gpu_to_gpu sum float32") return sum<float>(x, len, out, gpu_to_gpu);
    if (wanted == "cub_gpu_to_gpu sum float64") return sum<double>(x, len, out, gpu_to_gpu);
    if (wanted == "cub sort float32") return sort<float>(x, len, out);
    if (wanted == "cub sort bfloat16") return sort<__nv_bfloat16>(x, len, out);
    // CUB has no FP8 keys, and sorts any bytes equally fast.
    if (wanted == "cub sort float8_e4m3fn") return sort<unsigned char>(x, len, out);
    return nullptr;
}

extern "C" void repeat(Call* call, size_t times) {
    for (size_t index = 0; index < times; ++index) check((*call)());
}

// The seconds between events on either side of one call, on an idle default stream.
extern "C" double time_once(void (*repeat)(void*, size_t), void* call) {
    static cudaEvent_t start, end;
    if (!start) {
        check(cudaEventCreate(&start));
        check(cudaEventCreate(&end));
    }
    check(cudaDeviceSynchronize());
    check(cudaEventRecord(start));
    repeat(call, 1);
    check(cudaEventRecord(end));
    check(cudaEventSynchronize(end));
    float milliseconds;
    check(cudaEventElapsedTime(&milliseconds, start, end));
    return milliseconds / 1e3;
}
