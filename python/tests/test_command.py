"""What the `samebits` command prints, and how it ends."""

import contextlib
import math
import os
import pty
import signal
import subprocess
import sys
from fractions import Fraction

import numpy as np
import pytest
import samebits as sb
from command import COMMAND, npy_bytes, refusal, run, run_json
from safetensors.numpy import save_file


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def stats(**arrays):
    np.savez("x.npz", **arrays)
    return {own.pop("name"): own for own in run_json("stats", "x.npz")["files"][0]["tensors"]}


def test_stats_of_special_values():
    x = np.float32([np.nan, -np.inf, np.inf, -0.0, -0.0, -0.0, 1e-45, -1e-40, 1e-39, 1e-38, 3])
    found = stats(x=x, zeros=np.float16([0.0, -0.0]), nans=x[:1], empty=x[:0])
    assert found["x"] == {
        **{"dtype": "float32", "shape": [11], "digest": sb.digest(x)},
        **{"sum": "NaN", "mean": "NaN", "min": "-inf", "max": "inf"},
        **{"nan": 1, "infinite": 2, "negative_zero": 3, "subnormal": 4},
    }
    assert (found["zeros"]["min"], found["zeros"]["max"]) == ("-0.0", "0.0")
    assert found["nans"]["min"] is found["empty"]["max"] is None
    assert (found["empty"]["sum"], found["empty"]["mean"]) == ("0.0", "NaN")


def test_sums_and_means_are_exact():
    random = np.random.default_rng(1)
    floats = random.standard_normal(600_000) * 2.0 ** random.integers(-60, 60, 600_000)
    integers = {
        "high": random.integers(2**63, 2**64, 999, np.uint64),
        "low": random.integers(-(2**63), 2**60, 999),
        "mask": floats[:999] > 0,
    }
    found = stats(floats=floats, **integers)
    assert float(found["floats"]["sum"]) == math.fsum(floats)
    assert [float(found["floats"][end]) for end in ("min", "max")] == [floats.min(), floats.max()]
    for name, x in integers.items():
        assert int(found[name]["sum"]) == sum(x.tolist())
        assert float(found[name]["mean"]) == float(Fraction(sum(x.tolist()), 999))
        assert int(found[name]["min"]) == x.min()


def test_the_command_and_python_give_one_report():
    x = np.float32([1, 2, 3])
    a = {"same": x, "near": x, "far": x, "shape": x, "type": x, "gone": x}
    b = {"new": x, "same": x, "near": np.nextafter(x, 9), "far": -x, "shape": x[:2], "type": x > 0}
    np.savez("a.npz", **a)
    save_file(b, "b.safetensors")
    report = run_json("diff", "a.npz", "b.safetensors", "--ulps", "1", status=1)
    assert report == sb.diff(a, b, ulps=1).to_dict()
    assert [(own["name"], own["status"]) for own in report["tensors"]] == [
        *[("near", "within_tolerance"), ("far", "elements")],
        *[("shape", "type_or_shape"), ("type", "type_or_shape")],
        *[("gone", "only_in_a"), ("new", "only_in_b")],
    ]
    assert run("diff", "a.npz", "b.safetensors", status=1).lower() == f"{sb.diff(a, b)}\n".lower()
    run("diff", "a.npz", "b.safetensors", "-i", "near", status=1)
    run("diff", "a.npz", "b.safetensors", "-i", "near", "-i", "s*", "-x", "sh?pe", "--ulps=1")
    assert "leave no tensor" in refusal("diff", "a.npz", "b.safetensors", "-i", "nea")


def test_a_lone_array_meets_the_one_selected_tensor():
    np.save("x.npy", np.float32([1]))
    np.savez("both.npz", one=np.float32([1]), two=np.float32([2]))
    assert "choose one with --include" in refusal("diff", "x.npy", "both.npz")
    run("diff", "x.npy", "both.npz", "-i", "one")
    assert run("diff", "both.npz", "x.npy", "-i", "two", status=1).startswith("two: float32 (1,)")


