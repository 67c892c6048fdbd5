"""The library's worst-case stack, from GCC's call graph: ``python -m benchmarks.core.stack``."""

from rigs.stack import TARGETS, worst_stack

if __name__ == "__main__":
    for each in TARGETS:
        print("{}: {:,} bytes, in {}".format(each, *worst_stack(each)))
