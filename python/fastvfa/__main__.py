"""`python -m fastvfa`."""

import sys

from fastvfa.cli import main

sys.exit(main())
