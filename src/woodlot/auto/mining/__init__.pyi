from .evidence import MinedFeature as MinedFeature
from .findings import find_features as find_features
