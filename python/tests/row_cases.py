"""Calls and data for the tests of the row functions."""

import ml_dtypes
import numpy as np
import samebits as sb

FUNCTIONS = ["softmax", "log_softmax", "logsumexp", "rms_norm", "layer_norm"]


def call(function, x, weight=None, bias=None, eps=1e-5, **keywords):
    if function == "rms_norm":
        return sb.rms_norm(x, weight, eps=eps, **keywords)
    if function == "layer_norm":
        return sb.layer_norm(x, weight, bias, eps=eps, **keywords)
    return getattr(sb, function)(x, **keywords)


def rows(dtype, length, count=1, seed=0):
    """`count` rows of each of several kinds."""
    random, info = np.random.default_rng(seed), ml_dtypes.finfo(dtype)
    normal = random.standard_normal((count, length))
    wide = 2.0 ** random.uniform(info.minexp - info.nmant, info.maxexp - 1, normal.shape)
    depth = 0.7 * (info.nmant - info.minexp)
    cancelling = np.concatenate([wide[:, ::2], -wide[:, ::2]], axis=1)[:, :length]
    cancelling[:, 0] = wide[:, -1]
    kinds = [
        normal,
        normal * 10,
        normal * random.uniform(0, depth, (count, 1)),
        normal + random.uniform(-3000, 3000, (count, 1)),
        normal - depth * random.random((count, 1)) * (np.arange(length) > 0),
        1 + float(info.eps) * np.round(normal),
        np.sign(normal) * wide,
        cancelling,
        random.uniform(-1, 1, normal.shape) * float(info.max),
        normal * float(info.smallest_normal),
    ]
    return np.concatenate(kinds).astype(dtype)
