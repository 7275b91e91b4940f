"""Ranks as the streams of one GPU, which one thread drives."""

import pytest
import samebits as sb

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.gpu


def on_streams(size, timeout=20):
    return sb.Communicator.group(size, gpus=[0] * size, timeout=timeout), [
        torch.cuda.Stream() for _ in range(size)
    ]


def assert_equal_bits(actual, expected):
    assert torch.equal(actual.contiguous().view(torch.uint8), expected.view(torch.uint8))


@pytest.mark.parametrize("length", [1, 4096, 3_000_001])
@pytest.mark.parametrize("size", [2, 8, 16])
def test_graphs_replay(size, length):
    (group, streams), graphs = on_streams(size), [torch.cuda.CUDAGraph() for _ in range(size)]
    inputs, outputs = torch.zeros(2, size, length, device="cuda", dtype=torch.bfloat16)
    for rank, graph, stream in zip(group, graphs, streams, strict=True):
        with torch.cuda.graph(graph, stream=stream):
            rank.all_reduce(inputs[rank.rank], out=outputs[rank.rank])
    for turn in range(5):
        expected = sb.sum(inputs.normal_(), axis=0)
        torch.cuda.synchronize()
        for rank, graph, stream in zip(group, graphs, streams, strict=True):
            with torch.cuda.stream(stream):
                if turn == 2:
                    rank.all_reduce(inputs[rank.rank], out=outputs[rank.rank])
                else:
                    graph.replay()
        torch.cuda.synchronize()
        for rank in group:
            rank.wait()
            assert_equal_bits(outputs[rank.rank], expected)


def test_calls_on_changing_streams_keep_their_order():
    (first, second), streams = on_streams(2)
    other, x = torch.cuda.Stream(), torch.arange(4 * 999, device="cuda").view(2, 2, 999)
    expected = x.sum(0)
    torch.cuda.synchronize()
    for rank, call, stream in [(first, 0, streams[0]), (first, 1, other)] + [
        (second, call, streams[1]) for call in range(2)
    ]:
        with torch.cuda.stream(stream):
            rank.all_reduce(x[rank.rank, call], out=x[rank.rank, call])
    for rank in (first, second):
        rank.wait()
        assert_equal_bits(x[rank.rank], expected)


def test_more_than_2_to_the_32_elements():
    group, streams = on_streams(2)
    x = torch.ones(2, 2**32 + 48, dtype=torch.uint8, device="cuda")
    x[1, -5:] = 7
    torch.cuda.synchronize()
    for rank, stream in zip(group, streams, strict=True):
        with torch.cuda.stream(stream):
            rank.all_reduce(x[rank.rank], out=x[rank.rank])
    for rank in group:
        rank.wait()
        assert sb.sum(x[rank.rank]) == 2 * x.shape[1] + 30
        assert x[rank.rank, -6:].tolist() == [2, 8, 8, 8, 8, 8]


def test_a_replay_that_fails_gives_nan_and_the_next_call_raises():
    ((rank, _stalled), (stream, _)), graph = on_streams(2, timeout=1), torch.cuda.CUDAGraph()
    x = torch.ones(100_000, device="cuda")
    with torch.cuda.graph(graph, stream=stream):
        result = rank.all_reduce(x)
    for _ in range(2):
        result.zero_()
        graph.replay()
        assert result.isnan().all()
    with pytest.raises(sb.CommunicatorError, match="rank 0 waited 1s for rank 1"):
        rank.all_reduce(x)


def test_replays_of_one_rank_at_once_fail():
    ((rank, _stalled), streams), graphs = on_streams(2), [torch.cuda.CUDAGraph() for _ in range(2)]
    x = torch.ones(2, 10, device="cuda")
    for row, graph, stream in zip(x, graphs, streams, strict=True):
        with torch.cuda.graph(graph, stream=stream):
            rank.all_reduce(row, out=row)
    for graph, stream in zip(graphs, streams, strict=True):
        with torch.cuda.stream(stream):
            graph.replay()
    torch.cuda.synchronize()
    assert x.isnan().all()
    with pytest.raises(sb.CommunicatorError, match="two calls of rank 0 ran at once"):
        rank.wait()


def test_closing_a_rank_ends_the_wait_of_another():
    ((waiter, other), (stream, _)), x = on_streams(2), torch.ones(10, device="cuda")
    with torch.cuda.stream(stream):
        waiter.all_reduce(x, out=x)
    other.close()
    with pytest.raises(sb.CommunicatorError, match="rank 1 exited, or closed"):
        waiter.wait()


def test_a_communicator_without_a_gpu_refuses_its_arrays():
    with pytest.raises(ValueError, match="not made for that GPU"):
        sb.Communicator.group(1)[0].all_reduce(torch.ones(1, device="cuda"))


def test_closing_frees_the_workspaces():
    def free_after_use():
        for rank in on_streams(4)[0]:
            rank.close()
        return torch.cuda.mem_get_info()[0]

    first = free_after_use()
    assert min(free_after_use() for _ in range(10)) >= first - (8 << 20)
