"""Streams and graphs on a real GPU."""

import pytest
import samebits as sb

pytestmark = pytest.mark.gpu
torch = pytest.importorskip("torch")
LENGTH = 2**20


def test_work_joins_the_current_stream_and_does_not_wait():
    x, side = torch.zeros(LENGTH, device="cuda"), torch.cuda.Stream()
    with torch.cuda.stream(side):
        sb.sum(x.fill_(0))
        torch.cuda._sleep(400_000_000)
        total = sb.sum(x.fill_(1))
        assert not side.query()
        assert total.item() == LENGTH


def test_two_graphs_replay_at_once():
    inputs = [torch.zeros(LENGTH, dtype=torch.int16, device="cuda") for _ in range(2)]
    graphs, totals = [torch.cuda.CUDAGraph() for _ in inputs], []
    for graph, x in zip(graphs, inputs, strict=True):
        with torch.cuda.graph(graph):
            totals.append(torch.stack([sb.sum(x) for _ in range(50)]))
    streams = [torch.cuda.Stream() for _ in graphs]
    for step in range(20):
        for sign, x in zip((1, -1), inputs, strict=True):
            x.fill_(sign * step)
        torch.cuda.synchronize()
        for graph, stream in zip(graphs, streams, strict=True):
            with torch.cuda.stream(stream):
                graph.replay()
        torch.cuda.synchronize()
        assert [set(t.tolist()) for t in totals] == [{step * LENGTH}, {-step * LENGTH}]


def test_a_data_check_in_a_graph_fails_the_next_call():
    x, graph = torch.ones(5, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        sb.sum(x, dtype="float4_e2m1fn")
    x.fill_(torch.nan)
    graph.replay()
    torch.cuda.synchronize()
    with pytest.raises(ValueError, match="a replayed CUDA graph met a NaN"):
        sb.max(x)
    assert sb.max(x).isnan()


def test_cupy_streams_and_graphs():
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.Stream(non_blocking=True) as stream:
        x = cupy.zeros(LENGTH, "float32")
        out = sb.sum(x)
        stream.begin_capture()
        sb.sum(x, out=out)
        graph = stream.end_capture()
        for step in range(3):
            x.fill(step)
            graph.launch(stream)
            assert out.item() == sb.sum(x[::-1]).item() == step * LENGTH


def test_quantizing_and_overlapping_work_in_a_graph():
    x, graph = torch.zeros(4096, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        sb.relu(x[:-1], out=x[1:])
        restored = sb.dequantize(sb.quantize(x, "nvfp4"))
    host = torch.randn(4096)
    x.copy_(host)
    graph.replay()
    shifted = torch.cat([host[:1], host[:-1].relu()])
    assert torch.equal(restored.cpu(), sb.dequantize(sb.quantize(shifted, "nvfp4")))


def test_devices_must_match():
    with pytest.raises(ValueError, match="out is in host memory, but the call runs on cuda:0"):
        sb.sum(torch.ones(3, device="cuda"), out=torch.zeros(()))


def test_pinned_memory_is_host_memory():
    assert sb.sum(torch.ones(3).pin_memory()).device.type == "cpu"
