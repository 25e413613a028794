"""Matrix products, normalisations, recurrent networks and attention."""

import string

from .net import FLOAT, FLOATS, INDICES, Net, Tensor, at_least, recipe, require


@recipe(FLOATS + INDICES, at_least(1), empty=True)
def matmul(n: Net, x: Tensor) -> Tensor:
    batch = n.broadcastable([n.randint(1, 2) if size == 1 else size for size in [1, *x.shape[:-2]]])
    if n.chance(0.3):
        depth = x.shape[-min(2, x.rank)]
        return n.op("MatMul", n.like(x, n.choice([[depth], [*batch, n.randint(1, 4), depth]])), x)
    return n.op("MatMul", x, n.like(x, n.choice([x.shape[-1:], [*batch, x.shape[-1], n.randint(1, 4)]])))


@recipe(FLOATS, [2])
def gemm(n: Net, x: Tensor) -> Tensor:
    flip_a, flip_b, columns = n.flag(), n.flag(), n.randint(1, 5)
    rows, depth = x.shape[:: -1 if flip_a else 1]
    b, c = n.weight(x, [depth, columns][:: -1 if flip_b else 1]), n.weight(x, n.broadcastable([rows, columns]))
    alpha, beta = n.choice([None, 0.5, -2.0]), n.choice([None, 0.0, 0.25])
    return n.op("Gemm", x, b, c if n.opset < 11 else n.maybe(c), transA=flip_a, transB=flip_b, alpha=alpha, beta=beta)


@recipe(FLOATS + INDICES, [1, 2, 3, 4, 5])
def einsum(n: Net, x: Tensor) -> Tensor:
    sizes = dict(zip(string.ascii_lowercase, x.shape + n.ints(2, 1, 3), strict=False))
    terms = [list(sizes)[: x.rank]] + [n.choices(list(sizes), k=n.randint(1, 3)) for _ in range(n.randint(0, 2))]
    result = "->" + "".join(n.some(sorted({label for term in terms for label in term}), least=0))
    others = [n.like(x, [sizes[label] for label in term]) for term in terms[1:]]
    return n.op("Einsum", x, *others, equation=",".join(map("".join, terms)) + n.choice([result, result, ""]))


@recipe(FLOATS, [2, 3, 4, 4, 5, 6])
def batch_norm(n: Net, x: Tensor) -> Tensor:
    scale, bias, mean = (n.weight(x, x.shape[1:2]) for _ in range(3))
    return n.op("BatchNormalization", x, scale, bias, mean, n.weight(x, x.shape[1:2], 0.25, 2), epsilon=n.maybe(0.01))


@recipe(FLOATS, [3, 4, 4, 5])
def instance_norm(n: Net, x: Tensor) -> Tensor:
    scale, bias = (n.weight(x, x.shape[1:2]) for _ in range(2))
    if n.opset >= 21 and n.chance():
        groups = n.choice([each for each in range(1, 9) if x.shape[1] % each == 0])
        return n.op("GroupNormalization", x, scale, bias, num_groups=groups, epsilon=0.01)
    return n.op("InstanceNormalization", x, scale, bias, epsilon=n.maybe(0.01))


@recipe(FLOATS, at_least(1))
def layer_norm(n: Net, x: Tensor) -> Tensor:
    axis = n.axis(x.rank)
    scale, bias = (n.weight(x, n.choice([x.shape[axis:], n.broadcastable(x.shape[axis:])])) for _ in range(2))
    if n.chance(0.3):
        return n.op("RMSNormalization", x, scale, axis=axis, epsilon=n.maybe(0.01))
    return n.keep(n.many("LayerNormalization", n.choice([1, 1, 3]), x, scale, n.maybe(bias), axis=axis, epsilon=0.01))


