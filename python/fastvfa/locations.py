"""Where the wheel keeps what a C++ program needs."""

from pathlib import Path

from fastvfa import _core


def get_include() -> str:
    """Return the folder of the installed C++ headers.

    Returns
    -------
    str
        The path to give a compiler. It holds the core's headers and Eigen's.
    """
    return str(Path(_core.__file__).parent / "include")


def get_cmake_dir() -> str:
    """Return the folder of the installed CMake package.

    Returns
    -------
    str
        The value of ``fastvfa_DIR`` with which ``find_package(fastvfa)`` gives the target
        ``fastvfa::core``.
    """
    return str(Path(_core.__file__).parent / "lib" / "cmake" / "fastvfa")
