"""From a raw table to a model you can read."""

import lazy_loader

from woodlot.parallel.forks import watch_forks

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

watch_forks()
