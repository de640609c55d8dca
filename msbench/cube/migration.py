"""Reads the cubes of earlier releases in today's terms.

`migrate` brings an opened cube up to today's format in memory, and growth then stores it so.
Format 1 did not record bounds or what seeds vary, so tables here say what they were. Formats 1 and
2 held secrets and absolute paths, which are masked, and no digests of the data, which stay unknown.
`with_equivalent_versions` lets an old cube keep the runs that today's code would repeat exactly.
"""

from typing import Any

import numpy as np
import xarray as xr

from msbench.cube.attributes import FORMAT, Attributes, DataIdentity, Identity, SeedsVary
from msbench.cube.lookups import checksum, stored_table
from msbench.cube.privacy import masked, masked_message
from msbench.cube.status import LOOKUPS

_DECLARED: list[tuple[dict[str, float], str]] = [
    (
        {"lower_bound": 0.0, "upper_bound": 1.0},
        "balanced_accuracy right_count converged f_score state_accuracy coef_coverage "
        "forecast_coverage accuracy",
    ),
    (
        {"lower_bound": -1.0, "upper_bound": 1.0},
        "ari modularity binary_modularity confidence_correlation",
    ),
    (
        {"lower_bound": 0.0},
        "detection_delay n_states_found n_switches n_true_switches volatility_ratio n_iter "
        "weight_error n_edges n_components_found coef_mse forecast_mse r_hat relative_rmse rmse "
        "mae neighbour_gap k_used",
    ),
    ({"lower_bound": 0.0, "timing": 1}, "seconds ess_per_second"),
]
_MASKED = ("source", "scenario", "identity", "axes", "merged_from")
_TOLD_THE_TRUTH = ("ceiling", "lasso-true-states")

# By task, the generators and algorithms whose versions 1 and 2 agree on the built-in simulations.
# Version 2 changed only how files are read, and how stale days and copied assets are screened.
_VERSIONS_1_AND_2_AGREE = {
    "states": "noh icc aspc icc-published aspc-published jump sparse-jump kmeans gmm hmm",
    "graphs": "mst average-mst pmfg tmfg",
}


def with_equivalent_versions(identity: Identity) -> Identity:
    """Give each built-in of a stored identity the latest version that has the same results."""
    agree = _VERSIONS_1_AND_2_AGREE.get(identity.task, "").split()
    data = identity.data
    # Version 1 dates from format 1, whose cubes have `data` and no `datasets`.
    is_simulated = not identity.datasets and data.seeds_vary == "data" and ":" not in data.generator
    if data.version == 1 and data.generator in agree and not _reads_files(data):
        identity = identity.replace(data=data.replace(version=2))
    # Version 2 of the states' ARI differs only in live studies.
    in_hindsight = identity.evaluation.get("mode") != "live"
    if identity.task == "states" and in_hindsight and identity.metrics.get("ari") == 1:
        identity = identity.replace(metrics=identity.metrics | {"ari": 2})
    agreeing = {k: v for k, v in identity.algorithms.items() if is_simulated and v.method in agree}
    renewed = {k: v.replace(version=2) for k, v in agreeing.items() if v.version == 1}
    return identity.replace(algorithms=identity.algorithms | renewed)


def _reads_files(data: DataIdentity) -> bool:
    return bool(data.files) or "'file " in repr(data.params)


def _seeds_vary(task: str, data: DataIdentity, axes: Any) -> SeedsVary:
    if (task, data.generator) == ("states", "file"):
        return "nothing" if data.params.get("dims") is None and "dims" not in axes else "sample"
    # `noh` only fits the parameters of its simulation to a file.
    if data.generator in ("file", "bundled") or (_reads_files(data) and data.generator != "noh"):
        return "sample"
    return "data"


def migrate(cube: xr.Dataset) -> xr.Dataset:
    """Return a cube, or any selection of one, in the current format. Lazy variables stay lazy."""
    attributes = Attributes.read(cube.attrs)
    if attributes.msbench_format == FORMAT:
        return cube
    if attributes.msbench_format == 1:
        cube = _from_format_1(cube, attributes)
    secrets: set[str] = set()
    attrs = Attributes.read(cube.attrs).replace(msbench_format=FORMAT).as_stored()
    cube = with_masked_labels(cube)
    cube.attrs = attrs | masked({key: attrs[key] for key in _MASKED if key in attrs}, "", secrets)
    before = stored_table(cube, "reason") if "reason" in cube else []
    if (after := [masked_message(text, secrets) for text in before]) != before:
        unmasked = cube
        cube = cube.assign(reason=cube["reason"].assign_attrs(messages=after))
        if {"checksum", *LOOKUPS} <= set(cube.data_vars):  # One that was wrong stays wrong.
            held = cube["checksum"].fillna(0).astype(np.int32)
            cube["checksum"] = held ^ _checksums(unmasked) ^ _checksums(cube)
    return cube


def with_masked_labels(cube: xr.Dataset) -> xr.Dataset:
    texts = {str(k): v.variable for k, v in cube.coords.items() if v.dtype.kind in "OUT"}
    return cube.assign_coords(
        {k: (v.dims, np.array(masked(v.values.tolist(), k), object)) for k, v in texts.items()}
    )


def _checksums(cube: xr.Dataset) -> Any:
    tables = {name: stored_table(cube, name) for name in LOOKUPS}
    return xr.apply_ufunc(
        lambda *codes: checksum(dict(zip(LOOKUPS, codes, strict=True)), tables),
        *(cube[name].variable.fillna(0).astype(np.int16) for name in LOOKUPS),
        dask="parallelized",
        output_dtypes=[np.int32],
        keep_attrs=False,
    )


def _from_format_1(cube: xr.Dataset, attributes: Attributes) -> xr.Dataset:
    identity = attributes.identity
    varies = _seeds_vary(attributes.task, identity.data, cube.coords)
    identity = identity.replace(data=identity.data.replace(seeds_vary=varies))
    cube = cube.assign_coords(seeds_vary=np.array(varies, dtype=object))
    cube.attrs = attributes.replace(identity=identity).as_stored()
    if "method" in cube.coords:
        told = [*_TOLD_THE_TRUTH, *(a.method for a in identity.algorithms.values() if a.sees_truth)]
        sees_truth = np.isin(cube["method"].to_numpy().astype(object), told)
        cube = cube.assign_coords(sees_truth=(cube["method"].dims, sees_truth))
    for declared, names in _DECLARED:
        for name in set(names.split()) & set(cube.data_vars):
            cube[name] = cube[name].assign_attrs(declared)
    if set(LOOKUPS) <= set(cube.data_vars):
        cube["checksum"] = _checksums(cube)
        # Where xarray has joined in another cube's algorithms, their codes index that cube's
        # messages. A wrong checksum makes `lookups.table` refuse them.
        if "algorithm" in cube.coords:
            known = cube["algorithm"].astype(object).isin(identity.algorithm_names)
            cube["checksum"] = cube["checksum"].where(known, cube["checksum"] ^ 1)
    return cube
