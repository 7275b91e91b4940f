"""`diff`, `digest` and `assert_same_bits`."""

import struct

import ml_dtypes
import numpy as np
import pytest
import samebits as sb
from samebits.testing import assert_same_bits


def defined_digest(x):
    """The manual's definition, for types without spare bits."""
    blake3, data = pytest.importorskip("blake3").blake3, x.tobytes()
    heading = " ".join(["sb1", x.dtype.name, *map(str, x.shape)]) + "\n"
    blocks = (blake3(data[at : at + 2**18]).digest() for at in range(0, len(data), 2**18))
    return "sb1:" + blake3(heading.encode() + b"".join(blocks)).hexdigest(16)


PINNED = [
    (np.float32([[0, -0.0], [1, np.inf]]), "sb1:406f9b18dc4aaeae5eabad28742cb26e"),
    (np.float64(1), "sb1:1475c63bbdf71f2e01e3e5da27b06ffb"),
    (np.zeros((0, 3), np.int8), "sb1:62db52295b4ae1b3d4489bbaf3654792"),
    (np.arange(2**16, dtype=np.uint32), "sb1:d89332e7b3959c04caf5900c201c8e81"),
    (np.arange(200_000, dtype=np.int64), "sb1:0b6f175ff33c7a206cd493dacb6fcc4a"),
    (np.array([1, -6], ml_dtypes.float4_e2m1fn), "sb1:e486c75269674a35bc30172eca73206f"),
    (np.array([True, False]), "sb1:702930d903bf1e4c48a5e6d6cfd8c783"),
]


@pytest.mark.parametrize(("x", "pinned"), PINNED)
def test_digests_never_change(x, pinned):
    assert sb.digest(x) == pinned
    assert defined_digest(x) == pinned


def test_the_digest_of_named_arrays_never_changes():
    named, pinned = (
        {"é": PINNED[0][0], "b": PINNED[1][0], "a.c": PINNED[2][0]},
        "sb1:24c4ee59eb65c8c21fd45ab8e14494c0",
    )
    assert sb.digest(named) == sb.digest({"a": {"c": named.pop("a.c")}, **named}) == pinned
    message = b"sb1 named\n"
    for name, (_, own) in zip([b"a.c", b"b", "é".encode()], PINNED[2::-1], strict=True):
        message += struct.pack("<Q", len(name)) + name + bytes.fromhex(own[4:])
    assert "sb1:" + pytest.importorskip("blake3").blake3(message).hexdigest(16) == pinned


def test_spare_bits_mean_nothing():
    for dtype, dirty, clean in [(bool, [7, 0], [1, 0]), (ml_dtypes.float6_e2m3fn, [0xC1], [1])]:
        dirty, clean = np.uint8(dirty).view(dtype), np.uint8(clean).view(dtype)
        assert sb.digest(dirty) == sb.digest(clean)
        assert_same_bits(dirty, clean)


@pytest.mark.parametrize("dtype", ["float64", "float32", "bfloat16", "float8_e4m3fn", "int16"])
def test_every_framework_and_device(home, dtype):
    if not home.has(dtype):
        pytest.skip(f"no {dtype} there")
    x = np.random.default_rng(0).normal(0, 9, (70, 90)).astype(dtype)
    y = x.copy()
    y[69, 3] = 100
    for arrange in (lambda own: own, lambda own: own.T, lambda own: own[1::2, 3:]):
        assert sb.digest(arrange(home.put(x))) == sb.digest(arrange(x).copy())
        assert_same_bits(arrange(home.put(x)), arrange(x))
        expected = sb.diff(arrange(x), arrange(y)).to_dict()
        assert expected["tensors"][0]["differences"]["count"] == 1
        assert sb.diff(arrange(x), arrange(home.put(y))).to_dict() == expected
        assert sb.diff(arrange(home.put(x)), arrange(home.put(y))).to_dict() == expected


def test_arrays_of_several_pieces(home):
    x = np.arange(1500 * 1501, dtype=np.float32).reshape(1500, 1501)
    assert sb.digest(home.put(x)) == sb.digest(x)
    assert sb.digest(home.put(x).T) == sb.digest(x.T.copy())


@pytest.mark.parametrize("dtype", ["float64", "float32", "bfloat16", "float8_e4m3fn", "int16"])
def test_digests_follow_their_definition(dtype):
    x = np.random.default_rng(0).normal(0, 9, (1500, 1501)).astype(dtype)
    for part in (x, x.T, x[1:70:2, 3:90]):
        assert sb.digest(part) == defined_digest(part)


