"""Finds the images at the densest places of one class."""

import warnings
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import torch
from sklearn.cluster import HDBSCAN, KMeans
from sklearn.decomposition import PCA
from sklearn.preprocessing import StandardScaler

from ...harness import BadInput
from .settings import Discovery

_SHRINK = 0.75


@dataclass(frozen=True, eq=False)
class _Cluster:
    members: np.ndarray
    representative: int


def discover(latents: Any, count: int, settings: Discovery | None = None, seed: int = 0) -> list[int]:
    """Return the rows of `count` different members of `latents` (n, ...), each from a dense region of its own."""
    settings = settings or Discovery()
    rows, flat = _distinct(latents, count)
    if len(rows) == count:
        return rows.tolist()
    points = _reduce(flat, settings, seed)
    clusters = _enough_clusters(points, count, settings.min_cluster_size, seed)
    largest = sorted(clusters, key=lambda cluster: -len(cluster.members))[:count]
    return [int(rows[cluster.representative]) for cluster in largest]


def k_means_members(latents: Any, count: int, seed: int = 0) -> list[int]:
    """The baseline: return the rows nearest to `count` k-means centers."""
    rows, flat = _distinct(latents, count)
    return [int(rows[cluster.representative]) for cluster in _k_means(flat, np.arange(len(flat)), count, seed)]


def _distinct(latents: Any, count: int) -> tuple[np.ndarray, np.ndarray]:
    flat = np.asarray(latents, dtype=np.float32)
    flat = flat.reshape(len(flat), int(np.prod(flat.shape[1:])))
    if not np.isfinite(flat).all():
        raise BadInput("the latents hold values that are not finite.")
    rows = np.array(list({hash(row.tobytes()): index for index, row in enumerate(flat)}.values()), dtype=int)
    if not 1 <= count <= len(rows):
        raise BadInput(f"cannot choose {count} of {len(rows)} different images.")
    return rows, flat[rows]


def _reduce(flat: np.ndarray, settings: Discovery, seed: int) -> np.ndarray:
    standard = StandardScaler().fit_transform(flat)
    # UMAP's spectral start needs two more samples than dimensions.
    dimensions = min(settings.dimensions, len(flat) - 2, flat.shape[1])
    if dimensions < 2:
        return standard
    if settings.reduction == "pca":
        return PCA(dimensions, random_state=seed).fit_transform(standard)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ImportWarning)
        from umap.umap_ import UMAP
    neighbors = min(settings.neighbors, len(flat) - 1)
    umap = UMAP(neighbors, dimensions, min_dist=0, random_state=seed, n_jobs=1, compatibility_layout=True)
    threads, points = torch.get_num_threads(), umap.fit_transform(standard)
    # UMAP leaves OpenMP with a thread for each core, which slows torch severalfold on a busy machine.
    torch.set_num_threads(threads)
    return np.asarray(points)


def _enough_clusters(points: np.ndarray, count: int, minimum: int, seed: int) -> list[_Cluster]:
    everything = np.arange(len(points))
    clusters = _dense(points, everything, minimum)
    outliers = np.setdiff1d(everything, [member for cluster in clusters for member in cluster.members])
    clusters = _split_up_to(points, clusters, count, minimum)
    missing = count - len(clusters)
    if missing > 0 and len(outliers) >= missing * (5 if count <= 10 else 3 if count <= 50 else 1):
        return clusters + _k_means(points, outliers, missing, seed)
    while len(clusters) < count and minimum > 2:
        minimum = max(2, int(minimum * _SHRINK))
        clusters = _split_up_to(points, clusters, count, minimum)
    return clusters if len(clusters) >= count else _k_means(points, everything, count, seed)


def _dense(points: np.ndarray, members: np.ndarray, minimum: int) -> list[_Cluster]:
    if len(members) < max(4, 2 * minimum):
        return []
    # scikit-learn counts the point itself, so this is the paper's 3.
    found = HDBSCAN(min_cluster_size=minimum, min_samples=4, copy=True).fit(points[members])  # pyright: ignore[reportArgumentType]
    clusters = []
    for label in range(found.labels_.max() + 1):
        inside = found.labels_ == label
        # Many members share the highest probability.
        core = members[inside & (found.probabilities_ == found.probabilities_[inside].max())]
        clusters.append(_Cluster(members[inside], _central(points, core)))
    return clusters


def _split_up_to(points: np.ndarray, clusters: list[_Cluster], count: int, minimum: int) -> list[_Cluster]:
    """Halve the largest cluster that has dense parts, until there are `count` clusters or none has."""
    waiting, whole = list(clusters), []
    while waiting and len(waiting) + len(whole) < count:
        largest = max(waiting, key=lambda cluster: len(cluster.members))
        waiting.remove(largest)
        if halves := _halves(points, largest.members, minimum):
            waiting += halves
        else:
            whole.append(largest)
    return waiting + whole


def _halves(points: np.ndarray, members: np.ndarray, minimum: int) -> list[_Cluster]:
    parts = sorted(_dense(points, members, minimum), key=lambda part: -len(part.members))[:3]
    starts = [points[[a.representative, b.representative]] for a, b in combinations(parts, 2)]
    fits = [KMeans(2, init=start, n_init=1).fit(points[members]) for start in starts]  # pyright: ignore[reportArgumentType]
    return _grouped(points, members, min(fits, key=lambda fit: fit.inertia_ or 0).labels_) if fits else []


def _k_means(points: np.ndarray, members: np.ndarray, count: int, seed: int) -> list[_Cluster]:
    labels = KMeans(count, n_init=3, random_state=seed).fit_predict(points[members])  # pyright: ignore[reportArgumentType]
    if len(clusters := _grouped(points, members, labels)) < count:
        raise BadInput(f"the images are too much alike to form {count} groups.")
    return clusters


def _grouped(points: np.ndarray, members: np.ndarray, labels: Any) -> list[_Cluster]:
    groups = [members[labels == label] for label in np.unique(labels)]
    return [_Cluster(group, _central(points, group)) for group in groups]


def _central(points: np.ndarray, members: np.ndarray) -> int:
    return int(members[np.linalg.norm(points[members] - points[members].mean(0), axis=1).argmin()])
