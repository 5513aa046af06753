"""Print what `import fastvfa` adds to NumPy and Gymnasium, as the median of 21 new processes.

python bench/importing.py
"""

import statistics
import subprocess
import sys

PROGRAM = """
import time, numpy, gymnasium
start = time.perf_counter()
import fastvfa
print(time.perf_counter() - start)
"""

if __name__ == "__main__":
    seconds = [float(subprocess.check_output([sys.executable, "-c", PROGRAM])) for _ in range(21)]
    print(f"{1000 * statistics.median(seconds):.0f} ms")
