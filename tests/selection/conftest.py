import numpy as np
import pytest

import cfs_sc as cfs
from cfs_sc._selection.training import PanelTrainer


@pytest.fixture(scope="session")
def gate_inputs():
    """The training set, settings, configuration, candidates and head weights of a small selection."""
    captured, train_gates = [], PanelTrainer.train_gates

    def capture_inputs(trainer, *arguments):
        captured.extend([trainer.training_set, trainer.settings, trainer.config, *arguments])
        return train_gates(trainer, *arguments)

    adata = cfs.datasets.simulate(400, 400, 500, programme_size=30, depth=600)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(PanelTrainer, "train_gates", capture_inputs)
        options = {"sample_key": "donor", "cell_type_key": "cell_type", "include": adata.var_names[0], "device": "cpu"}
        cfs.tl.select_genes(adata, "background", inplace=False, **options)
    return captured


@pytest.fixture
def rng():
    return np.random.default_rng(0)
