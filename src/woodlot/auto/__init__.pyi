from .base import AutoModel as AutoModel
from .estimators import AutoClassifier as AutoClassifier
from .estimators import AutoRegressor as AutoRegressor
from .miner import FeatureMiner as FeatureMiner
