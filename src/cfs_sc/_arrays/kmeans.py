"""k-means from greedy k-means++ starts.

Importing `sklearn.cluster` takes 0.8 s of CPU time, and scipy's k-means has no greedy start.
"""

import numpy as np

from .codes import combine_codes

MAX_ITERATIONS = 20
TOLERANCE = 1e-4  # of the points' variance


def cluster_points(
    points: np.ndarray, count: int, rng: np.random.Generator, train_mask: np.ndarray | None = None, restarts: int = 1
) -> np.ndarray:
    """Fit k-means on the points of `train_mask`, and return the cluster of every point."""
    if count < 2:
        return np.zeros(len(points), int)
    random_state = np.random.RandomState(int(rng.integers(2**31)))
    points = points.astype(np.float32)
    points -= (points if train_mask is None else points[train_mask]).mean(axis=0)
    train = points if train_mask is None else points[train_mask]
    runs = [_run_lloyd(train, _initialize_centers(train, count, random_state)) for _ in range(restarts)]
    return combine_codes(
        find_nearest_centers(
            points, min(runs, key=lambda centers: _compute_relative_distances(train, centers).min(axis=1).sum())
        )
    )


def find_nearest_centers(points: np.ndarray, centers: np.ndarray) -> np.ndarray:
    """Return the closest center to each point."""
    return _compute_relative_distances(points, centers).argmin(axis=1)


def _compute_relative_distances(points: np.ndarray, centers: np.ndarray) -> np.ndarray:
    """Return the squared distances to the centers, minus each point's squared norm."""
    return np.square(centers).sum(axis=1) - points @ (2 * centers.T)


def _initialize_centers(points: np.ndarray, count: int, random_state: np.random.RandomState) -> np.ndarray:
    """Propose a few points far from the current centers, and add the one that lowers the inertia most."""
    norms = np.square(points).sum(axis=1)
    centers, distances, proposals = (
        [],
        np.full(len(points), np.inf),
        np.array([int(random_state.random_sample() * len(points))]),
    )
    while True:
        new_distances = np.minimum(
            distances, np.maximum(_compute_relative_distances(points, points[proposals]).T + norms, 0)
        )
        best = new_distances.sum(axis=1).argmin()
        centers.append(points[proposals[best]])
        if len(centers) == count:
            return np.array(centers)
        distances = new_distances[best]
        proposals = np.searchsorted(
            np.cumsum(distances)[:-1], random_state.random_sample(2 + int(np.log(count))) * distances.sum()
        )


def _run_lloyd(points: np.ndarray, centers: np.ndarray) -> np.ndarray:
    """Run Lloyd's iterations. A center without points does not move."""
    threshold = TOLERANCE * points.var(axis=0).mean()
    for _ in range(MAX_ITERATIONS):
        members = np.eye(len(centers), dtype=points.dtype)[find_nearest_centers(points, centers)]
        sizes, previous = members.sum(axis=0)[:, None], centers
        centers = np.divide(members.T @ points, sizes, out=centers.copy(), where=sizes > 0)
        if np.square(centers - previous).sum() <= threshold:
            break
    return centers
