import os
import platform
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="reads glibc's heap")

STEPPING = """
import ctypes, numpy as np, fastvfa as fv
count = ctypes.c_long.in_dll(ctypes.CDLL(None), "allocations")
states = list(np.random.default_rng(0).random((5000, 2), np.float32))
for features in fv.TileCoder([0, 0], 1, tiles=99), fv.Fourier([0, 0], 1):
    for agent in fv.Sarsa(features, 3), fv.TrueOnlineSarsa(features, 3):
        for _ in range(2):
            agent.begin(states[0])
            before = count.value
            for state in states:
                agent.step(state, 1.0, False, False)
        print(count.value - before)
before = count.value
[np.empty(999) for state in states]
print(count.value - before)
"""

FOOTPRINT = """
import os, fastvfa as fv
def resident():
    return int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGESIZE")
before = resident()
agent = fv.Sarsa(fv.TileCoder([-1.2, -0.07], [0.6, 0.07], size=4_000_000), 3)
agent.learn("MountainCar-v0", 100_000)
print((resident() - before) / 12e6)
"""


def output(program, **variables):
    return subprocess.check_output(
        [sys.executable, "-c", program], env=os.environ | variables, text=True
    )


def test_a_step_allocates_nothing(tmp_path):
    source, counter = Path(__file__).with_name("count_allocations.cpp"), tmp_path / "counter.so"
    subprocess.check_call(["c++", "-shared", "-fPIC", source, "-o", counter])
    *steps, control = map(int, output(STEPPING, LD_PRELOAD=str(counter)).split())
    assert steps == [0] * 4
    assert control >= 5000


def test_a_weight_takes_sixteen_bytes():
    assert 15 < float(output(FOOTPRINT)) < 17
