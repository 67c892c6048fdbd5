"""The triplet model in PGMax, which runs in an environment of its own.

Usage: pgmax_peer.py PROBABILITIES.npy SWEEPS BELIEFS.npy. Prints the seconds of the best compiled run.
It uses the agreement variables of McGregor (2020), section 7.3.2.2: plain triplets would have K^3 states.
"""

import os
import sys
import time

os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"  # XLA warns that compiling is slow, which is not timed

import jax
import numpy as np
from pgmax import fgraph, fgroup, infer, vgroup


def build(rows: int, columns: int, classes: int) -> tuple[fgraph.FactorGraph, vgroup.NDVarArray]:
    pixels = vgroup.NDVarArray(num_states=classes, shape=(rows, columns))
    across = vgroup.NDVarArray(num_states=2, shape=(rows, columns - 1))
    down = vgroup.NDVarArray(num_states=2, shape=(rows - 1, columns))
    edges = [[pixels[r, c], pixels[r, c + 1], across[r, c]] for r, c in np.ndindex(rows, columns - 1)]
    edges += [[pixels[r, c], pixels[r + 1, c], down[r, c]] for r, c in np.ndindex(rows - 1, columns)]
    triplets = [[across[r, c], across[r, c + 1]] for r, c in np.ndindex(rows, columns - 2)]
    triplets += [[down[r, c], down[r + 1, c]] for r, c in np.ndindex(rows - 2, columns)]
    agreements = np.array([(a, b, a == b) for a, b in np.ndindex(classes, classes)])
    graph = fgraph.FactorGraph(variable_groups=[pixels, across, down])
    graph.add_factors(fgroup.EnumFactorGroup(variables_for_factors=edges, factor_configs=agreements))
    table = np.log([[0.05, 0.1], [0.1, 0.35]])
    graph.add_factors(fgroup.PairwiseFactorGroup(variables_for_factors=triplets, log_potential_matrix=table))
    return graph, pixels


def main() -> None:
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})  # before XLA starts its threads
    probabilities, sweeps = np.load(sys.argv[1]), int(sys.argv[2])
    graph, pixels = build(*probabilities.shape)
    propagation = infer.build_inferer(graph.bp_state, backend="bp")
    start = propagation.init(evidence_updates={pixels: np.log(probabilities)})

    @jax.jit
    def run(arrays: infer.BPArrays) -> jax.Array:
        arrays = propagation.run(arrays, num_iters=sweeps, damping=0.0, temperature=1.0)
        return infer.get_marginals(propagation.get_beliefs(arrays))[pixels]

    np.save(sys.argv[3], run(start))
    times = []
    for _ in range(3):
        before = time.perf_counter()
        run(start).block_until_ready()
        times.append(time.perf_counter() - before)
    print(min(times))


if __name__ == "__main__":
    main()
