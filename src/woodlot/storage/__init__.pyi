from .archive import load as load
from .archive import load_program as load_program
from .archive import save as save
