"""Finds out from a cube's digests where its seeds all give the same data."""

from dataclasses import replace

import numpy as np

from msbench.cube.attributes import Identity, SeedsVary
from msbench.cube.contents import differ
from msbench.cube.layout import Layout
from msbench.cube.status import DIGEST
from msbench.cube.store import Store

_SEEDS_COMPARED = 32


def with_seeds_vary(layout: Layout, found: dict[str, SeedsVary]) -> Layout:
    data = layout.identity.all_data
    changed = {label: data[label].replace(seeds_vary=varies) for label, varies in found.items()}
    return replace(layout, identity=layout.identity.with_data(data | changed))


def with_seeds_compared(layout: Layout, store: Store, declared: Identity) -> Layout:
    """Wherever several seeds have a digest, they vary as `declared` or not at all."""
    markets = np.fmax.reduce(store[DIGEST][:_SEEDS_COMPARED], axis=-1)
    compared = np.isfinite(markets).sum(axis=0) > 1
    same = compared & ~differ(DIGEST, np.fmin.reduce(markets), np.fmax.reduce(markets))
    found: dict[str, SeedsVary] = {}
    for label, data in declared.all_data.items():
        cells = layout.axes["dataset"].index(label) if label else ()
        if compared[cells].any():
            found[label] = "nothing" if same[cells].any() else data.seeds_vary
    return with_seeds_vary(layout, found)
