import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from children import needs_plain_heap
from fastvfa import _core

pytestmark = needs_plain_heap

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


LARGE_SPARSE = """
import numpy as np, fastvfa as fv
rng = np.random.default_rng(0)
states = rng.random((250_001, 4))
values = np.sin(3 * states.sum(axis=1))
data = fv.Transitions(
    obs=states[:-1], action=rng.integers(2, size=250_000), next_obs=states[1:],
    reward=values[:-1] - 0.5 * values[1:],
)
features = fv.TileCoder(np.zeros(4), 1, tiles=8, tilings=32)
lstd = fv.LSTD(features, gamma=0.5, ridge=30).fit(data)
lspi = fv.LSPI(features, 2, gamma=0.5, ridge=30, max_iterations=1, tolerance=1e-3).fit(data)
print(np.abs(lstd.predict(states[:999]) - values[:999]).mean())
print(np.abs(lspi.q_values(states[:999])[:, 1] - values[:999]).mean())
# Unlike ru_maxrss, this peak leaves out that of the process which started this one.
print(int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) / 1e6)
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


@pytest.mark.once
def test_250_000_rows_of_200_000_tiles_fit_in_half_a_gigabyte():
    *errors, gigabytes = map(float, output(LARGE_SPARSE).split())
    assert max(errors) < 0.05
    assert gigabytes < 0.5


@pytest.mark.parametrize(
    ("groups", "limits", "expected"),
    [
        ("0::/", {"memory.max": 5}, 5),
        ("0::/", {"memory.max": "max"}, np.inf),
        ("0::/job/step", {"job/memory.max": 5, "job/step/memory.max": "max", "memory.max": 9}, 5),
        ("0::/job/step", {"job/memory.max": 7, "job/step/memory.max": 5, "other/memory.max": 1}, 5),
        ("5:cpu:/a\n4:memory:/job/x\n0::/", {"memory/job/memory.limit_in_bytes": 5}, 5),
        ("4:memory:/docker/not-mounted", {"memory/memory.limit_in_bytes": 5}, 5),
        ("4:cpu,memory:/a:b", {"cpu,memory/a:b/memory.limit_in_bytes": 5}, 5),
        ("", {}, np.inf),
    ],
)
def test_the_memory_limit_follows_control_groups(tmp_path, groups, limits, expected):
    files = {f"sys/fs/cgroup/{name}": limit for name, limit in limits.items()}
    for name, text in (files | {"proc/self/cgroup": groups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert _core.control_group_limit(str(tmp_path)) == expected
