from .frames import to_frame as to_frame
from .frames import to_series as to_series
from .names import col as col
from .names import find_column as find_column
from .names import require_column as require_column