@recipe(FLOATS, at_least(1))
def other_norm(n: Net, x: Tensor) -> Tensor:
    if x.rank == 4 and n.chance():
        return n.op("LRN", x, size=n.choice([1, 3, 5]), alpha=n.maybe(0.5), beta=n.maybe(0.5), bias=n.maybe(2.0))
    if n.chance(0.3):
        return n.op("MeanVarianceNormalization", x, axes=sorted(n.some(range(x.rank))))
    return n.op("LpNormalization", x, axis=n.maybe(n.axis(x.rank)), p=n.maybe(1))


@recipe(FLOAT, [3])
def recurrent(n: Net, x: Tensor) -> Tensor:
    operator, gates, functions = n.choice([("RNN", 1, 1), ("GRU", 3, 2), ("LSTM", 4, 3)])
    direction, hidden = n.choice([None, "reverse", "bidirectional"]), n.randint(1, 4)
    (steps, batch, width), ways, is_lstm = x.shape, 2 if direction == "bidirectional" else 1, operator == "LSTM"
    results = n.many(
        operator,
        3 if is_lstm else 2,
        x,
        n.weight(x, [ways, gates * hidden, width]),
        n.weight(x, [ways, gates * hidden, hidden]),
        B=n.maybe(n.weight(x, [ways, 2 * gates * hidden])),
        sequence_lens=n.either(n.data([batch], "int32", 1, steps)) if n.chance(0.3) else None,
        initial_h=n.maybe(n.like(x, [ways, batch, hidden], -1, 1)),
        initial_c=n.maybe(n.like(x, [ways, batch, hidden], -1, 1)) if is_lstm else None,
        P=n.weight(x, [ways, 3 * hidden]) if n.chance(0.3) else None,
        hidden_size=hidden,
        direction=direction,
        linear_before_reset=n.flag(),
        activations=n.choices(["Relu", "Sigmoid", "Softsign", "Tanh"], k=ways * functions) if n.chance(0.3) else None,
    )
    return n.keep(results)


@recipe(FLOAT, [4])
def attention(n: Net, x: Tensor) -> Tensor:
    (batch, heads, length, width), seen = x.shape, n.randint(1, 5)
    shared = n.choice([each for each in range(1, heads + 1) if heads % each == 0])
    keys, values = n.like(x, [batch, shared, seen, width], -1, 1), n.like(x, [batch, shared, seen, n.randint(1, 4)])
    mask = n.data(n.choice([[length, seen], [batch, 1, length, seen]]), n.choice(["bool", x.dtype]))
    mask[..., 0] = 1
    options = {"is_causal": n.flag(), "scale": n.maybe(0.25), "softcap": n.choice([None, None, 2.0])}
    return n.op("Attention", x, keys, values, n.maybe(n.either(mask)), **options)


@recipe(FLOAT, [4])
def rotary(n: Net, x: Tensor) -> Tensor:
    batch, _, length, width = x.shape
    require(width % 2 == 0)
    turned, positions = n.randint(1, width // 2), n.maybe(n.either(n.data([batch, length], "int64", 0, 9)))
    cos, sin = (n.weight(x, [10, turned] if positions else [batch, length, turned]) for _ in range(2))
    return n.op("RotaryEmbedding", x, cos, sin, positions, interleaved=n.flag(), rotary_embedding_dim=2 * turned)


@recipe(FLOAT, [3])
def microsoft(n: Net, x: Tensor) -> Tensor:
    row, other = (lambda: n.weight(x, x.shape[-1:])), n.like(x, x.shape)
    calls: list[tuple[str, list[Tensor | None]]] = [
        ("Gelu", []),
        ("QuickGelu", []),
        ("BiasGelu", [row()]),
        ("FastGelu", [n.maybe(row())]),
        ("SkipLayerNormalization", [other, row(), n.maybe(row()), n.maybe(row())]),
        ("SkipSimplifiedLayerNormalization", [other, row(), n.maybe(row())]),
    ]
    operator, operands = n.choice(calls)
    return n.op(f"com.microsoft:{operator}", x, *operands, epsilon=0.01 if "Skip" in operator else None)
