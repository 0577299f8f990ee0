from .archive import load as load
from .archive import save as save
