"""The direction of L-BFGS (Nocedal, 1980), by its two-loop recursion."""

from collections.abc import Callable, Sequence

from careveil.arrays import Floats


def direction(
    gradient: Floats, pairs: Sequence[tuple[Floats, Floats]], conditioned: Callable[[Floats], Floats] = lambda it: it
) -> Floats:
    """Where to move, in the shape of `gradient`.

    `pairs` are the latest moves, oldest first, each with what it did to the gradient; their product must be positive.
    `conditioned` multiplies a flat vector by a guess at the inverse of the Hessian.
    """
    found, shares = -gradient.ravel(), []
    for move, change in reversed(pairs):
        shares.append(move @ found / (move @ change))
        found = found - shares[-1] * change
    found = conditioned(found)
    if pairs:
        move, change = pairs[-1]
        found *= move @ change / (change @ conditioned(change))
    for (move, change), share in zip(pairs, reversed(shares), strict=True):
        found += (share - change @ found / (move @ change)) * move
    return found.reshape(gradient.shape)
