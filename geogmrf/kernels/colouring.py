"""A colouring in which nodes of one colour lie far apart."""

import numpy as np
from numpy.typing import NDArray

from geogmrf.kernels.jit import kernel


@kernel
def distant_colours(
    indptr: NDArray[np.integer], indices: NDArray[np.integer], n_colours: int
) -> NDArray[np.int32]:
    """Give each node in turn a colour that a breadth-first search from it meets last, or never."""
    n_nodes = indptr.size - 1
    colours = np.full(n_nodes, -1, np.int32)
    node_seen_by = np.full(n_nodes, -1, np.int32)
    colour_seen_by = np.full(n_colours, -1, np.int32)
    queue = np.empty(2 * n_colours, np.int32)
    for start in range(n_nodes):
        queue[0] = node_seen_by[start] = start
        head, tail, n_unseen = 0, 1, n_colours
        while head < tail < queue.size and n_unseen > 1:
            for entry in range(indptr[queue[head]], indptr[queue[head] + 1]):
                node = indices[entry]
                if node_seen_by[node] == start:
                    continue
                node_seen_by[node] = start
                queue[tail] = node
                tail += 1
                if colours[node] >= 0 and colour_seen_by[colours[node]] != start:
                    colour_seen_by[colours[node]] = start
                    n_unseen -= 1
                if tail == queue.size or n_unseen == 1:
                    break
            head += 1
        colour = start % n_colours
        while colour_seen_by[colour] == start:
            colour = (colour + 1) % n_colours
        colours[start] = colour
    return colours
