"""JAX, and libraries that have nothing but DLPack."""

import gc
import weakref

import numpy as np
import pytest
import samebits as sb
from conftest import Foreign, Jax


def test_an_unknown_library_gets_numpy_results_and_its_memory_back():
    array = np.arange(10.0)[::-3]
    assert sb.sum(Foreign(array)) == np.float64(18)
    alive = weakref.ref(array)
    del array
    gc.collect()
    assert alive() is None


@pytest.mark.gpu
def test_an_unknown_gpu_library_gets_a_dlpack_result():
    torch = pytest.importorskip("torch")
    total = sb.sum(Foreign(torch.ones(100_000, device="cuda")))
    assert (type(total), total.shape, total.dtype) == (sb.DLPackArray, (), "float32")
    assert torch.from_dlpack(total) == 100_000
    assert torch.from_dlpack(sb.max(total)) == 100_000


def test_jax_never_truncates_a_result():
    jax = Jax("cpu").jax
    with jax.enable_x64(False):
        x = jax.numpy.arange(5)
        with pytest.raises(TypeError, match="the result has dtype int64, which JAX would truncate"):
            sb.sum(x)
        assert sb.sum(x, dtype=jax.numpy.int32) == 10


def test_jax_is_eager_and_immutable():
    jax = Jax("cpu").jax
    x = jax.numpy.ones(3)
    with pytest.raises(TypeError, match=r"^x is a .*Tracer"):
        jax.jit(sb.sum)(x)
    with pytest.raises(TypeError, match="only NumPy, PyTorch and CuPy arrays can be written"):
        sb.sum(x, out=x[0])


@pytest.mark.gpu
def test_jax_may_drop_an_input_at_once():
    home = Jax("gpu")
    base = home.put(np.ones(2**26, "float32"))
    totals = [sb.sum(base * step) for step in range(30)]
    assert [float(total) for total in totals] == [step * 2**26 for step in range(30)]
