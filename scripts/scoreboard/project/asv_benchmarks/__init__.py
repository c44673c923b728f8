"""The same workloads for asv. TREE names the checkout to measure."""

import os
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

sys.path.insert(0, os.environ["TREE"])
import faults


class Work:
    params = (list(faults.NAMES),)

    def setup(self, name):
        self.stack = ExitStack()
        folder = Path(self.stack.enter_context(tempfile.TemporaryDirectory()))
        self.call = self.stack.enter_context(faults.workload(name, folder))

    def teardown(self, name):
        self.stack.close()

    def time_work(self, name):
        self.call()
