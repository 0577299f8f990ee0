"""The only classes that a model file may hold. A file names a class, and not its module."""

from importlib import import_module

_CLASSES = {
    # A program.
    "runtime.clock": "Clock",
    "runtime.conformal": "ConformalIntervals",
    "runtime.dense": "Dense Networks Standardise",
    "runtime.embedding": "EmbeddingScore TextModel",
    "runtime.encoding": "Encoding",
    "runtime.events": "Aggregate History",
    "runtime.forecasts": "ForecastIntervals Mix Relative",
    "runtime.formulas": "Call",
    "runtime.layers": "Blend Clip Link Member Scale Temperature Trees",
    "runtime.lookups": "AsOf Lookup TokenSum",
    "runtime.neighbours": "Kernel Neighbours Space",
    "runtime.operations": "Compute Fill Python Watch",
    "runtime.past": "Past",
    "runtime.time_parts": "TimeParts",
    "runtime.piecewise": "Curves Piecewise",
    "runtime.program": "Adjustment Program",
    "runtime.related_tables": "Tables",
    "runtime.slots": "Slot",
    "tables.schema.column": "Column",
    "tables.schema.table": "Schema",
    "trees.ensemble": "Ensemble",
    # Estimators and steps.
    "auto.estimators": "AutoClassifier AutoRegressor",
    "auto.forecast_miner": "SeriesHistory",
    "auto.miner": "FeatureMiner",
    "features.arithmetic": "Arithmetic CountValue Cross Pairwise",
    "features.bins": "FixedWidthBins QuantileBins",
    "features.columns": "ApplyToColumns DropColumns SelectColumns",
    "features.coordinates": "Distance ExtractCoordinate GridCell Rotation",
    "features.dates": "DatePart",
    "features.encoders": "BinaryCodes OneHot OrdinalCodes",
    "features.expression": "Expression",
    "features.extract": "Extract ExtractPrefix ExtractToken HasWord TextLength TextShape",
    "features.groups": "GroupSize GroupStatistic",
    "features.imputers": "Impute ImputeByModel ImputeByNeighbours",
    "features.levels": "AsCategory MergeLevels MergeRareLevels",
    "features.quantities": "ClockTime ExtractNumber ExtractQuantity",
    "features.recipe": "Recipe",
    "features.related": "RelatedAggregate",
    "features.row_statistics": "RowStatistic",
    "features.related_score": "RelatedOutcome",
    "features.target_encoding": "GroupOutcome NearbyOutcome",
    "features.text_scores": "EmbeddingOutcome NgramOutcome WordOutcome",
    "models.autoencoder": "Autoencoder",
    "models.boosting": "BoostingClassifier BoostingRegressor",
    "models.dense": "DenseEncoder",
    "models.forest": "ForestClassifier ForestRegressor",
    "models.matrix": "MatrixEncoder",
    "models.networks": "PretrainedClassifier PretrainedRegressor",
    "models.tree": "TreeClassifier TreeRegressor",
    "related.links": "TableLink",
    "selection.correlated": "DropCorrelated",
    "selection.importance": "Importances SelectByImportance",
    "selection.search": "GridSearch RandomSearch SearchTable",
    "selection.stepwise": "SelectStepwise StepwisePath",
    "selection.wrapper": "CompleteRows",
    # Evidence.
    "audit.checks": "Audit Exclusion",
    "auto.importance": "FeatureImportance",
    "auto.reference": "Reference",
    "evaluation.drift": "Histogram",
    "evaluation.intervals": "Score",
    "features.origin": "Origin",
    "mining.evidence": "MinedFeature",
    "mining.training_rows": "TrainingRows",
    "selection.layouts": "LayoutTable",
}

MODULE_OF = {"Pipeline": "sklearn.pipeline"} | {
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
