"""An int8 linear layer for x86 CPUs, on the oneDNN kernels that torch includes.

Weights have one scale per output channel, and activations one per token. A few channels with large values
would dominate those scales, so three transformations that leave the result unchanged come first: inputs are
centered, each channel's magnitude is balanced between inputs and weights (SmoothQuant), and both are
multiplied by a Hadamard matrix, which spreads the remaining outliers over many channels (QuaRot).
"""

import math
from collections.abc import Callable, Iterable
from functools import cache

import torch

# A larger rotation is more accurate. Its cost is small only relative to a layer with many outputs.
_WIDE_LAYER_OUTPUTS = 2048
_WIDE_ROTATION_SIZE, _NARROW_ROTATION_SIZE = 128, 32
_EPSILON = 1e-12
_ZERO_POINT = 128  # The kernels take unsigned activations.
_CONVOLUTION_GEOMETRY = ([1, 1], [0, 0], [1, 1], 1)  # Stride, padding, dilation and groups.


class Int8Linear(torch.nn.Module):
    """Runs as a 1x1 convolution: on AVX2, oneDNN's matrix product would repack the weights on every call."""

    def __init__(
        self, read_rows: Callable[[], Iterable[torch.Tensor]], bias: torch.Tensor, sample_inputs: torch.Tensor
    ) -> None:
        """`read_rows` yields the weight matrix in chunks, so that it is never in memory as a whole."""
        super().__init__()
        self.out_features, sample_inputs = len(bias), sample_inputs.flatten(0, -2)
        input_center = sample_inputs.median(0).values
        max_rotation_size = _WIDE_ROTATION_SIZE if len(bias) >= _WIDE_LAYER_OUTPUTS else _NARROW_ROTATION_SIZE
        self._rotation = _build_hadamard_matrix(math.gcd(len(input_center), max_rotation_size))
        self._input_scales = _compute_input_scales(read_rows(), sample_inputs - input_center)
        self._input_shifts = -input_center * self._input_scales
        integers = torch.empty(len(bias), len(input_center), dtype=torch.int8)
        self._scales, self._offsets, self._bias = torch.empty(3, len(bias))
        rows = slice(0, 0)
        for chunk in read_rows():
            rows, values = slice(rows.stop, rows.stop + len(chunk)), chunk.to(torch.float32, copy=True)
            self._bias[rows] = values @ input_center + bias[rows]
            values = _rotate_rows(values.div_(self._input_scales), self._rotation)
            # Without VNNI, the kernel adds the products of two adjacent channels in 16 bits, which saturate
            # unless the sum of the two weights also fits in 8.
            pair_sums = values[:, :-1:2] + values[:, 1::2]
            scales = torch.maximum(_compute_row_scales(values), _compute_row_scales(pair_sums))
            integers[rows], self._scales[rows] = values.div_(scales).round_().short(), scales[:, 0]
            self._offsets[rows] = -_ZERO_POINT * values.sum(1) * scales[:, 0]
        self._zero_points = torch.zeros(len(bias), dtype=torch.int64)
        self._packed_weight = torch.ops.onednn.qconv_prepack(
            integers[:, :, None, None], self._scales, 1.0, 0, *_CONVOLUTION_GEOMETRY, None
        )

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        values = _rotate_rows(torch.addcmul(self._input_shifts, inputs, self._input_scales), self._rotation)
        scales = _compute_row_scales(values)
        # Only the conversion through int16 is vectorized.
        integers = values.div_(scales).add_(_ZERO_POINT + 0.5).short().byte()
        outputs = torch.ops.onednn.qconv2d_pointwise(
            integers.view(1, 1, -1, inputs.shape[-1]).permute(0, 3, 1, 2),
            *(1.0, 0),  # The input's scale and zero point.
            *(self._packed_weight, self._scales, self._zero_points, self._offsets, *_CONVOLUTION_GEOMETRY),
            *(1.0, 0, torch.float32, "none", [], ""),  # A float output without an activation function.
        )
        outputs = outputs.permute(0, 2, 3, 1).reshape(*inputs.shape[:-1], -1)
        return outputs.mul_(scales).add_(self._bias)


def _compute_input_scales(weight_chunks: Iterable[torch.Tensor], sample_inputs: torch.Tensor) -> torch.Tensor:
    """Return the factor by which each input channel is multiplied, and its weights are divided."""
    weight_norms = sum(chunk.to(torch.float32, copy=True).square_().sum(0) for chunk in weight_chunks) ** 0.5
    input_norms = torch.nn.functional.normalize(sample_inputs, dim=1).norm(dim=0)
    # The mean keeps a channel that is inactive in the sample from being amplified without bound.
    return ((weight_norms + _EPSILON) / (input_norms + input_norms.mean() / 2 + _EPSILON)).sqrt()


def _rotate_rows(rows: torch.Tensor, rotation: torch.Tensor) -> torch.Tensor:
    return (rows.reshape(-1, len(rotation)) @ rotation).view(rows.shape)


def _compute_row_scales(rows: torch.Tensor) -> torch.Tensor:
    """Return the divisor that maps each row to [-127, 127]."""
    return rows.abs().amax(-1, keepdim=True).clamp_(min=_EPSILON).div_(127)


@cache
def _build_hadamard_matrix(size: int) -> torch.Tensor:
    signs = [[(-1) ** (row & column).bit_count() for column in range(size)] for row in range(size)]
    return torch.tensor(signs) / math.sqrt(size)
