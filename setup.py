"""Maps the top-level folders to ``orbayes.*`` and builds the flight core."""

from setuptools import find_packages, setup

FOLDERS = ["flight", "ground", "hil", "shared"]

setup(
    package_dir={f"orbayes.{folder}": folder for folder in FOLDERS},
    packages=[f"orbayes.{name}" for name in find_packages(include=[f"{folder}*" for folder in FOLDERS])],
    package_data={"": ["py.typed", "*.pyi", "*.html", "*.css", "*.toml"]},
    cffi_modules=["csrc/build_extension.py:ffi"],
)
