"""Every hyperparameter of the model. docs/method.md describes the stages that use them."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

# The smallest group that is accepted, and the pseudocount that downweights small samples. It is not a field of
# `ModelConfig`, because it also defines which input is valid.
MIN_CELL_COUNT = 20


@dataclass(frozen=True, kw_only=True)
class ModelConfig:
    """The hyperparameters of a selection. An ablation is an instance with other values."""

    # Depth matching
    match_depth: bool = True  # otherwise a difference in depth appears as a difference in expression
    reference_depth_quantile: float = 0.15  # samples are downsampled to a low quantile, which ignores one outlier

    # Embedding
    variable_gene_count: int = 2000  # scanpy's convention
    max_sampling_variance: float = 0.6  # the Poisson variance of log counts follows the mean up to this value
    min_sampling_variance: float = 0.03  # keeps nearly undetected genes from ranking as variable
    component_count: int = 30  # resolves the main cell types and programs
    min_cells_per_component: int = 4  # with fewer, the smaller group's covariance is mostly noise
    power_iterations: int = 3  # the leading components converge quickly
    use_rare_components: bool = True  # a state in 1% of the cells is below the noise of log values
    rare_power_iterations: int = 7  # the spectrum of Pearson residuals is flatter
    residual_range: tuple[float, float] = (2.0, 12.0)  # lower residuals are noise, and higher ones would dominate
    residual_variance_offset: float = 0.3  # bounds the residuals of genes with a tiny expected count
    residual_gene_damping: float = 150.0  # so that no single gene makes a component
    residual_cell_damping: float = 0.3  # likewise for a cell, relative to the median cell

    # States
    state_count: int = 16  # more than most tissues have types, so that each state is homogeneous
    alignment_rounds: int = 3  # of removing sample offsets, so that states do not follow donors
    novel_type_fraction: float = 0.05  # a type is novel if the background has under this fraction of its expected cells

    # Ambient RNA. Levels are counts per 10,000
    min_ambient_level: float = 10.0  # only a gene that is abundant in the sample reaches every droplet
    ambient_source_fraction: float = 0.1  # an ambient level is below this fraction of the source state's level,
    ambient_group_fraction: float = 0.5  # and below this fraction of the group's level
    erythroid_hemoglobin_level: float = 300.0  # lysed red cells leave no source state, so the threshold is absolute

    # Housekeeping genes
    max_housekeeping_fraction: float = 0.005  # in a targeted assay every gene is abundant, so only the top qualifies
    min_housekeeping_level: float = 4.0  # counts per 10,000, in nearly every state
    housekeeping_state_fold: float = 10.0  # a gene that varies more between states is a marker
    housekeeping_sample_fold: float = 4.0  # a gene that varies more between samples has changed
    housekeeping_state_tail: float = 0.2  # the fraction of outlying states that is ignored at each end
    housekeeping_sample_tail: float = 0.1  # likewise for samples

    # Mean differences
    compare_within_states: bool = True  # a change in one state is diluted over all cells
    all_cells_weight: float = 1 / 3  # the weight of the pooled contrast. The states share the remainder
    variance_floor: float = 0.1  # as a fraction of the ridge, so that a few counts are not significant
    prior_df: float = 12.0  # moderates the between-donor variance, which a few donors estimate poorly
    half_shrinkage_z: float = 3.0  # among thousands of genes, chance reaches this z-score
    fdr: float = 0.05  # the conventional false discovery rate
    min_discovery_excess: float = 3.0  # chance gives this excess of small p-values with probability under 0.01
    boost_pvalue: float = 1e-3  # only a clear effect sets the scale of its condition
    max_ambient_fraction: float = 1 / 3  # a pooled difference is discarded if more of it is ambient RNA
    min_covariate_effect: float = 0.02  # as a fraction of the variance between cells. Less cannot create a program

    # Programs and subtypes
    use_programs: bool = True  # a response in some of the cells changes variances more than means
    recurrence_z_scale: float = 1.5  # there are far fewer programs than genes, so a lower z-score suffices
    full_program_strength: float = 0.5  # a weaker program lends less evidence to its genes
    subtype_count: int = 12  # an upper bound: adjacent clusters add little to the objective
    subtype_restarts: int = 4  # k-means on a few dimensions has many local optima

    # Objective
    ridge_fraction: float = 0.4  # the noise that the next assay adds, relative to a typical gene's variance
    program_weight: float = 0.4  # with donors, the aim is what patients share
    program_weight_without_donors: float = 4.0  # without donors, the aim is the structure within the target
    subtype_weight: float = 2.5  # relative to the programs. It applies only without donors
    context_weight: float = 0.15  # a marker separates states far better than any gene separates the groups
    distance_offset: float = 0.04  # keeps the utility's slope finite at zero, which would otherwise reward noise
    difference_utility_scale: float = 0.25  # brings the log distance to the scale of explained variance
    redundancy_utility_scale: float = 0.05  # at perfect recall, a second marker is still better than an arbitrary gene
    require_evidence: bool = True  # otherwise genes that merely correlate with a change take slots
    unproven_weight: float = 0.15  # the discount for a gene whose own change is within chance
    marker_distance: float = 0.1  # the squared distance between two states that makes a gene a marker
    separated_distance: float = 25.0  # at this squared distance, under 1% of two states' cells are misclassified
    distinct_gene_count: int = 5  # k-means also splits one cloud, so distinct clusters differ in this many genes,
    distinct_distance: float = 1.0  # each by this squared distance
    max_cluster_pairs: int = 500  # among many clusters only neighbors are confused
    covariance_prior_cells: int = 100  # a small cluster's correlations are shrunk toward the mean of the clusters
    max_base_directions: int = 55  # bounds the cost of a large base panel

    # Greedy search
    candidates_per_ranking: int = 130  # beyond the panel size. Lower ranks are almost never selected
    max_extra_candidates: int = 900  # bounds the width of the covariances
    max_covariance_rows: int = 700  # only these leading candidates are conditioned on, which bounds memory
    max_cholesky_rank: int = 120  # later genes are treated as independent of each other
    exact_slot_count: int = 100  # later slots reuse the gains, which one more gene hardly changes
    contrast_only_slots: int = 20  # without cell types, a small panel is spent on the contrast
    backup_count: int = 3  # the stored table has a column for each

    # The paper's methods
    paper_encoder_width: int = 128  # as in the paper
    paper_background_size: int = 20  # the paper's k', unless the panel is smaller

    # Simulated assay
    simulated_cell_count: int = 12_289  # drawn once for each phase, so that time does not grow with the study
    gpu_replica_count: int = 4  # a GPU simulates this many times the cells, and trains on them in one batch
    efficiency_sd: float = 0.8  # of a gene's log efficiency: what remains of about 1.3 after calibration
    spillover: float = 0.25  # the mean fraction of a cell's counts that come from other cells
    assay_depth: float = 1.0  # relative to the study
    assay_depth_sd: float = 0.5  # of the log depth between assays, which calibration reveals
    cell_depth_sd: float = 0.4  # of the log depth between the cells of one assay, which stays hidden
    max_mean_count: float = 16.0  # per gene and cell. An imaging assay is no deeper, whatever the study's counts are
    value_noise: float = 0.5  # without counts, the sd of Gaussian noise, relative to that of the ridge
    donor_prior_count: float = 5.0  # a donor's deviation in fewer counts is mostly sampling noise
    half_weight_fold: float = 3.0  # a much smaller change, however significant, rarely holds in another study
    min_fold_level: float = 0.02  # counts per cell. It bounds the fold change of a gene that one group lacks

    # Network
    depth_exponent: float = 0.75  # dividing by the whole depth would erase a response that raises every panel gene
    min_relative_depth: float = 0.02  # keeps a nearly empty cell finite
    count_scale: float = 0.5  # the logarithm compresses only counts above the panel's mean
    input_sd: float = 0.6  # about that of log counts. It makes the learning rate independent of the values' unit
    weight_decay: float = 0.5  # a smooth network transfers better to new donors and assays
    max_model_base_genes: int = 500  # bounds a classifier's input width, whatever the size of the base panel
    fine_tuning_fraction: float = 0.5  # of the steps. A network that was trained with the gates needs fewer
    readout_condition_weight: float = 2.0  # relative to the state, whose loss has more classes
    readout_program_weight: float = 0.25  # of all programs together

    # Gates
    gate_condition_weight: float = 3.0  # relative to the state. It balances disease against cell typing
    gate_subtype_weight: float = 0.75  # converts the objective's weight, which is for recall, to cross-entropy
    search_gain_weight: float = 4.0  # the search's shrunken estimates protect the genes that will hold in new donors
    gate_noise_fraction: float = 0.5  # of `efficiency_sd` and `spillover`. All of it drowns the gates' gradients
    min_candidate_weight: float = 0.4  # fold weight times evidence. The network would use weaker genes to measure depth
    min_marker_fold: float = 3.0  # over the median state, for the same reason
    min_subtype_difference: float = 0.5  # in log values. Such a gene can differ little from the background overall
    start_logit: float = 1.0  # the initial lead of the greedy panel's genes
    initial_budget: float = 2.5  # open gates per slot, so that the network learns the use of each candidate
    budget_decay_fraction: float = 0.85  # of the steps. The remainder trains at the final budget
    gate_slope: float = 2.0  # the inverse temperature of the relaxation that carries the gradient

    # Calibration to an assay
    calibration_rounds: int = 3  # later rounds change few cells
    max_calibration_cells: int = 10_000  # bounds the cost. Means are precise long before that
    gain_damping: float = 0.5  # in full, a gain would also remove real differences between the assay and the study
    present_state_size: float = 0.3  # relative to the mean state. A smaller state may be only misclassified cells
    full_state_coverage: float = 0.4  # with this fraction of the states present, offsets are removed in full

    # Effects
    min_pseudobulk_cells: int = 5  # a sample with fewer cells in a state is not a usable replicate
    min_tested_counts: int = 10  # a gene with fewer counts in a comparison has no power
    min_test_df: int = 3  # the variance between fewer donors is too uncertain for a p-value
    donor_dispersion: float = 0.1  # squared coefficients of variation between donors,
    cell_dispersion: float = 0.5  # and between cells. They only set the samples' weights
    prior_count: float = 0.5  # keeps the fold change finite for a gene that one group lacks
    irls_steps: int = 8  # the fit starts from the pooled means, close to the optimum
    min_donor_fold: float = 1.2  # a smaller change does not count as a donor's response
    min_outlier_samples: int = 7  # as in DESeq2, fewer samples cannot identify an outlier
    outlier_fold: float = 3.0  # an outlier exceeds the next sample by this factor
    max_expression_prior_df: float = 10.0  # limits the variance moderation where genes agree by chance

    # Permutation test
    permutation_count: int = 200  # resolves p-values down to 0.005
    permutation_block_count: int = 128  # without donors, blocks of cells are permuted, which bounds the cost

    # Evaluation
    validation_fold_count: int = 3  # a third is held out, so that three donors in a group suffice
    curve_length: int = 120  # the explained fraction is flat well before this size
    plateau_window: int = 10  # the curve is flat once this many further genes add less than
    plateau_rise: float = 0.025  # this fraction of its height,
    plateau_min_height: float = 0.85  # at this fraction of its maximum: with few donors it can pause early
    discriminant_shrinkage: float = 0.3  # keeps the forecast from using differences specific to the training donors


_active_config: ContextVar[ModelConfig | None] = ContextVar("active_config", default=None)


def get_config() -> ModelConfig:
    """Return the configuration that new `Options` carry."""
    return _active_config.get() or ModelConfig()


@contextmanager
def use_config(config: ModelConfig) -> Iterator[None]:
    """Run the public functions with `config`, as an ablation does."""
    token = _active_config.set(config)
    try:
        yield
    finally:
        _active_config.reset(token)
