"""Steps that derive named features from a table, and the recipe that chains them."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
