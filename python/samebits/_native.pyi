from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Literal, Self, SupportsFloat, SupportsIndex, TypeAlias, final

# An array of any supported framework; a result is of its input's kind.
_Array: TypeAlias = Any
# A type's name, a PyTorch dtype, or anything that numpy.dtype takes.
_DType: TypeAlias = object
# An array, or a number that takes the arrays' type.
_Operand: TypeAlias = Any
# A Python or NumPy number.
_Number: TypeAlias = SupportsFloat
_Axes: TypeAlias = SupportsIndex | Sequence[SupportsIndex] | None
_Determinism: TypeAlias = Literal["gpu_to_gpu", "run_to_run", "not_guaranteed"] | None
_BlockFormat: TypeAlias = Literal[
    "mxfp8_e4m3", "mxfp8_e5m2", "mxfp6_e2m3", "mxfp6_e3m2", "mxfp4", "nvfp4"
]

__all__ = [
    "Accumulator",
    "Communicator",
    "CommunicatorError",
    "DLPackArray",
    "Diff",
    "PeerAccessError",
    "Quantized",
    "View",
    "_Collective",
    "__version__",
    "_apply_environment",
    "_run_command",
    "argmax",
    "argmin",
    "argsort",
    "cast",
    "clamp",
    "clip",
    "cumsum",
    "dequantize",
    "diff",
    "digest",
    "fclamp",
    "fmax",
    "fmin",
    "get_num_threads",
    "get_simd",
    "gpu_count",
    "hardtanh",
    "has_negative_zero",
    "index_add",
    "is_negative_zero",
    "layer_norm",
    "limit_ptx_target",
    "log_softmax",
    "logsumexp",
    "max",
    "maximum",
    "mean",
    "min",
    "minimum",
    "nanmax",
    "nanmean",
    "nanmin",
    "nansum",
    "norm",
    "quantize",
    "relu",
    "relu6",
    "remove_negative_zero",
    "rms_norm",
    "scatter_add",
    "segment_max",
    "segment_min",
    "segment_sum",
    "set_num_threads",
    "set_simd",
    "simd_levels",
    "softmax",
    "sort",
    "sort_by_key",
    "std",
    "sum",
    "sum_of_squares",
    "topk",
    "var",
    "vecdot",
    "view",
]

__version__: str

@final
class Accumulator:
    def __new__(cls, dtype: _DType, shape: int | Sequence[int] = ()) -> Self: ...
    @property
    def dtype(self) -> str: ...
    @property
    def shape(self) -> tuple[int, ...]: ...
    def add(self, x: _Array, axis: _Axes = None) -> Self: ...
    def merge(self, other: Accumulator) -> Self: ...
    def sum(self, dtype: _DType | None = None, *, out: _Array | None = None) -> _Array: ...
    def mean(self, dtype: _DType | None = None, *, out: _Array | None = None) -> _Array: ...
    def to_bytes(self) -> bytes: ...
    @staticmethod
    def from_bytes(data: bytes | bytearray | memoryview) -> Accumulator: ...

class CommunicatorError(RuntimeError): ...
class PeerAccessError(CommunicatorError): ...

@final
class Communicator:
    _MAX_RANKS: ClassVar[int]
    def __new__(
        cls, name: str, rank: int, size: int, *, gpu: int | None = None, timeout: float = 600.0
    ) -> Self: ...
    @staticmethod
    def group(
        size: int, *, gpus: Sequence[int] | None = None, timeout: float = 600.0
    ) -> list[Communicator]: ...
    @property
    def rank(self) -> int: ...
    @property
    def size(self) -> int: ...
    def all_reduce(self, x: _Array, op: str = "sum", *, out: _Array | None = None) -> _Array: ...
    def wait(self) -> None: ...
    def close(self) -> None: ...
    def __enter__(self) -> Self: ...
    def __exit__(self, *_exception: object) -> None: ...

@final
class _Collective:
    def __new__(cls, x: _Array, op: str) -> Self: ...
    @property
    def header(self) -> int: ...
    @staticmethod
    def check(headers: Sequence[int]) -> None: ...
    def reduce(self, stacked: _Array) -> _Array: ...
    @staticmethod
    def merge(
        accumulator: Accumulator, op: str, all_reduce: Callable[[_Array, str], None]
    ) -> None: ...

@final
class Diff:
    @property
    def same(self) -> bool: ...
    def to_dict(self) -> dict[str, Any]: ...
    def __bool__(self) -> bool: ...

def diff(a: object, b: object, *, ulps: SupportsIndex | None = None) -> Diff: ...
def digest(x: object) -> str: ...
def _apply_environment() -> None: ...
def _run_command(argv: Sequence[str]) -> int: ...

