"""The library's worst-case stack, from GCC's call graph."""

import re
from collections import defaultdict
from graphlib import TopologicalSorter

from rigs.subjects import build

TARGETS = ("native", "armv7", "aarch64")


def worst_stack(target: str) -> tuple[int, str]:
    """Bytes, and the function that needs them. Raises on recursion, and on a frame without a bound.

    Any indirect call outside the kernels is taken to reach the deepest kernel. The caller's storage
    callbacks and the C library's string functions come on top.
    """
    folder = build(target, "liborbayes.a").parent
    text = "".join(path.read_text() for path in folder.rglob("orbayes.dir/**/*.ci"))
    frames = {}
    for name, size, kind in re.findall(
        r'node: { title: "([^"]+)" label: "[^"]*?(\d+) bytes \(([\w,]+)\)', text
    ):
        if kind == "dynamic":
            raise ValueError(f"{name} has a frame of unbounded size")
        frames[name] = int(size)
    callees = defaultdict(set)
    for caller, callee in re.findall(r'edge: { sourcename: "([^"]+)" targetname: "([^"]+)"', text):
        callees[caller].add(callee)
    callees["__indirect_call"] = {name for name in frames if "src/kernels/" in name}
    depths: dict[str, int] = {}
    for name in TopologicalSorter(callees).static_order():
        depths[name] = frames.get(name, 0) + max((depths[callee] for callee in callees[name]), default=0)
    return max((depth, name) for name, depth in depths.items())
