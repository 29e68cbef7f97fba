"""A CUDA GPU beside the CPU of the same machine: speed and accuracy. Linux only."""

import argparse
import multiprocessing
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from unittest.mock import patch

import anndata as ad
import numpy as np
import pandas as pd
import torch
from threadpoolctl import threadpool_limits

import cfs_sc as cfs
from cfs_sc._selection.training import PanelTrainer
from cfs_sc._settings import METHODS

from accuracy import task_scores
from common import protocol, scorecard, show, side_by_side
from processes import COVID, SELECT, run

DEVICES = ("cpu", "cuda", "auto")
CALLS = {
    "default": {},
    "pretrained": {"method": "pretrained"},
    "gates": {"method": "gates"},
    "gates, 300 genes": {"method": "gates", "n_genes": 300},
}


def on_each_device(adata: ad.AnnData, repeats: int, **options: object) -> pd.Series:
    select = partial(cfs.tl.select_genes, adata, "background", **options)
    return side_by_side({device: partial(select, device=device) for device in DEVICES}, repeats)


def warm() -> pd.DataFrame:
    """Time covid in a running process."""
    adata = ad.read_h5ad(COVID)
    return pd.DataFrame({name: on_each_device(adata, 3, **options) for name, options in CALLS.items()}).T


def time_training() -> pd.Series:
    """Time only the simulation and the training of a 300-gene panel. The CPU trains on one thread."""
    adata, durations = ad.read_h5ad(COVID), []

    def add_timer(method: Callable) -> Callable:
        def run_timed(trainer: PanelTrainer, *arguments: object) -> object:
            start, result = time.perf_counter(), method(trainer, *arguments)
            durations.append((trainer.device.type, method.__name__, time.perf_counter() - start))
            return result

        return run_timed

    timers = {name: add_timer(getattr(PanelTrainer, name)) for name in ("train_gates", "train_readout")}
    with patch.multiple(PanelTrainer, **timers):
        for device in ("cpu", "cuda") * 3:
            cfs.tl.select_genes(adata, "background", sample_key=False, n_genes=300, device=device)
    table = pd.DataFrame(durations, columns=["device", "phase", "seconds"])
    return table.pivot_table("seconds", "phase", "device", "median").sum()


def cold() -> pd.DataFrame:
    """Time covid in whole processes."""
    rows = [
        {"method": method, "device": device}
        | run(["-c", SELECT.format(f"method={method!r}, device={device!r}"), COVID], COVID)
        for _ in range(3)
        for method in ("salient", "pretrained")
        for device in DEVICES
    ]
    return pd.DataFrame(rows).pivot_table("seconds", "method", "device", "median", sort=False)


def million_cells() -> ad.AnnData:
    """Draw covid cells with replacement. They take 10 GB."""
    covid = ad.read_h5ad(COVID)
    rows = np.random.default_rng(0).integers(covid.n_obs, size=1_000_000)
    return ad.AnnData(covid.X[rows], covid.obs.iloc[rows].reset_index(drop=True).rename(index=str), covid.var)


def million() -> pd.Series:
    return on_each_device(million_cells(), 5)


def score(measure: str, study: str, setting: int | str, device: str) -> float:
    """Score a panel size in a cohort's new patients, or a method on a task."""
    torch.set_num_threads(1)
    select = partial(cfs.tl.select_genes, device=device)
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"), patch.object(cfs.tl, "select_genes", select):
        if measure == "cohorts":
            cohorts = protocol("cohorts")
            return cohorts.score(cohorts.load(study), cohorts.cfs_sc, setting)["disease"]
        return task_scores((study,), method=setting)[study]


def accuracy() -> pd.DataFrame:
    cases = [("cohorts", study, size) for study in protocol("cohorts").STUDIES for size in (20, 100)]
    cases += [("tasks", task, method) for task in scorecard().TASKS for method in METHODS]
    runs = pd.DataFrame([(*case, device) for case in cases for device in ("cpu", "cuda")])
    runs.columns = ["measure", "study", "setting", "device"]
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
        runs["score"] = list(pool.map(score, *(runs[name] for name in runs)))
    scores = runs.pivot_table("score", ["measure", "setting", "study"], "device", sort=False)
    show("Each study", scores)
    scores["largest gap"] = (scores["cuda"] - scores["cpu"]).abs()
    return scores.groupby(["measure", "setting"], sort=False).agg({"cpu": "mean", "cuda": "mean", "largest gap": "max"})


if __name__ == "__main__":
    parts = {"training": time_training, "warm": warm, "cold": cold, "million": million, "accuracy": accuracy}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    warnings.simplefilter("ignore", cfs.NoContrastWarning)
    print(torch.cuda.get_device_name(), torch.__version__)
    for part in parser.parse_args().parts:
        show(part, parts[part]())
