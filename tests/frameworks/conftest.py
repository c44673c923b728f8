"""These need PyTorch's and JAX's CPU builds, so `tox -e frameworks` runs them, and CI does not."""

import runpy
from pathlib import Path

project = runpy.run_path(str(Path(__file__).parents[1] / "integration/conftest.py"))["project"]
