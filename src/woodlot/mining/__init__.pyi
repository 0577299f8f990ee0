from .discovery import find_features as find_features
