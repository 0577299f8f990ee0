"""The search behind `FeatureMiner`: propose widely, keep what helps on held-out rows."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
