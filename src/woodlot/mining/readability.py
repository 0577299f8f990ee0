"""Short names for mined features, and how hard each is to read."""

from woodlot.features.arithmetic import Arithmetic, CountValue, Cross
from woodlot.features.base import Feature, enclosed, enumerated
from woodlot.features.groups import COMPARISONS, GroupSize, GroupStatistic
from woodlot.features.levels import AsCategory
from woodlot.features.target_encoding import GroupOutcome, NearbyOutcome, TargetEncoding
from woodlot.features.text_scores import NgramOutcome
from woodlot.features.training import Training
from woodlot.mining.candidate import Candidate

# Of two features that explain about as much, the easier should win the screen.
DISCOUNT = 0.94
MAX_NAMED_KEYS = 3
_MAX_CHARACTERS = 60
# A class with such a label is named well enough by its column: "Survived rate".
_AFFIRMATIVE = ("1", "1.0", "true", "yes", "y")


def short_name(step: Feature, inputs: list[Candidate], training: Training) -> str:
    """Name a step for a reader. Unlike its default name, this may fit another step too."""
    if isinstance(step, TargetEncoding):
        return _encoding_name(step, inputs, training)
    name = step.default_name()
    if isinstance(step, GroupStatistic):
        column, by = enclosed(step.column), f"{step.statistic} by {_listed(inputs[:-1])}"
        if step.compare is None:
            return f"{column}: {by}"
        return f"{column} {COMPARISONS[step.compare][0]} its {by}"
    is_long_list = len(name) > _MAX_CHARACTERS and len(inputs) > 2
    if is_long_list and isinstance(step, Arithmetic | CountValue):
        what = "sum of" if isinstance(step, Arithmetic) else f"count of {step.spelled_value()} in"
        return f"{what} {len(inputs)} columns from {enclosed(inputs[0].name)}"
    return name


def difficulty(step: Feature, inputs: list[Candidate]) -> int:
    """Count what a reader must puzzle over: 0 for a feature that a person would have made."""
    if isinstance(step, Arithmetic):
        return int(step.operation != "ratio")
    if isinstance(step, Cross | AsCategory | NgramOutcome):
        return 1
    if isinstance(step, GroupStatistic):
        return 2 + _of_keys(inputs[:-1])
    if isinstance(step, NearbyOutcome):
        return len(inputs) + (not inputs[0].values.dtype.is_temporal())
    if isinstance(step, GroupOutcome | GroupSize) and len(inputs) <= MAX_NAMED_KEYS:
        return _of_keys(inputs)
    return 0


def _of_keys(keys: list[Candidate]) -> int:
    """Each further key counts, and each that is an arbitrary part or a measurement."""
    is_odd = [
        not (key.is_text or key.is_code) if key.step is None else not key.is_evident for key in keys
    ]
    return len(keys) - 1 + any(is_odd)


def _encoding_name(step: TargetEncoding, inputs: list[Candidate], training: Training) -> str:
    target = training.required_target()
    subject = target.name
    if target.task == "binary" and target.classes is not None:
        label = str(target.classes[1])
        subject += "" if label.lower() in _AFFIRMATIVE else f" '{label}'"
    if isinstance(step, NearbyOutcome):
        within = f", by {_listed(inputs[1:])}" if step.keys else ""
        nearest = f"{2 * step.neighbours} nearest in {enclosed(step.column)}"
        return f"{subject} residual of the {nearest}{within}"
    if not isinstance(step, GroupOutcome):
        return step.name_for(subject)
    mean = f"mean {subject}" if target.task == "regression" else f"{subject} rate"
    if len(inputs) > MAX_NAMED_KEYS:
        return f"{mean} of identical rows"
    return f"{mean} by {_listed(inputs)}"


def _listed(keys: list[Candidate]) -> str:
    return enumerated([_key_name(key) for key in keys])


def _key_name(key: Candidate) -> str:
    if isinstance(key.step, CountValue) and len(key.step.inputs()) == 1:
        return f"{key.sources[0]} {key.step.spelled_value()}"
    return enclosed(key.name)