@final
class View:
    def __new__(cls, array: _Array, dtype: _DType) -> Self: ...
    @property
    def array(self) -> _Array: ...
    @property
    def dtype(self) -> str: ...
    @property
    def shape(self) -> tuple[int, ...]: ...

@final
class DLPackArray:
    @property
    def dtype(self) -> str: ...
    @property
    def shape(self) -> tuple[int, ...]: ...
    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any: ...
    def __dlpack_device__(self) -> tuple[int, int]: ...

@final
class Quantized:
    def __new__(
        cls,
        format: _BlockFormat,
        shape: Sequence[int],
        data: _Array,
        scales: _Array,
        tensor_scale: _Array | None = None,
    ) -> Self: ...
    @property
    def format(self) -> _BlockFormat: ...
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def data(self) -> _Array: ...
    @property
    def scales(self) -> _Array: ...
    @property
    def tensor_scale(self) -> _Array | None: ...

def view(x: _Array, dtype: _DType) -> View: ...
def sum(
    x: _Array,
    axis: _Axes = None,
    *,
    keepdims: bool = False,
    dtype: _DType | None = None,
    initial: _Number | None = None,
    determinism: _Determinism = None,
    out: _Array | None = None,
) -> _Array: ...
def nansum(
    x: _Array,
    axis: _Axes = None,
    *,
    keepdims: bool = False,
    dtype: _DType | None = None,
    initial: _Number | None = None,
    determinism: _Determinism = None,
    out: _Array | None = None,
) -> _Array: ...
def mean(
    x: _Array,
    axis: _Axes = None,
    *,
    keepdims: bool = False,
    dtype: _DType | None = None,
    determinism: _Determinism = None,
    out: _Array | None = None,
) -> _Array: ...
def nanmean(
    x: _Array,
    axis: _Axes = None,
    *,
    keepdims: bool = False,
    dtype: _DType | None = None,
    determinism: _Determinism = None,
    out: _Array | None = None,
) -> _Array: ...
def min(
    x: _Array,
    axis: _Axes = None,
    *,
    keepdims: bool = False,
    initial: _Number | None = None,
    determinism: _Determinism = None,
    out: _Array | None = None,
) -> _Array: ...
def max(
    x: _Array,
    axis: _Axes = None,
    *,
    keepdims: bool = False,
    initial: _Number | None = None,
    determinism: _Determinism = None,
    out: _Array | None = None,
) -> _Array: ...
def nanmin(
    x: _Array,
    axis: _Axes = None,
    *,
    keepdims: bool = False,
    initial: _Number | None = None,
    determinism: _Determinism = None,
    out: _Array | None = None,
) -> _Array: ...
def nanmax(
    x: _Array,
    axis: _Axes = None,
    *,
    keepdims: bool = False,
    initial: _Number | None = None,
    determinism: _Determinism = None,
    out: _Array | None = None,
) -> _Array: ...
def argmin(
    x: _Array,
    axis: _Axes = None,
    *,
    keepdims: bool = False,
    determinism: _Determinism = None,
    out: _Array | None = None,
) -> _Array: ...
def argmax(
    x: _Array,
    axis: _Axes = None,
    *,
    keepdims: bool = False,
    determinism: _Determinism = None,
    out: _Array | None = None,
) -> _Array: ...
def cumsum(
    x: _Array,
    axis: SupportsIndex | None = None,
    exclusive: bool = False,
    reverse: bool = False,
    *,
    dtype: _DType | None = None,
    out: _Array | None = None,
) -> _Array: ...
def segment_sum(
    x: _Array, offsets: _Array, *, dtype: _DType | None = None, out: _Array | None = None
) -> _Array: ...
def segment_min(x: _Array, offsets: _Array, *, out: _Array | None = None) -> _Array: ...
def segment_max(x: _Array, offsets: _Array, *, out: _Array | None = None) -> _Array: ...
def index_add(
    x: _Array, index: _Array, source: _Array, axis: SupportsIndex = 0, *, out: _Array | None = None
) -> _Array: ...
def scatter_add(
    x: _Array, index: _Array, source: _Array, axis: SupportsIndex = 0, *, out: _Array | None = None
) -> _Array: ...
def softmax(
    x: _Array, axis: SupportsIndex = -1, *, dtype: _DType | None = None, out: _Array | None = None
) -> _Array: ...
def log_softmax(
    x: _Array, axis: SupportsIndex = -1, *, dtype: _DType | None = None, out: _Array | None = None
) -> _Array: ...
def logsumexp(
    x: _Array,
    axis: SupportsIndex = -1,
    *,
    keepdims: bool = False,
    dtype: _DType | None = None,
    out: _Array | None = None,
) -> _Array: ...
def rms_norm(
    x: _Array,
    weight: _Array | None = None,
    *,
    eps: _Number,
    residual: _Array | None = None,
    round_before_weight: bool = False,
    dtype: _DType | None = None,
    out: _Array | None = None,
) -> _Array: ...
def layer_norm(
    x: _Array,
    weight: _Array | None = None,
    bias: _Array | None = None,
    *,
    eps: _Number,
    dtype: _DType | None = None,
    out: _Array | None = None,
) -> _Array: ...
def sort(
    x: _Array, axis: SupportsIndex = -1, descending: bool = False, *, out: _Array | None = None
) -> _Array: ...
def argsort(
    x: _Array, axis: SupportsIndex = -1, descending: bool = False, *, out: _Array | None = None
) -> _Array: ...
def sort_by_key(
    keys: _Array, values: _Array, axis: SupportsIndex = -1, descending: bool = False
) -> tuple[_Array, _Array]: ...
def topk(
    x: _Array, k: SupportsIndex, axis: SupportsIndex = -1, largest: bool = True
) -> tuple[_Array, _Array]: ...
def sum_of_squares(
    x: _Array,
    axis: _Axes = None,
    *,
    keepdims: bool = False,
    dtype: _DType | None = None,
    determinism: _Determinism = None,
    out: _Array | None = None,
) -> _Array: ...
def norm(
    x: _Array,
    axis: _Axes = None,
    *,
    keepdims: bool = False,
    dtype: _DType | None = None,
    determinism: _Determinism = None,
    out: _Array | None = None,
) -> _Array: ...
def var(
    x: _Array,
    axis: _Axes = None,
    *,
    keepdims: bool = False,
    dtype: _DType | None = None,
    correction: float | None = None,
    determinism: _Determinism = None,
    out: _Array | None = None,
) -> _Array: ...
def std(
    x: _Array,
    axis: _Axes = None,
    *,
    keepdims: bool = False,
    dtype: _DType | None = None,
    correction: float | None = None,
    determinism: _Determinism = None,
    out: _Array | None = None,
) -> _Array: ...
def vecdot(
    a: _Array,
    b: _Array,
    axis: _Axes = -1,
    *,
    keepdims: bool = False,
    dtype: _DType | None = None,
    determinism: _Determinism = None,
    out: _Array | None = None,
) -> _Array: ...
def minimum(a: _Operand, b: _Operand, *, out: _Array | None = None) -> _Array: ...
def maximum(a: _Operand, b: _Operand, *, out: _Array | None = None) -> _Array: ...
def fmin(a: _Operand, b: _Operand, *, out: _Array | None = None) -> _Array: ...
def fmax(a: _Operand, b: _Operand, *, out: _Array | None = None) -> _Array: ...
def clamp(
    x: _Operand,
    min: _Operand | None = None,
    max: _Operand | None = None,
    *,
    out: _Array | None = None,
) -> _Array: ...
def clip(
    x: _Operand,
    min: _Operand | None = None,
    max: _Operand | None = None,
    *,
    out: _Array | None = None,
) -> _Array: ...
def fclamp(x: _Operand, min: _Operand, max: _Operand, *, out: _Array | None = None) -> _Array: ...
def hardtanh(
    x: _Array, min_val: _Operand = -1, max_val: _Operand = 1, *, out: _Array | None = None
) -> _Array: ...
def relu(x: _Array, *, out: _Array | None = None) -> _Array: ...
def relu6(x: _Array, *, out: _Array | None = None) -> _Array: ...
def is_negative_zero(x: _Array, *, out: _Array | None = None) -> _Array: ...
def has_negative_zero(x: _Array, *, out: _Array | None = None) -> _Array: ...
def remove_negative_zero(x: _Array, *, out: _Array | None = None) -> _Array: ...
def cast(
    x: _Array, dtype: _DType, saturate: bool = False, *, out: _Array | None = None
) -> _Array: ...
def quantize(
    x: _Array,
    format: _BlockFormat,
    scale_rounding: Literal["floor", "nearest", "ceil"] | None = None,
    *,
    tensor_scale: SupportsFloat | None = None,
) -> Quantized: ...
def dequantize(
    q: Quantized, dtype: _DType | None = None, *, out: _Array | None = None
) -> _Array: ...
def get_num_threads() -> int: ...
def set_num_threads(count: SupportsIndex) -> None: ...
def simd_levels() -> list[str]: ...
def get_simd() -> str: ...
def set_simd(level: str) -> None: ...
def gpu_count() -> int: ...
def limit_ptx_target(target: str) -> None: ...
