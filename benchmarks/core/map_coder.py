"""The map coder against zstd and PNG on HYPSO-2's maps: ``python -m benchmarks.core.map_coder``."""

import numpy as np

from rigs.map_coders import CODERS, hypso_maps


def main() -> None:
    maps = hypso_maps()
    sizes = np.array([[coder(labels) for labels in maps] for coder in CODERS.values()])
    print("| Coder | Mean bytes a map | Bits a pixel | Times ours | Least and most, of one map |")
    print("|---|---|---|---|---|")
    for name, each in zip(CODERS, sizes, strict=True):
        ratios = each / sizes[0]
        print(
            f"| {name} | {each.mean():,.0f} | {8 * each.sum() / maps.size:.3f} "
            f"| {each.sum() / sizes[0].sum():.2f} | {ratios.min():.2f} to {ratios.max():.2f} |"
        )


if __name__ == "__main__":
    main()