def test_names_stay_text():
    name = "\x1b[2J\x9b\u202e\\n\n'é层\""
    shown = r"\u{1b}[2J\u{9b}\u{202e}\\n\n" + "'é层\": "
    save_file({name: np.zeros(1)}, "a.safetensors")
    np.savez("b.npz", **{name: np.zeros(1, "c8")})
    np.savez("c.npz")
    assert run("stats", "a.safetensors").startswith(shown)
    assert run("diff", "a.safetensors", "c.npz", status=1).startswith(shown)
    assert shown in refusal("stats", "b.npz")
    assert run_json("stats", "a.safetensors")["files"][0]["tensors"][0]["name"] == name
    assert run("stats", "a.safetensors", "--json").isascii()


def test_a_path_need_not_be_unicode():
    np.save(os.fsdecode(b"\xff.npy"), np.zeros(1))
    assert "\ufffd.npy: 1 tensor" in run("stats", b"\xff.npy")


def test_usage():
    assert run("--version") == f"samebits {sb.__version__}\n"
    assert "--ulps <N>" in run("diff", "--help")
    assert "Usage: samebits diff" in refusal("diff", "a")
    assert "--ulps" in refusal("diff", "a", "b", "--ulps=-1")
    assert "from 1 to 1024" in refusal("verify", "--threads", "0")
    run("verify", "-i", "sum.bool", "--device=cpu", env=os.environ | {"SAMEBITS_NUM_THREADS": ""})


@pytest.mark.parametrize("name", ["SAMEBITS_NUM_THREADS", "SAMEBITS_SIMD", "SAMEBITS_PTX_TARGET"])
def test_an_invalid_variable_is_trouble(name, tmp_path):
    options = {"env": os.environ | {name: "many"}}
    message = refusal("diff", "a", "b", **options)
    assert message.startswith(f"samebits: {name} is 'many'")
    # A script such as the wheel installs.
    script = tmp_path / "samebits"
    script.write_text("from samebits.__main__ import main\nmain()")
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, **options)
    assert (done.returncode, done.stderr) == (2, message)


def test_a_closed_pipe_keeps_the_status_and_a_full_disk_does_not():
    np.save("a.npy", np.zeros(1))
    np.save("b.npy", np.ones(1))
    command, (reader, writer) = [*COMMAND, "diff", "a.npy", "b.npy"], os.pipe()
    os.close(reader)
    with open(writer, "w") as closed, open("/dev/full", "w") as full:
        ends = [
            subprocess.run(command, stdout=out, stderr=subprocess.PIPE) for out in (closed, full)
        ]
    assert (ends[0].returncode, ends[0].stderr) == (1, b"")
    assert ends[1].returncode == 2
    assert b"cannot write the output" in ends[1].stderr


def test_long_work_shows_a_bar_on_a_terminal_and_can_be_interrupted():
    with open("holes.npy", "wb") as file:
        file.truncate(file.write(npy_bytes(shape=f"({2**36},)", data=b"")) + 2**38)
    terminal, screen = pty.openpty()
    # A shell starts background jobs with the signal ignored.
    command = ["env", "--default-signal=INT", "TERM=xterm", *COMMAND, "stats", "holes.npy"]
    process = subprocess.Popen(command, stderr=screen)
    os.close(screen)
    with process, open(terminal, "rb", 0) as drawn, contextlib.ExitStack() as stack:
        stack.callback(os.remove, "holes.npy")
        stack.callback(process.kill)
        shown = b""
        while b"of 256.00 GiB" not in shown:
            shown += drawn.read(999)
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == -signal.SIGINT


def test_verify_checks_every_simd_level():
    verdict = run_json("verify", "--device", "cpu")
    assert verdict["same"]
    assert [own["name"] for own in verdict["backends"]] == [f"cpu {s}" for s in sb.simd_levels()]
    assert all(own["cases"] > 900 and not own["mismatches"] for own in verdict["backends"])


def test_verify_takes_filters_and_says_when_there_is_no_gpu():
    hidden = {"env": os.environ | {"CUDA_VISIBLE_DEVICES": ""}}
    printed = run("verify", "-i", "sum.float??", "-x", "*16", **hidden)
    assert printed.startswith("cpu baseline: 2 of 2 digests match\n")
    assert "No GPU was checked" in printed
    assert "no usable GPU" in refusal("verify", "--device", "gpu", **hidden)
    assert "leave no case" in refusal("verify", "-i", "sum")


@pytest.mark.gpu
def test_verify_checks_the_gpu():
    verdict = run_json("verify", "--device", "gpu")
    assert verdict["same"]
    assert verdict["backends"][0]["name"].startswith("cuda:0 sm_75")
