"""How a node is packed into two 64-bit words.

`link` holds the column, three flags and the jump to the left child, which the right child
follows. `test` is read by the flags:

- a number node: the float64 threshold;
- `LEVEL_MASK`: one bit for each level that goes left;
- `LEVEL_LIST`: the start and length of a sorted run of such levels in a shared array;
- a leaf, whose link is 0: a NaN that carries its slot among the tree's values. No number exceeds
  NaN, so a row that has arrived stays, and the predictor needs no branch.

With several outputs, slot c < n_outputs stands for "all class c" and takes no room.
"""

import numpy as np

NODE = np.dtype([("test", np.int64), ("link", np.int64)])

LOW_HALF = (1 << 32) - 1
MISSING_RIGHT = 1 << 32
LEVEL_MASK = 1 << 33
LEVEL_LIST = 1 << 34
COLUMN_SHIFT = 35
LEAF = 0x7FF8 << 48
MASK_LEVELS = 63

# The columns of the table of statistics that goes with the nodes.
COVER, N_ROWS, IMPURITY, CENTRE = range(4)
