"""Every number that takes part in a verdict, with how it was chosen.

Sizes of noise are standard deviations of a log ratio, so 0.02 is about 2%. "The recorded pairs"
are those in `tests/samples/noise.json`.
"""

# The default limits and floors. These are policy, and a project can set its own.

TIME_LIMIT = 0.05
"""Twice this is the smallest slowdown that a noisy runner can show within minutes."""

MEMORY_LIMIT = 0.1
"""Memory is read in whole pages and allocator blocks, so it is coarser than time."""

WHOLE_RUN_LIMIT = 0.25
"""This is for noisy readings: start-up, ordinary tests and a call's dispatch to a device."""

COUNT_LIMIT = 0.01
"""A declared count, such as a file's size, may differ by a header or a timestamp."""

MEMORY_FLOOR, STARTUP_MEMORY_FLOOR, LEAK_FLOOR, LEAK_FLOOR_PER_SECOND = 10e6, 50e6, 5e3, 1e6
"""These bytes are a little above what unchanged TensorFlow code differs by between processes."""

HANDLE_FLOOR, GRAPH_WORK_FLOOR = 0.1, 0.2
"""These are per call. A pool's one thread or one late trace stays under them."""

FIRST_CALL_FLOOR, STARTUP_FLOOR = 0.05, 0.5
"""Tracing a small function takes the first, and importing a middling library the second."""

COMMAND_FLOOR, COMMAND_STARTUP_FLOOR = 0.005, 0.1
"""Starting a process varies by the first, and importing a few standard modules takes the second."""

TEST_FLOOR, WARNING_FLOOR = 0.025, 1e-3
"""A line of logging can add nearly the first to a function over a whole run of tests. It only
warns from the second on, which one interruption by the system can add."""

# The model of noise. Its numbers were set by hand to cover the recorded pairs, with heavier tails.

SPREADS = {0.02: 0.7, 0.05: 0.19, 0.12: 0.105, 0.5: 0.005}
"""An item's ratio varies between interpreters by one of these, with these chances."""

OWN_ERROR_FACTOR = 1.4
"""Noise outlasts a turn, so the recorded pairs scatter by this much more than their own errors."""

ODD_SHARES = {0.02: 0.66, 0.35: 0.14}
"""So many of an item's pairs hold an odd process, with these chances."""

ODD_SCALE = 0.3
"""An odd process moves its pair by a Cauchy variable of this scale."""

TWO_SPEEDS_GAPS = (0.2, 3.0)
"""The items that are left have two speeds, which lie between 1.2 and 20 times apart."""

HALF_CHANCE = 0.005
"""A slowdown shows in only half of head's interpreters with this chance. It is small enough that
one clean pair can pass, and large enough that one slow pair asks for several more."""

EFFECT_SPREAD = 0.03
"""A large change itself varies between interpreters, by this share of its size."""

# The rule.

FALSE_ALARMS = 0.004
"""A run on unchanged code fails with at most this chance, if the model holds. Simulated, that is
under 1 in 1,000."""

FURTHER_FALSE_ALARMS = 0.05
"""This takes its place once the run has failed. It bounds the share of wrongly named items."""

UNREACHED_SHARE = 0.1
"""This share of that goes to the benchmarks that are not reached, which seldom regress."""

SCREENING_FALSE_ALARMS = 0.3
"""This takes its place where a regression is known, and only its origin is sought."""

MISSES, COARSE_MISSES = 0.05, 0.2
"""A slowdown as large as its goal's bound passes with at most this chance. The second is for the
coarse bound, which has the promise above it."""

MOST_PAIRS = 50
"""Only a change close to its limit is still undecided after so many."""

# The goals.

COARSE_BOUND = 0.25
"""One pair can rule this out, and it is half of the promised slowdown."""

WHOLE_RUN_ERROR, SINGLE_CALL_ERROR = 0.03, 0.1
"""A reading that has no error of its own is given one of these, as the recorded pairs show."""

FEWEST_INTERPRETERS, MOST_INTERPRETERS = 2, 5
"""Five interpreters miss a slowdown that shows in half of them one time in 32."""

AFFORDABLE_SECONDS = 10.0
"""This much time is spent on more interpreters, or on holding a command to its limit."""

# The guards.

PROMISE = 0.5
"""A slowdown of this size under plain pytest never passes."""

NOTABLE = 0.2
"""Two ways of timing the same code seldom disagree by this much."""

OTHER_WORK = 3.0
"""A time that differs by this factor is of other work. A busy machine alone can give 2."""

# One pair of a benchmark.

BATCH_SECONDS = 0.01
"""A turn is shorter than most bursts of noise, and far longer than the message that starts it."""

WAKE_UP_SECONDS = 0.025
"""Threads that wake together can hold up a turn's first call. With OpenMP it took up to 12 ms."""

BACKGROUND_BATCH_SECONDS = 0.2
"""A call that waits for a background thread gets turns long enough to use up that thread's lead."""

PAIR_SECONDS = 1.5
"""Turns stop after this long, since new interpreters then teach more. In order it is doubled."""

DOUBT_SECONDS = 12.0
"""Turns in order go on this long to rule out the promised slowdown. A new round takes longer."""

BUSY_PROCESSORS = 0.5
"""A waiting side that keeps so many more busy than the other does has a thread at work."""
HUGE_SECONDS = 0.5
"""A call that has lost this much, and takes `OTHER_WORK` times as long, gets no more turns."""

# Work that moved, and outputs.

IDLE_SHARE = 0.1
"""A process that computes for less than this share of its time only waits for its children."""

MOVED_SHARE = 0.25
"""A part that falls by more than this share has handed work to another. Noise seldom does that."""

FRESH_BYTE_SECONDS = 5e-9
"""A virtual machine was seen to take nearly this long for a byte that its host had taken back."""

OUTPUT_PAIRS = 5
"""An output has changed once it has differed in so many pairs, while base's own stayed the same."""
