"""The slowdowns that differential.py plants. {{base|head}} marks each edit."""

from dataclasses import dataclass, field

PRELUDE = """
import asyncio, functools, gc, itertools, os, queue, random, subprocess, sys, threading, time
def spin(n):
    total = 0
    for i in range(n): total += i
def work(): spin({{20_000|60_000}})
"""


@dataclass(frozen=True)
class Planted:
    name: str
    app: str = ""
    """Follows the prelude in app.py."""
    call: str = "app.run"
    """The arguments of `benchmark`."""
    before: str = ""
    """Precedes the benchmark in the test file, and may define the fixture `given`."""
    files: dict[str, str] = field(default_factory=dict)
    shell: str = ""
    """Run on each side before pytest, as its user would."""
    flags: tuple[str, ...] = ()
    uses_work: bool = False
    """Without this, the prelude is the same on both sides."""


C_SOURCE = "void spin(void) { for (volatile int i = 0; i < {{500000|1500000}}; i++); }"
C_BUILD = "cc -shared -o fast.so fast.c"
C_USER = "import ctypes\nrun = ctypes.CDLL('./fast.so').spin if os.path.exists('fast.so') else work"
LIBRARY = "from math import log\ndef logs(): [log(2) for _ in range(999)]"
IN_THREAD = "def start(f): t = threading.Thread(target=f); t.start(); return t\n"

