"""The example program."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[2]


def model_sums(path):
    pytest.importorskip("torch")
    command = [sys.executable, ROOT / "examples/model_sums.py", path]
    return subprocess.run(command, capture_output=True, text=True)


def test_model_sums(tmp_path):
    weights = {"cancels": np.float32([2**60, 1, -(2**60)]), "ids": np.arange(5)}
    pytest.importorskip("safetensors.numpy").save_file(weights, tmp_path / "model.safetensors")
    printed = model_sums(tmp_path).stdout
    assert "'cancels' (3,) sums to 1.0\n  samebits  3f800000 3f800000 3f800000" in printed
    assert "samebits: the bits vary for 0 of 2 tensors" in printed


def test_model_sums_names_a_bad_file(tmp_path):
    (tmp_path / "cut.safetensors").write_bytes(b"\x10\0\0")
    assert f"cannot read {tmp_path}" in model_sums(tmp_path / "cut.safetensors").stderr
