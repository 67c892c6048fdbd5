"""Two cloud maskers that learnt from labelled images. They are large, so they live apart: see the Makefile.

python benchmarks/accuracy/cloud_peers.py PEER REFLECTANCE.npy MAP.npy
"""

import sys

import numpy as np

_NAMES = ["blue", "green", "red", "nir", "swir16", "swir22"]


def main(peer: str, source: str, target: str) -> None:
    """Writes 1 for cloud, 2 for shadow and 0 for the rest, with each peer's default settings."""
    cube = np.load(source).astype(np.float32)
    if peer == "s2cloudless":
        from s2cloudless import S2PixelCloudDetector

        np.save(target, S2PixelCloudDetector(all_bands=True).get_cloud_masks(cube[None])[0])
    else:
        from ukis_csmask.mask import CSmask

        cube = cube[..., [1, 2, 3, 7, 11, 12]] if cube.shape[2] == 13 else cube
        np.save(target, CSmask(cube, _NAMES[: cube.shape[2]], intra_op_num_threads=1).csm[..., 0])


if __name__ == "__main__":
    main(*sys.argv[1:])