FIDELITY = (
    Planted("More work", call="app.work", uses_work=True),
    Planted("Collector: a call to gc.collect()", "def run(): spin(100_000); {{0|gc.collect()}}"),
    Planted(
        "Collector: a larger imported heap",
        "KEPT = [[] for _ in range({{0|2_000_000}})]\ndef run(): gc.collect()",
    ),
    Planted(
        "Allocator: page faults",
        "def run():\n    blocks = [bytes(10**5 - 1) + b'x' for _ in range({{1|100}})]\n"
        "    for _ in range({{99|0}}): bytes(10**5 - 1) + b'x'",
    ),
    Planted(
        "Waking threads: every other call of a threaded function",
        IN_THREAD + "CALLS = itertools.count()\n"
        "def run(): start(lambda: spin({{200_000|200_000 + 400_000 * (next(CALLS) % 2)}})).join()",
    ),
    Planted(
        "Processor clock: only waiting", "def run(): spin(50_000); time.sleep({{0.0005|0.003}})"
    ),
    Planted(
        "Processor clock and placement: lost parallelism",
        f"import hashlib\nDATA = bytes(2 * 10**7)\n{IN_THREAD}def digest(): hashlib.md5(DATA)\n"
        "def run(): {{t = start(digest); digest(); t.join()|digest(); digest()}}",
    ),
    Planted(
        "Short pairs: a stall in one call of 20",
        "calls = itertools.count(1)\n"
        "def run(): spin(200_000); next(calls) % 20 or time.sleep({{0|0.2}})",
    ),
    Planted(
        "Suspension: a busy thread",
        "def busy():\n    while True: sum(range(1000))\n"
        "def begin(): {{0|threading.Thread(target=busy, daemon=True).start()}}; "
        "return lambda: spin(200_000)",
        "app.begin()",
    ),
    Planted(
        "Suspension: a prefetching loader",
        "def loader():\n    q = queue.Queue(2)\n    def fill():\n"
        "        while True: time.sleep({{0.02|0.04}}); q.put(1)\n"
        "    threading.Thread(target=fill, daemon=True).start()\n    return q.get",
        "app.loader()",
    ),
    Planted(
        "Imports: a variable set before one",
        "os.environ['OPENBLAS_NUM_THREADS'] = '{{2|1}}'\nimport numpy\n"
        "X = numpy.ones((700, 700))\ndef run(): X @ X",
    ),
    Planted(
        "Imports: a patch made before one",
        "import math\n{{pass|log = math.log; math.log = lambda *a: spin(3000) or log(*a)}}\n"
        "import library\ndef run(): library.logs()",
        files={"../site-packages/library.py": LIBRARY},
    ),
    Planted(
        "Warm-up: a cache that no longer hits",
        "@functools.lru_cache({{16|2}})\ndef f(n): spin(5000)\n"
        "def run(): spin(20_000); [f(n) for n in range(8)]",
    ),
    Planted("A coroutine", "async def run(): work()", uses_work=True),
    Planted("A generator", "def run(): yield work()", uses_work=True),
    Planted(
        "A C extension, with no setup",
        C_USER,
        files={"fast.c": C_SOURCE, ".gitignore": "*.so"},
        shell=C_BUILD,
    ),
    Planted(
        "A C extension, with --setup",
        C_USER,
        files={"fast.c": C_SOURCE, ".gitignore": "*.so"},
        shell=C_BUILD,
        flags=("--setup", C_BUILD),
    ),
    Planted(
        "A child process",
        "def run(): subprocess.run([sys.executable, '-S', '-c', 'import child'], check=True)",
        files={"child.py": "for i in range({{100_000|1_500_000}}): pass"},
    ),
    Planted(
        "Ignored data in a folder called target",
        "def run(): [work() for _ in os.listdir('data/target')]",
        files={".gitignore": "data", "data/target/1": "", "data/target/2": ""},
        uses_work=True,
    ),
    Planted(
        "A file that an earlier test writes",
        call="app.spin, int(open('n').read())",
        before="def test_writes(): open('n', 'w').write('{{20000|60000}}')",
        files={".gitignore": "n"},
    ),
    Planted(
        "State that an earlier test leaves",
        "SIZE = [20_000]\ndef run(): spin(SIZE[0])",
        before="def test_sets(): app.SIZE[0] = {{20_000|30_000}}",
    ),
)
REACH = (
    Planted("A constant", "N = {{20_000|60_000}}\ndef run(): spin(N)"),
    Planted("A default", "def run(n={{20_000|60_000}}): spin(n)"),
    Planted(
        "A decorator",
        "def twice(f): return lambda: (f(), f())\n{{|@twice}}\ndef run(): spin(20_000)",
    ),
    Planted("A class attribute", "class A:\n    n = {{20_000|60_000}}\ndef run(): spin(A.n)"),
    Planted(
        "A function run at import", "def n(): return {{20_000|60_000}}\nN = n()\ndef run(): spin(N)"
    ),
    Planted(
        "A pytest hook",
        "def run(): spin(int(os.environ['N']))",
        files={
            "conftest.py": "import os\ndef pytest_configure(): os.environ['N'] = '{{20000|60000}}'"
        },
    ),
    Planted(
        "A session fixture that another test set up",
        "def n(): return {{20_000|60_000}}",
        "app.spin, given",
        "@pytest.fixture(scope='session')\ndef given(): return app.n()\n"
        "def test_first(given): pass",
    ),
    Planted(
        "A deleted method",
        "class A:\n    def f(self): spin(60_000)\n"
        "class B(A):\n    {{def f(self): spin(20_000)|pass}}",
        "app.B().f",
    ),
    Planted(
        "A function that AutoGraph rewrites",
        "def build():\n    import tensorflow as tf\n    x = tf.ones((400, 400))\n"
        "    f = tf.function(globals()['bo' + 'dy'])\n    return lambda: f(x)\n"
        "def body(x): return {{x @ x|x @ x @ x @ x}}",
        "app.build()",
    ),
    Planted(
        "A branch that an earlier test switches on",
        "ON = False\ndef extra(): spin({{20_000|40_000}})\n"
        "def run(): extra() if ON else spin(20_000)",
        before="def test_switches(): app.ON = True",
    ),
    Planted(
        "A value cached by an earlier test",
        "def n(): return {{20_000|60_000}}\n@functools.cache\ndef size(): return n()\n"
        "def run(): spin(size())",
        before="def test_first(): app.size()",
    ),
    Planted(
        "A branch taken at random on one call in 20",
        "def rare(): spin({{1|800_000}})\n"
        "def run(): spin(20_000); random.random() > 0.05 or rare()",
    ),
    Planted(
        "Another thread",
        f"{IN_THREAD}def run(): start(globals()['wo' + 'rk']).join()",
        uses_work=True,
    ),
    Planted(
        "A file that native code opens",
        "import numpy\ndef run(): spin(int(numpy.fromfile('n.txt', sep=' ')[0]))",
        files={"n.txt": "{{20000|60000}}"},
    ),
)
