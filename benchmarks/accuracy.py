"""Accuracy of the paper's methods, and of the default with each of its stages removed."""

import argparse
import warnings
from functools import partial
from unittest.mock import patch

import pandas as pd
import scanpy as sc

import cfs_sc as cfs
from cfs_sc._config import ModelConfig, use_config

from common import protocol, scorecard, show

TRIALS = "known_genes silenced small_target poor_lane unequal_responses one_type_unlabelled one_type_labelled"
# Every row but the first also leaves the gates out, so compare it with the second.
STAGES = {
    "nothing": ModelConfig(),
    "gates": ModelConfig(),
    "depth": ModelConfig(match_depth=False),
    "states": ModelConfig(compare_within_states=False),
    "programmes": ModelConfig(use_programs=False),
    "rare": ModelConfig(use_rare_components=False),
    "subtypes": ModelConfig(subtype_count=1),
    "evidence": ModelConfig(require_evidence=False),
}


def task_scores(tasks: tuple[str, ...], **options: object) -> pd.Series:
    card = scorecard()
    return pd.Series({task: card.score(card.load(task), card.cfs_selector(**options))[0] for task in tasks})


def without(stage: str) -> pd.Series:
    cohorts, trials = protocol("cohorts"), protocol("trials")
    select = partial(cfs.tl.select_genes, training=None if stage == "nothing" else cfs.Training(steps=0))
    with use_config(STAGES[stage]), patch.object(cfs.tl, "select_genes", select):
        runs = cohorts.run({name: cohorts.load(name) for name in cohorts.STUDIES}, [20], ["cfs_sc"])
        subtypes = task_scores(scorecard().TASKS[:6])
        failed = [name for name in TRIALS.split() if not trials.TRIALS[name]()[0]]
    scores = {"disease": runs["disease"].mean(), "five tasks": subtypes[:5].mean(), "mice": subtypes["mice"]}
    return pd.Series({name: round(score, 3) for name, score in scores.items()} | {"failed": " ".join(failed)})


def paper() -> None:
    for method in ("pretrained", "gates", "joint", "stop_gradient"):
        show(method, task_scores(scorecard().TASKS, method=method))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=[*STAGES, "paper"], help=", ".join([*STAGES, "paper"]))
    warnings.simplefilter("ignore", cfs.NoContrastWarning)
    sc.settings.verbosity = "error"
    for part in parser.parse_args().parts:
        paper() if part == "paper" else print(f"Without {part}: {without(part).to_dict()}", flush=True)