def test_every_kind_of_difference():
    a = np.uint16([[0x3C00, 0x0000, 0x7E00, 0x7E00], [0x3C00, 0x0001, 0x7BFF, 0x3C00]])
    b = np.uint16([[0x3C00, 0x8000, 0xFE00, 0x4000], [0x3C01, 0x8001, 0x7C00, 0x4000]])
    assert str(sb.diff(a.view("f2"), b.view("f2"), ulps=2)).splitlines() == [
        "float16 (2, 4): 7 of 8 elements differ, 2 beyond 2 ulps",
        "  kinds    sign of zero: 1, NaN bits: 1, NaN against a number: 1, value: 4",
        "  first    [0, 1]: 0.0 (0x0000) and -0.0 (0x8000)",
        "  beyond   [0, 3]: NaN (0x7e00) and 2.0 (0x4000)",
        "  largest  [1, 3]: 1.0 (0x3c00) and 2.0 (0x4000), 1024 ulps",
        "  ulps     1: 2, 2: 1, 257-65536: 1",
        "1 tensor: 0 with the same bits, 1 different",
    ]


def test_distances_are_numpys():
    random = np.random.default_rng(2)
    a = random.standard_normal(9999).astype(np.float32)
    b = (a * (1 + 2.0 ** random.uniform(-26, -8, a.size))).astype(np.float32)
    ulps = np.testing.assert_array_max_ulp(a, b, 2**20)
    found = sb.diff(a, b, ulps=5).to_dict()["tensors"][0]["differences"]
    assert (found["value"], found["beyond_tolerance"]) == ((ulps > 0).sum(), (ulps > 5).sum())
    assert (found["largest"]["index"], found["largest"]["ulps"]) == ([ulps.argmax()], ulps.max())
    assert len(found["histogram"]) == 6
    for bucket in found["histogram"]:
        assert bucket["count"] == ((bucket["from"] <= ulps) & (ulps <= bucket["to"])).sum()


def test_what_a_tolerance_excuses():
    assert sb.diff([0.0, np.nan], [-0.0, -np.nan])
    assert not sb.diff([0.0, np.nan], [-0.0, -np.nan], ulps=0)
    assert sb.diff(np.nan, np.inf, ulps=2**64 - 1)
    assert sb.diff([1], [2], ulps=9)
    for ulps in (-1, 2**64, 1.5):
        with pytest.raises(ValueError, match="ulps is"):
            sb.diff(1.0, 1.0, ulps=ulps)


def test_containers():
    x = np.float32([1, 2])
    a = {"state": {0: {"m": x, "step": 3}}, "outputs": (x, [x[:1], None]), "betas": (0.9, 0.99)}
    b = {"state.0.m": x, "state.0.step": 3, "outputs.0": x, "outputs.1.0": x[:1]}
    assert_same_bits(a, b | {"betas": np.array([0.9, 0.99])})
    with pytest.raises(AssertionError, match="betas: only in a\n5 tensors: 4 with the same bits"):
        assert_same_bits(a, b)
    with pytest.raises(TypeError, match="b is a container of arrays, but a is one array"):
        sb.diff(x, b)
    with pytest.raises(TypeError, match=r"x\['a.name'\] is a str"):
        sb.digest({"a": {"name": "text"}})
    with pytest.raises(ValueError, match=r"two arrays that are named 'a\.b'"):
        sb.digest({"a.b": x, "a": {"b": x}})
    a["self"], b = a, []
    b.append(b)
    for endless in (a, b):
        with pytest.raises(ValueError, match="nested more than 64 deep"):
            sb.digest(endless)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_pytorchs_parameters_and_packed_fp4(device):
    torch = pytest.importorskip("torch")
    model = torch.nn.Linear(3, 2, device=device)
    assert_same_bits(dict(model.named_parameters()), model.state_dict())
    assert sb.digest(model.weight * 2) == sb.digest(2 * model.weight.detach().cpu().numpy())
    packed = torch.tensor([[0xF1, 0x84]], dtype=torch.uint8, device=device)
    values = np.array([[0.5, -6, 2, -0.0]], ml_dtypes.float4_e2m1fn)
    assert_same_bits(packed.view(torch.float4_e2m1fn_x2), values)


@pytest.mark.gpu
def test_the_current_stream_is_awaited_and_a_capture_is_refused():
    torch = pytest.importorskip("torch")
    with torch.cuda.stream(torch.cuda.Stream()):
        x = torch.zeros(999, device="cuda")
        torch.cuda._sleep(10**8)
        assert_same_bits(x.add_(1), np.ones(999, np.float32))
    with torch.cuda.graph(torch.cuda.CUDAGraph()):
        x.add_(1)
        with pytest.raises(RuntimeError, match="captures a CUDA graph"):
            sb.digest(x)
