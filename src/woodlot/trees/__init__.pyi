from .ensemble import Ensemble as Ensemble
from .tree import Tree as Tree
