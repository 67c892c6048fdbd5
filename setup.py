"""Maps the top-level folders to ``orbayes.*``, and links the flight core into its Python binding."""

import subprocess
from pathlib import Path

from setuptools import Extension, find_packages, setup
from setuptools.command.build_ext import build_ext

FOLDERS = ["flight", "ground", "hil", "shared"]


class BuildWithCore(build_ext):
    def build_extension(self, extension: Extension) -> None:
        """CMake takes the compiler from CC and CFLAGS, as setuptools does."""
        folder = Path(self.build_temp, "core")
        (folder / "CMakeCache.txt").unlink(missing_ok=True)  # it would remember another compiler or checkout
        for arguments in (
            ["-S", "csrc", "-B", str(folder), "-DCMAKE_POSITION_INDEPENDENT_CODE=ON"],
            ["--build", str(folder), "--target", "orbayes_posix"],
        ):
            subprocess.run(["cmake", *arguments], check=True, stdout=subprocess.DEVNULL)
        extension.extra_objects = [f"{folder}/liborbayes_posix.a", f"{folder}/liborbayes.a"]
        extension.depends += extension.extra_objects
        super().build_extension(extension)


setup(
    package_dir={f"orbayes.{folder}": folder for folder in FOLDERS},
    packages=[f"orbayes.{name}" for name in find_packages(include=[f"{folder}*" for folder in FOLDERS])],
    package_data={"": ["py.typed", "*.pyi", "*.html", "*.css", "*.js", "*.toml", "*.csv"]},
    cffi_modules=["csrc/build_extension.py:ffi"],
    cmdclass={"build_ext": BuildWithCore},
)
