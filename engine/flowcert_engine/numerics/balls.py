"""An L1 or L2 ball in floats: the points that it holds, and the half-spaces that hold it.

A bound uses a ball as one more row. For any direction g, Hoelder's inequality gives
g.x <= g.centre + |g * radii|_q on the ball, with q the dual norm, so that

    c.x >= (c + g).x - support(g),

and the right side is linear on the box. `tangent` proposes the g that makes this tight, and only
`support` needs to be rigorous.
"""

from dataclasses import dataclass

import numpy as np

from flowcert_engine.arrays import Floats, Mask
from flowcert_engine.numerics.rounding import TINY, down, gamma, inflate

BISECTIONS = 24
# The multiplier is sought within this many octaves either way of the one that ignores the box.
OCTAVES = 24


@dataclass(frozen=True, eq=False)
class FloatBall:
    """|(x - centre) / radii|_power <= 1, with the true centre within `error` of this one.

    An input that the ball does not limit has an infinite radius. None has a radius of 0.
    """

    centre: Floats
    error: Floats
    radii: Floats
    power: int

    def norm(self, x: Floats) -> Floats:
        """[..., 1] from [..., n]. It is at most 1 inside, up to rounding."""
        scaled = (x - self.centre) / self.radii
        return np.asarray(np.linalg.norm(scaled, self.power, axis=-1, keepdims=True))

    def support(self, directions: Floats) -> Floats:
        """[...]: an upper bound on g.x over the ball, for each of directions[..., n]."""
        size, count = np.abs(directions), len(self.centre)
        with np.errstate(invalid="ignore", over="ignore"):
            reach = np.where(size == 0, 0, size * self.radii)
            # What underflow takes from the squares is under TINY.
            squares = inflate((reach * reach).sum(axis=-1), 3 * count)
            dual = reach.max(axis=-1) if self.power == 1 else np.sqrt(squares)
            slack = inflate(dual + size @ self.error, count + 2)
            total = directions @ self.centre + slack
            total += gamma(count + 4) * (size @ np.abs(self.centre) + slack) + TINY
        return np.where(np.isnan(total), np.inf, total)

    @np.errstate(all="ignore")
    def normal(self, x: Floats) -> Floats:
        """A direction whose half-space leaves out x, if x is outside."""
        offset = (x - self.centre) / self.radii
        return np.asarray((offset if self.power == 2 else np.sign(offset)) / self.radii)

    @np.errstate(all="ignore")
    def misses(self, lower: Floats, upper: Floats) -> Mask:
        """Which of the boxes [..., n] surely lie outside, by the normal at their nearest point."""
        normals = self.normal(np.clip(self.centre, lower, upper))
        terms = normals * np.where(normals > 0, lower, upper)
        error = gamma(len(self.centre) + 2) * np.abs(terms).sum(axis=-1) + TINY
        return np.asarray(down(terms.sum(axis=-1) - error) > self.support(normals))

    @np.errstate(all="ignore")
    def tangent(
        self, costs: Floats, lower: Floats, upper: Floats, bisections: int = BISECTIONS
    ) -> tuple[Floats, Floats]:
        """For the least of costs[..., n] . x on a box within the ball: g, and the x attaining it.

        The Lagrangian separates by input, and the norm of its minimiser falls as the multiplier
        rises, so the multiplier is found by bisection.
        """
        limited = np.isfinite(self.radii)
        radii = np.where(limited, self.radii, 0)
        corner, pull = np.where(costs > 0, lower, upper), costs * radii
        dual = np.linalg.norm(pull, 2 if self.power == 2 else np.inf, axis=-1, keepdims=True) + TINY

        def minimiser(multiplier: Floats) -> Floats:
            if self.power == 2:
                x = self.centre - pull * radii / multiplier
            else:
                x = np.where(np.abs(pull) > multiplier, corner, self.centre)
            return np.where(limited, np.clip(x, lower, upper), corner)

        low, high = dual * 2.0**-OCTAVES, dual * 2.0**OCTAVES
        for _ in range(bisections):
            middle = np.sqrt(low) * np.sqrt(high)
            outside = self.norm(minimiser(middle)) > 1
            low, high = np.where(outside, middle, low), np.where(outside, high, middle)
        x = minimiser(high)
        offset, most = (x - self.centre) / self.radii, high / self.radii
        if self.power == 2:
            return most * offset, x
        # The budget that is left goes to the inputs that the lower multiplier would move.
        beyond = minimiser(low)
        share = (1 - self.norm(x)) / (self.norm(beyond) - self.norm(x))
        directions = np.where(offset == 0, np.clip(-costs, -most, most), most * np.sign(offset))
        return directions, x + np.clip(np.nan_to_num(share), 0, 1) * (beyond - x)

    @np.errstate(all="ignore")
    def project(self, x: Floats, lower: Floats, upper: Floats, room: float = 0.0) -> Floats:
        """The nearest point of the box whose norm is at most 1 - room, or its least if none is."""
        limited = np.isfinite(self.radii)
        radii = np.where(limited, self.radii, 0)

        def shrunk(share: Floats) -> Floats:
            offset = x - self.centre
            if self.power == 2:
                offset = offset * (1 - share)
            else:
                largest = np.abs(offset / self.radii).max(axis=-1, keepdims=True)
                offset = np.sign(offset) * np.maximum(np.abs(offset) - share * largest * radii, 0)
            return np.clip(np.where(limited, self.centre + offset, x), lower, upper)

        clipped = np.clip(x, lower, upper)
        inside = self.norm(clipped) <= 1 - room
        low, high = np.zeros(inside.shape), np.ones(inside.shape)
        for _ in range(0 if inside.all() else BISECTIONS):
            middle = (low + high) / 2
            outside = self.norm(shrunk(middle)) > 1 - room
            low, high = np.where(outside, middle, low), np.where(outside, high, middle)
        return np.where(inside, clipped, shrunk(high))
