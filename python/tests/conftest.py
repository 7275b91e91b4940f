"""The `home` fixture runs a test for each framework on each device."""

import os

import numpy as np
import pytest
import samebits as sb

# JAX would otherwise take most of the GPU's memory.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
os.environ.setdefault("JAX_NUM_CPU_DEVICES", "2")
# Ranks that are streams each need their own queue.
os.environ.setdefault("CUDA_DEVICE_MAX_CONNECTIONS", "32")


def pytest_addoption(parser):
    parser.addoption("--large", action="store_true", help="also run the tests marked large")


def pytest_configure(config):
    config.addinivalue_line("markers", "gpu: needs an NVIDIA GPU")
    config.addinivalue_line("markers", "large: needs minutes, or most of the machine's memory")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not sb.gpu_count():
        pytest.skip("needs a GPU")
    if item.get_closest_marker("large") and not item.config.getoption("large"):
        pytest.skip("needs --large")


def codes(x):
    """The bits of a NumPy array."""
    return np.asarray(x).view(f"u{x.dtype.itemsize}")


class Foreign:
    """An array of a library that has nothing but DLPack."""

    def __init__(self, array):
        self.array, self.shape, self.dtype = array, array.shape, array.dtype
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__

    @property
    def T(self):
        return Foreign(self.array.T)


class NumPy:
    def put(self, x):
        return x.copy()

    def get(self, x):
        assert isinstance(x, np.ndarray | np.generic)
        return np.asarray(x)

    def has(self, dtype):
        return True


class Torch:
    def __init__(self, device):
        self.torch, self.device = pytest.importorskip("torch"), device

    def put(self, x):
        carried = self.torch.from_numpy(codes(x).copy())
        return carried.view(getattr(self.torch, x.dtype.name)).to(self.device)

    def get(self, x):
        assert x.device.type == self.device
        carried = x.cpu().view(getattr(self.torch, f"uint{8 * x.itemsize}"))
        return carried.numpy().view(str(x.dtype).removeprefix("torch."))

    def has(self, dtype):
        return hasattr(self.torch, dtype)


class CuPy:
    def __init__(self):
        self.cupy = pytest.importorskip("cupy")

    def put(self, x):
        return self.cupy.asarray(codes(x)).view(x.dtype)

    def get(self, x):
        assert isinstance(x, self.cupy.ndarray)
        return x.view(f"u{x.itemsize}").get().view(x.dtype)

    def has(self, dtype):
        return not dtype.startswith(("float8", "float6_", "float4"))


class Jax:
    def __init__(self, platform):
        self.jax = pytest.importorskip("jax")
        self.jax.config.update("jax_enable_x64", True)
        if platform == "gpu" and self.jax.default_backend() != "gpu":
            pytest.skip("needs JAX with CUDA")
        self.device = self.jax.devices(platform)[-1]

    def put(self, x):
        return self.jax.device_put(x, self.device)

    def get(self, x):
        assert x.devices() == {self.device}
        return np.asarray(x)

    def has(self, dtype):
        return not dtype.startswith(("float6_", "float8_e5m3")) and hasattr(self.jax.numpy, dtype)


HOMES = {
    "numpy": NumPy,
    "torch": lambda: Torch("cpu"),
    "jax": lambda: Jax("cpu"),
    "torch-gpu": lambda: Torch("cuda"),
    "cupy-gpu": CuPy,
    "jax-gpu": lambda: Jax("gpu"),
}


def _params(names):
    return [pytest.param(n, marks=[pytest.mark.gpu] * n.endswith("gpu")) for n in names]


@pytest.fixture(params=_params(HOMES))
def home(request):
    """Moves NumPy arrays to a framework (`put`) and back (`get`)."""
    return HOMES[request.param]()


@pytest.fixture(params=_params(name for name in HOMES if "jax" not in name))
def mutable_home(request):
    return HOMES[request.param]()
