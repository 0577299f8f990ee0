from .discovery import find_features as find_features
from .evidence import MinedFeature as MinedFeature
from .output import as_pandas as as_pandas
from .output import encoded as encoded
from .output import encoded_names as encoded_names
from .output import fit_encoder as fit_encoder
