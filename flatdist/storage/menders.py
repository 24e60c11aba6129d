"""A mender as plain arrays. Its first member is the model's own mixture, and is not repeated."""

from collections.abc import Callable, Mapping
from dataclasses import fields

import numpy as np

from flatdist.columns.encoding import Encoding
from flatdist.columns.schema import Kind, Schema
from flatdist.model.mending.member import CUTOFF, Member
from flatdist.model.mending.mender import Mender
from flatdist.model.mending.scope import Scope
from flatdist.model.mending.support import Support
from flatdist.model.model import Model
from flatdist.storage import mixtures
from flatdist.storage.mixtures import require

PREFIX = "mend."
_OWN = ("weights", "draw_weights", "rare", "n_known", "inflation", "zero_radii", "relations")


def _fields(value: Encoding | Support | Scope) -> dict[str, np.ndarray]:
    return {field.name: getattr(value, field.name) for field in fields(value)}


def _under(prefix: str, arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {
        name.removeprefix(prefix): own for name, own in arrays.items() if name.startswith(prefix)
    }


def to_arrays(mender: Mender) -> dict[str, np.ndarray]:
    arrays = {name: getattr(mender, name) for name in _OWN}
    arrays |= _fields(mender.support) | _fields(mender.scope)
    for m, member in enumerate(mender.members[1:], 1):
        own = _fields(member.encoding) | mixtures.to_arrays(member.mixture)
        own["warped"] = np.array(member.schema.skewed.any())
        arrays |= {f"{m}.{name}": array for name, array in own.items()}
    return {PREFIX + name: array for name, array in arrays.items()}


def from_arrays(
    arrays: Mapping[str, np.ndarray],
    model: Model,
    read_encoding: Callable[[Mapping[str, np.ndarray], Schema], Encoding],
) -> Mender:
    """Invert `to_arrays`, or raise ValueError."""
    arrays, schema = _under(PREFIX, arrays), model.schema
    weights, draw_weights, rare, n_known, inflation, radii, relations = (
        arrays[n].astype(float) for n in _OWN
    )
    support, scope = _support(arrays, schema), _scope(arrays, schema)
    require(weights.ndim == 1 and weights.shape == draw_weights.shape)
    require(
        np.allclose([weights.sum(), draw_weights.sum()], 1) and rare.shape == (len(model.mixture),)
    )
    require(n_known.shape == inflation.shape == support.whole.shape)
    require(radii.shape == (len(weights), len(n_known)))
    for array in (weights, draw_weights, n_known, inflation, radii):
        require(np.isfinite(array).all() and (array >= 0).all())
    require(relations.shape[1:] == (len(n_known) + 1,) and np.isfinite(relations).all())
    members = [Member(schema, model.encoding, model.mixture, support)]
    for m in range(1, len(weights)):
        own = _under(f"{m}.", arrays)
        own_schema = schema if own["warped"] else schema.unwarped()
        encoding, mixture = read_encoding(own, own_schema), mixtures.from_arrays(own)
        require(mixture.factors.centres.shape[1] == len(encoding.columns))
        require(mixture.levels.shape[1] == len(encoding.levels) + 1)
        members.append(Member(own_schema, encoding, mixture, support, CUTOFF))
    rest = n_known, inflation, radii, relations
    return Mender(tuple(members), weights, draw_weights, scope, rare > 0, *rest)


def _support(arrays: Mapping[str, np.ndarray], schema: Schema) -> Support:
    limits, points, holes = (
        np.ascontiguousarray(arrays[name], float) for name in ("limits", "points", "holes")
    )
    whole, starts, n = (
        arrays["whole"].astype(bool),
        arrays["starts"].astype(np.int64),
        len(schema.features),
    )
    require(
        limits.shape == holes.shape == (2, n) and whole.shape == (n,) and starts.shape == (n + 1,)
    )
    require(starts[0] == 0 and (np.diff(starts) >= 0).all() and points.shape == (starts[-1],))
    require(np.isfinite(limits).all() and (limits[0] <= limits[1]).all())
    owners = np.repeat(np.arange(n), np.diff(starts))
    require((limits[0, owners] <= points).all() and (points <= limits[1, owners]).all())
    require(((points[1:] > points[:-1]) | (np.diff(owners) > 0)).all())
    for f, column in enumerate(schema.features):
        if column.levels or column.kind == Kind.CATEGORY:
            require(whole[f] and limits[0, f] >= 0 and limits[1, f] <= len(column.levels) - 1)
    require(((holes[0] >= holes[1]) | (limits[0] <= holes[0]) & (holes[1] <= limits[1])).all())
    return Support(limits, whole, starts, points, holes)


def _scope(arrays: Mapping[str, np.ndarray], schema: Schema) -> Scope:
    fillable, pairs = arrays["fillable"].astype(bool), arrays["pairs"].astype(np.int64)
    ranges = arrays["ranges"].astype(float)
    require(fillable.shape == (len(schema.columns),))
    require(pairs.shape == ranges.shape == (len(pairs), 2) and (ranges[:, 0] <= ranges[:, 1]).all())
    require(((pairs >= 0) & (pairs < len(schema.features))).all())
    return Scope(fillable, pairs, ranges)
