"""auto_LiRPA's CROWN with its defaults, or optimised, run by the benchmarks in its environment.

Each line of input names a pickled problem, and gets a line of JSON with the bounds and the time of
one pass. The problem holds plain arrays, so the peer is spared reading ONNX and VNN-LIB.
"""

import importlib
import json
import os
import pickle
import sys
import time
import types
import warnings
from pathlib import Path
from typing import Any

import numpy as np

torch: Any = importlib.import_module("torch")
METHODS = ("CROWN", "CROWN-Optimized")


def import_lirpa() -> Any:
    """Release 0.3 predates this torch and numpy, and needs four names back."""
    setops: Any = types.ModuleType("numpy.lib.arraysetops")
    setops.isin = np.isin
    sys.modules[setops.__name__] = setops
    helper: Any = importlib.import_module("torch.onnx.symbolic_helper")
    helper._set_opset_version = lambda version: None
    torch._C.Node.__getitem__ = lambda node, key: getattr(node, node.kindOf(key))(key)
    with warnings.catch_warnings(record=True):
        lirpa: Any = importlib.import_module("auto_LiRPA")
    members = lirpa.BoundedModule._named_members

    def named_members(*arguments: Any, remove_duplicate: bool = True, **options: Any) -> Any:
        return members(*arguments, **options)

    lirpa.BoundedModule._named_members = named_members
    return lirpa


def module_of(term: dict[str, Any], bias: Any) -> Any:
    weights = torch.tensor(term["weights"], dtype=torch.float32)
    if weights.ndim == 2:
        module = torch.nn.Linear(*weights.shape[::-1], bias=bias is not None)
    else:
        outputs, inputs, *kernel = weights.shape
        module = torch.nn.Conv2d(
            inputs, outputs, kernel, term["strides"], term["padding"], bias=bias is not None
        )
    module.weight.data = weights
    if bias is not None:
        module.bias.data = torch.tensor(bias.reshape(len(weights), -1)[:, 0], dtype=torch.float32)
    return module


class Model(torch.nn.Module):  # type: ignore[misc]
    """A layer is a ReLU's source, or an affine layer's terms. A term with no weights is a skip."""

    def __init__(self, layers: list[Any]) -> None:
        super().__init__()
        self.layers, self.parts = layers, torch.nn.ModuleDict()
        for number, layer in enumerate(layers):
            if not isinstance(layer, int):
                weighted = [term for term in layer["terms"] if "weights" in term]
                for k, term in enumerate(weighted):
                    bias = None if k else layer["bias"]
                    self.parts[f"{number}_{term['source']}"] = module_of(term, bias)

    def forward(self, x: Any) -> Any:
        values = [x]
        for number, layer in enumerate(self.layers):
            if isinstance(layer, int):
                values.append(torch.relu(values[layer]))
                continue
            results = []
            for term in layer["terms"]:
                value = values[term["source"]]
                if "weights" in term:
                    if term["weights"].ndim == 2 and value.dim() > 2:
                        value = torch.flatten(value, 1)
                    value = self.parts[f"{number}_{term['source']}"](value)
                results.append(value)
            values.append(sum(results[1:], results[0]))
        return values[-1]


def main() -> None:
    warnings.simplefilter("ignore")
    answers, sys.stdout = sys.stdout, sys.stderr
    one_thread = os.environ.get("OPENBLAS_NUM_THREADS") == "1"
    if one_thread:
        torch.set_num_threads(1)
    clock, lirpa = time.process_time if one_thread else time.perf_counter, import_lirpa()
    loaded = built = None
    for line in sys.stdin:
        if line != loaded:
            loaded, problem = line, pickle.loads(Path(line.strip()).read_bytes())
            lower, upper = (torch.tensor(side, dtype=torch.float32) for side in problem["box"])
        if (steps := problem["steps"]) or line != built:
            # A model keeps its optimised slopes, so each such run needs a new one.
            built, options = line, {"optimize_bound_args": {"iteration": steps}} if steps else {}
            model = lirpa.BoundedModule(Model(problem["layers"]), lower, options, device="cpu")
        started = clock()
        with torch.set_grad_enabled(bool(steps)):
            box = lirpa.PerturbationLpNorm(norm=np.inf, x_L=lower, x_U=upper)
            x = lirpa.BoundedTensor((lower + upper) / 2, box)
            try:
                low, high = model.compute_bounds(x=(x,), method=METHODS[bool(steps)])
            except AssertionError:  # Its optimiser fails a check of its own on some instances.
                print("null", file=answers, flush=True)
                continue
        answer = {"seconds": clock() - started, "lower": low[0].tolist(), "upper": high[0].tolist()}
        print(json.dumps(answer), file=answers, flush=True)


if __name__ == "__main__":
    main()
