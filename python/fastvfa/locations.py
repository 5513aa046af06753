"""Where the wheel keeps what a C++ program needs."""

from pathlib import Path

from fastvfa import _core


def get_include() -> str:
    """The folder of the core's headers, and of Eigen's."""
    return str(Path(_core.__file__).parent / "include")


def get_cmake_dir() -> str:
    """The `fastvfa_DIR` with which `find_package(fastvfa)` gives the target `fastvfa::core`."""
    return str(Path(_core.__file__).parent / "lib" / "cmake" / "fastvfa")
