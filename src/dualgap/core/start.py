"""What one solve hands on to the next: by `warm_start`, along a path, or through a checkpoint."""

from __future__ import annotations

import zlib
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from dualgap._support.arrays import Floats
from dualgap.proof.kernel_risk import Witness

if TYPE_CHECKING:
    from dualgap.core.instance import Instance

_HEADER = 4


class Start(NamedTuple):
    """`coef` has a row for each row of the data. The `notes` have the rest of an earlier answer,
    whose coefficients and multipliers are to be multiplied by `growth`.
    """

    coef: Floats
    notes: Floats | None = None
    growth: float = 1.0

    def scaled(self, factor: float) -> Start:
        return Start(factor * self.coef, self.notes, factor * self.growth)

    def witness(self, instance: Instance) -> Witness | None:
        """The earlier answer in this problem's units, if it was for the same rows and variables."""
        if self.notes is None or len(self.notes) < _HEADER:
            return None
        header, rest = np.split(self.notes, [_HEADER])
        if not np.array_equal(header, _header(instance, is_layered=header[-1] < 0)):
            return None
        coef, x, z = np.split(rest, np.cumsum(header[1:3]).astype(int))
        if header[-1] < 0:
            return Witness(self.growth * coef, x, None, z) if len(z) == -1 - header[-1] else None
        risk = instance.risk
        if len(x) != len(risk.q) or len(z) not in (0, len(risk.b)):
            return None
        return risk.from_written(
            Witness(self.growth * coef, x, self.growth * z if len(z) else None)
        )


def notes_of(instance: Instance, witness: Witness | None) -> Floats | None:
    """A witness as one array, in the primal's own units, which do not change with its parameters."""
    if witness is None:
        return None
    if witness.plane is not None:
        header = _header(instance, is_layered=True)
        return np.concatenate([header, witness.coef, witness.x, witness.plane])
    written = instance.risk.to_written(witness)
    z = np.zeros(0) if written.z is None else written.z
    return np.concatenate([_header(instance, is_layered=False), written.coef, written.x, z])


def _header(instance: Instance, *, is_layered: bool) -> Floats:
    """What a problem must share with another for the notes to mean the same: its rows, and the sizes
    of the coefficients, of x and of the dual point. A plane's size n is given as −1 − n.
    """
    rows = zlib.crc32(instance.kept.astype("<i8").tobytes())
    if not is_layered:
        return np.array(
            [rows, instance.risk.size, len(instance.risk.q), len(instance.risk.b)], float
        )
    if (risk := instance.layered) is None:
        return np.zeros(_HEADER)
    sizes = risk.size, risk.terms.leading_size - risk.size, -1 - len(risk.layers.constant)
    return np.array([rows, *sizes], float)
