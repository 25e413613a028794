"""Operators that work along whole axes."""

from .net import ANY, FLOATS, INDICES, NUMBERS, Net, Tensor, at_least, recipe, require


def reduced(n: Net, operator: str, x: Tensor) -> Tensor:
    axes = n.axes(x.rank) if x.rank and n.chance(0.8) else None
    return n.op(operator, x, axes=axes, keepdims=n.flag(), noop_with_empty_axes=n.flag())


@recipe(NUMBERS, empty=True)
def reduce_sum(n: Net, x: Tensor) -> Tensor:
    return reduced(n, n.choice(["ReduceL1", "ReduceProd", "ReduceSum", "ReduceSumSquare"]), x)


@recipe(ANY)
def reduce_extreme(n: Net, x: Tensor) -> Tensor:
    return reduced(n, n.choice(["ReduceMax", "ReduceMin"]), x)


@recipe(FLOATS + INDICES)
def reduce_mean(n: Net, x: Tensor) -> Tensor:
    return reduced(n, n.choice(["ReduceL2", "ReduceMean"]), x)


@recipe(FLOATS)
def reduce_log(n: Net, x: Tensor) -> Tensor:
    return reduced(n, "ReduceLogSumExp", x) if n.chance() else reduced(n, "ReduceLogSum", n.op("Abs", x))


@recipe(NUMBERS, at_least(1))
def arg_extreme(n: Net, x: Tensor) -> Tensor:
    operator = n.choice(["ArgMax", "ArgMin"])
    return n.op(operator, x, axis=n.maybe(n.axis(x.rank)), keepdims=n.flag(), select_last_index=n.flag())


@recipe(NUMBERS, at_least(1), empty=True)
def cumulative(n: Net, x: Tensor) -> Tensor:
    axis = n.constant(n.axis(x.rank), n.choice(INDICES))
    return n.op(n.choice(["CumSum", "CumSum", "CumProd"]), x, axis, exclusive=n.flag(), reverse=n.flag())


@recipe(NUMBERS, at_least(1))
def top_k(n: Net, x: Tensor) -> Tensor:
    axis = n.axis(x.rank)
    k = n.randint(1, x.shape[axis])
    return n.keep(n.many("TopK", 2, x, k=k, K=[k], axis=axis, largest=n.flag()))


@recipe(FLOATS, at_least(1), empty=True)
def softmax(n: Net, x: Tensor) -> Tensor:
    axis = n.axis(x.rank) if x.rank < 2 or n.chance(0.8) else None
    return n.op(n.choice(["Hardmax", "LogSoftmax", "Softmax", "Softmax"]), x, axis=axis)


@recipe(FLOATS, [2, 3, 4, 5])
def loss(n: Net, x: Tensor) -> Tensor:
    classes = x.shape[1]
    labels = n.either(n.data([x.shape[0], *x.shape[2:]], n.choice(INDICES), 0, classes - 1), constant=0.2)
    weights, ignored = n.maybe(n.like(x, [classes], 0.25, 2)), n.maybe(n.randrange(classes))
    require((labels.value != ignored).any(), "a mean of nothing is undefined")
    operator = n.choice(["NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"])
    return n.op(operator, x, labels, weights, ignore_index=ignored, reduction=n.choice([None, "none", "sum"]))


@recipe(FLOATS, [2, 3, 4])
def fourier(n: Net, x: Tensor) -> Tensor:
    is_real = n.chance()
    signal = n.op("Unsqueeze", x, axes=[x.rank])
    if not is_real:
        signal = n.op("Concat", signal, n.like(x, signal.shape), axis=-1)
    onesided, length = int(is_real and n.chance()), n.maybe(n.randint(2, 9))
    inverse = int(not onesided and n.chance())
    return n.op("DFT", signal, axis=n.randint(1, x.rank - 1), dft_length=length, onesided=onesided, inverse=inverse)
