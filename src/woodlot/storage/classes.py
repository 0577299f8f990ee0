"""The only classes that a model file may hold.

A file names a class and not its module, so a class may move. It may not be renamed, nor change
the meaning of its attributes, without a new format version.
"""

from importlib import import_module

_CLASSES = {
    "tables.schema.column": "Column",
    "tables.schema.table": "Schema",
    "trees.ensemble": "Ensemble",
    "evaluation.intervals": "Score",
    "blend.bagged": "TreeAverage",
    "blend.boosted": "BoostedTrees",
    "models.dense": "DenseEncoder",
    "models.forest": "ForestClassifier ForestRegressor",
    "blend.linear": "LinearModel Terms",
    "models.matrix": "MatrixEncoder",
    "models.networks": "Autoencoder PretrainedClassifier PretrainedRegressor",
    "models.perceptron": "Layers",
    "blend.similarity": "SimilarityModel Space",
    "models.tree": "TreeClassifier TreeRegressor",
    "features.arithmetic": "Arithmetic CountValue Cross",
    "features.bins": "FixedWidthBins QuantileBins",
    "features.columns": "ApplyToColumns DropColumns SelectColumns",
    "features.dates": "DatePart",
    "features.encoders": "BinaryCodes OneHot OrdinalCodes",
    "features.expression": "Expression",
    "features.extract": "Extract ExtractPrefix ExtractToken HasWord TextLength TextShape",
    "features.groups": "GroupSize GroupStatistic",
    "features.imputers": "Impute ImputeByModel ImputeByNeighbours NearestRows",
    "features.levels": "MergeLevels MergeRareLevels",
    "features.origin": "Origin",
    "features.target_encoding": "GroupOutcome NearbyOutcome WordOutcome",
    "features.pairwise": "Pairwise",
    "features.quantities": "ClockTime ExtractNumber ExtractQuantity",
    "features.recipe": "Recipe",
    "selection.correlated": "DropCorrelated",
    "selection.importance": "Importances SelectByImportance",
    "selection.layouts": "LayoutTable",
    "selection.search": "GridSearch RandomSearch SearchTable",
    "selection.stepwise": "SelectStepwise StepwisePath",
    "selection.wrapper": "CompleteRows",
    "audit.checks": "Audit Exclusion",
    "blend.weighting": "Blend Member",
    "blend.calibration": "Calibration ErrorBands Stretch",
    "auto.estimators": "AutoClassifier AutoRegressor FeatureImportance",
    "auto.miner": "FeatureMiner",
    "mining.evidence": "MinedFeature",
    "mining.training_rows": "TrainingRows",
}

MODULE_OF = {
    name: f"woodlot.{module}" for module, names in _CLASSES.items() for name in names.split()
}


def name_of(kind: type) -> str | None:
    """Return the name under which a class is stored, or None if it may not be."""
    return kind.__qualname__ if MODULE_OF.get(kind.__qualname__) == kind.__module__ else None


def class_named(name: str) -> type:
    """Return a stored class, importing only the module that it lives in."""
    if name not in MODULE_OF:
        raise ValueError(f"it holds a {name!r}, which is no class of this woodlot")
    return getattr(import_module(MODULE_OF[name]), name)
