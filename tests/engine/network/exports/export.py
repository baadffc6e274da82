"""Writes the models in this folder. It needs torch, onnx and onnxscript, which the tests do not."""

from pathlib import Path

import onnx
import torch
from torch import nn
from torch.nn import functional as F

FOLDER = Path(__file__).parent


class Residual(nn.Module):
    """Normalisation, a block with a projection, pools, and a view by the batch's size."""

    shape = (3, 6, 6)

    def __init__(self):
        super().__init__()
        self.register_buffer("mean", torch.tensor([0.4, 0.5, 0.6]).view(1, 3, 1, 1))
        self.register_buffer("std", torch.tensor([0.2, 0.25, 0.3]).view(1, 3, 1, 1))
        self.stem = nn.Sequential(nn.Conv2d(3, 4, 3, padding=1), nn.BatchNorm2d(4), nn.ReLU())
        self.main = nn.Sequential(
            nn.Conv2d(4, 4, 3, 2, 1, groups=2), nn.ReLU6(), nn.Conv2d(4, 4, 3, 1, 2, dilation=2)
        )
        self.skip = nn.Conv2d(4, 4, 1, 2)
        self.head = nn.Linear(4, 3)

    def forward(self, x):
        x = self.stem((x - self.mean) / self.std)
        x = F.max_pool2d(F.relu(self.main(x) + self.skip(x)), 2, 2, ceil_mode=True)
        return self.head(F.adaptive_avg_pool2d(x, 1).view(x.size(0), -1))


class Activations(nn.Module):
    shape = (4,)

    def __init__(self):
        super().__init__()
        kinds = [nn.LeakyReLU(0.1), nn.PReLU(4), nn.Hardtanh(-0.5, 2), nn.Hardsigmoid()]
        kinds += [nn.Hardswish(), nn.Tanh(), nn.Sigmoid(), nn.BatchNorm1d(4), nn.Dropout()]
        self.branches = nn.ModuleList(nn.Sequential(nn.Linear(4, 4), kind) for kind in kinds)

    def forward(self, x):
        left, right = x.chunk(2, dim=1)
        others = [torch.maximum(left, right), (left - right).abs(), x.clamp(min=0.1)[:, 1::2]]
        return torch.cat([branch(x) for branch in self.branches] + others, dim=1)


class Signal(nn.Module):
    """1-D convolutions, explicit pads, a layer applied at each step, and a final Softmax."""

    shape = (2, 9)

    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Conv1d(2, 3, 3), nn.Conv1d(3, 3, 3, padding="same")
        self.each_step, self.head = nn.Linear(3, 4), nn.Linear(4, 3)

    def forward(self, x):
        x = F.relu(self.first(F.pad(x, (2, 1), value=0.5)))
        x = F.avg_pool1d(self.second(F.pad(x, (1, 1), mode="reflect")), 3, 2, 1)
        x = F.relu(self.each_step(x.permute(0, 2, 1))).mean(dim=1)
        return self.head(x).softmax(dim=1)


class Silu(nn.Sequential):
    shape = (4,)

    def __init__(self):
        super().__init__(nn.Linear(4, 8), nn.SiLU(), nn.Linear(8, 8), nn.SiLU(), nn.Linear(8, 3))


def export(module, path, **options):
    torch.onnx.export(module, (torch.zeros(2, *module.shape),), path, input_names=["x"], **options)
    model = onnx.load(path, load_external_data=False)
    graph = model.graph
    # The exporter records stack traces, which name files on the machine that ran it.
    for part in (model, graph, *graph.node, *graph.input, *graph.output, *graph.value_info):
        part.ClearField("metadata_props")
        part.ClearField("doc_string")
    for tensor in graph.initializer:
        tensor.ClearField("metadata_props")
    path.write_bytes(model.SerializeToString())


def main():
    for kind in (Residual, Activations, Signal, Silu):
        torch.manual_seed(0)
        module, name = kind(), kind.__name__.lower()
        module(torch.randn(8, *module.shape))  # Gives batch normalisation some statistics.
        module.eval()
        for opset in (11, 17):
            if opset > 11 or kind not in (Activations, Silu):
                path, batch = FOLDER / f"{name}_opset{opset}.onnx", {"x": {0: "batch"}}
                export(module, path, dynamo=False, opset_version=opset, dynamic_axes=batch)
        shapes = ({0: torch.export.Dim("batch")},)
        path = FOLDER / f"{name}_dynamo.onnx"
        export(module, path, dynamo=True, dynamic_shapes=shapes, external_data=kind is Residual)


if __name__ == "__main__":
    main()
