"""Scaled dot-product attention as one node. Tensors are [batch, heads, tokens, features]."""

from collections.abc import Mapping
from types import MappingProxyType

import numpy as np

from flowcert_engine.arrays import Mask
from flowcert_engine.network.builder import constant_view
from flowcert_engine.network.importer.arithmetic import add
from flowcert_engine.network.importer.moves import combine, rearrange
from flowcert_engine.network.importer.node import Handler, OnnxNode, Value, real
from flowcert_engine.network.importer.products import matrix_product
from flowcert_engine.network.importer.softmax import without_infinity
from flowcert_engine.network.limits import Unsupported, disputed
from flowcert_engine.network.reals import Reals, reals
from flowcert_engine.network.softmax import softmax
from flowcert_engine.network.views import View


def attention(node: OnnxNode) -> list[Value | None]:
    node.ignore("softmax_precision")
    heads, shared_heads = node.attribute("q_num_heads", 0), node.attribute("kv_num_heads", 0)
    query = _by_head(node, 0, heads)
    key, value = (_with_past(node, _by_head(node, k, shared_heads), 3 + k) for k in (1, 2))
    if query.shape[1] % key.shape[1]:
        raise ValueError("its query heads are not a multiple of its key heads")
    owners = np.arange(query.shape[1]) // (query.shape[1] // key.shape[1])
    keys = real(rearrange(key, lambda x: x[:, owners].swapaxes(2, 3)))
    scale = reals(1) / reals(query.shape[3]).sqrt()
    if "scale" in node.unread and (scale := node.numbers("scale")).value <= 0:
        raise disputed("a scale that is not positive", "a positive one")
    product = matrix_product(node, query, keys) * scale
    stages = [product if isinstance(product, View) else constant_view(product)]
    if (cap := node.numbers("softcap", 0)).value < 0:
        raise disputed("a negative softcap", "a positive one")
    stages.append(
        stages[0] if cap.equals(0) else node.builder.elementwise("Tanh", stages[0] / cap) * cap
    )
    scores, live = _masked(node, stages[1])
    rows = (-1, scores.shape[3])
    weights = softmax(node.builder, scores.reshape(*rows), live.reshape(rows)).reshape(*live.shape)
    y: Value = matrix_product(node, weights, real(rearrange(value, lambda x: x[:, owners])))
    if len(node.value(0).shape) == 3:
        y = rearrange(y, lambda x: x.swapaxes(1, 2).reshape(len(x), x.shape[2], -1))
    shown = [*stages, scores if live.all() else None, weights][
        node.attribute("qk_matmul_output_mode", 0)
    ]
    return [y, key, value, shown][: node.output_count]


def _by_head(node: OnnxNode, position: int, heads: int) -> View | Reals:
    x = node.real(position)
    if len(x.shape) == 4:
        return x
    return real(rearrange(x, lambda a: a.reshape(*a.shape[:2], heads, -1).swapaxes(1, 2)))


def _with_past(node: OnnxNode, x: View | Reals, position: int) -> View | Reals:
    if not node.has(position):
        return x
    return real(combine(node, [node.value(position), x], lambda *parts: np.concatenate(parts, 2)))


def _masked(node: OnnxNode, scores: View) -> tuple[View, Mask]:
    """The scores with any bias added, and the keys that each query attends to."""
    batch, _, queries, keys = scores.shape
    lengths = node.array(6).reshape(batch, 1, 1, 1) if node.has(6) else np.array(keys)
    # A query's place among the keys counts those that were cached before it.
    cached = node.value(4).shape[2] if node.has(4) else lengths - queries if node.has(6) else 0
    ahead = np.arange(keys) - (np.arange(queries)[:, None] + cached)
    left, right = (node.attribute(f"{side}_window_size", -1) for side in ("left", "right"))
    right = 0 if node.attribute("is_causal", 0) else right
    live = (
        (np.arange(keys) < lengths)
        & ((right < 0) | (ahead <= right))
        & ((left < 0) | (-ahead <= left))
    )
    if node.has(3):
        mask = node.value(3)
        if isinstance(mask, View) and node.dtypes[3] != node.dtypes[0]:
            raise Unsupported("Its mask depends on the input. Export it with a constant mask.")
        # A mask that is too short hides the keys past its end.
        live = live & (np.arange(keys) < mask.shape[-1])
        mask = rearrange(mask, lambda x: x[..., np.minimum(np.arange(keys), x.shape[-1] - 1)])
        if isinstance(mask, np.ndarray):
            if mask.dtype != bool:
                raise Unsupported("Its mask holds integers. Export it with truths or floats.")
            live = live & mask
        else:
            bias, hidden = without_infinity(mask) if isinstance(mask, Reals) else (mask, False)
            biased, live = add(node, scores, bias), live & ~np.asarray(hidden)
            assert isinstance(biased, View)
            scores = biased
    return scores, np.broadcast_to(live, scores.shape)


HANDLERS: Mapping[str, Handler] = MappingProxyType({"Attention": attention})
