"""Compiles, checks and times contenders, and measures the memory limit beside them."""

import concurrent.futures
import dataclasses
import functools
import math
import time
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

SLOW_SECONDS = 0.2  # From here on, one call is timed and no more.
WARM_CALLS = 8  # After these, the `npp` backend replays a graph.
Times = dict[str, float]


@dataclasses.dataclass
class Timer:
    """A call that returns before its work is done, and how to wait for that work."""

    call: Callable[[], Any]
    wait: Callable[[Any], Any] = jax.block_until_ready

    def mean_seconds(self, calls: int) -> float:
        start = time.perf_counter()
        for _ in range(calls):
            result = self.call()
        self.wait(result)
        return (time.perf_counter() - start) / calls

    def warm_up(self, round_seconds: float, calls: int) -> float:
        """Returns the time of a call, roughly."""
        self.mean_seconds(1)
        one = self.mean_seconds(1)
        if calls and one < SLOW_SECONDS:
            self.mean_seconds(calls)
            one = self.mean_seconds(1)
        return self.mean_seconds(20) if one < round_seconds / 20 else one


def microseconds(
    timers: dict[str, Timer], rounds: int, round_seconds: float, warm_calls: int = WARM_CALLS
) -> Times:
    """Each one's best mean over back-to-back calls. They take turns, so drift hits all alike."""
    rough = {name: timer.warm_up(round_seconds, warm_calls) for name, timer in timers.items()}
    means: dict[str, list[float]] = {name: [] for name in timers}
    for _ in range(rounds):
        for name, timer in timers.items():
            if rough[name] < SLOW_SECONDS:
                # A stall in the warm-up must not leave every round short of calls.
                calls = math.ceil(round_seconds / min([rough[name], *means[name]]))
                means[name].append(timer.mean_seconds(calls))
    return {name: 1e6 * min(means[name], default=rough[name]) for name in timers}


@functools.cache
def _read_kernel() -> Any:
    import cupy

    source = """
    extern "C" __global__ void read(const uint4* data, long long count, unsigned* sink) {
      unsigned seen = 0;
      for (int k = 0; k < 4; ++k) {
        const long long at = (blockIdx.x * 4ll + k) * blockDim.x + threadIdx.x;
        if (at < count) { const uint4 v = __ldg(data + at); seen ^= v.x ^ v.y ^ v.z ^ v.w; }
      }
      if (seen == 0x9E3779B9) *sink = seen;
    }"""
    return cupy.RawKernel(source, "read")


def read_limit(byte_count: int) -> Timer:
    """A kernel that only reads this many random bytes."""
    import cupy

    cupy.get_default_memory_pool().free_all_blocks()
    count = -(-byte_count // 16)
    data, sink = cupy.random.random(2 * count), cupy.zeros(1, np.uint32)
    launch = functools.partial(
        _read_kernel(), (-(-count // 1024),), (256,), (data, np.int64(count), sink)
    )
    return Timer(launch, lambda _: cupy.cuda.Device().synchronize())


def random_array(seed: int, spec: jax.ShapeDtypeStruct) -> jax.Array:
    """Floats from 0 to 1, integers over their whole range, and masks that keep two in three."""
    key = jax.random.key(seed, impl="rbg")
    if jnp.issubdtype(spec.dtype, jnp.integer):
        return jax.random.bits(key, spec.shape, f"uint{8 * spec.dtype.itemsize}").view(spec.dtype)
    values = jax.random.uniform(key, spec.shape, jnp.float32)
    if jnp.issubdtype(spec.dtype, jnp.complexfloating):
        return jax.lax.complex(values, values[..., ::-1, :])
    return values < 2 / 3 if spec.dtype == bool else values.astype(spec.dtype)


@dataclasses.dataclass
class Race:
    """Programs that do one job on the same random inputs.

    Attributes:
      check: Raises if a contender, given by name, has the wrong output for the inputs.
      others: From the inputs, the contenders that are not compiled JAX programs.
      prepare: From independent random arrays to the inputs.
    """

    label: str
    inputs: Sequence[jax.ShapeDtypeStruct]
    programs: dict[str, jax.stages.Lowered]
    check: Callable[[str, Sequence[jax.Array], Any], None]
    others: Callable[[Sequence[jax.Array]], dict[str, Timer]] = lambda _: {}
    prepare: Callable[..., Sequence[jax.Array]] = lambda *arrays: arrays


def run(
    races: Iterable[Race],
    rounds: int = 3,
    round_seconds: float = 0.03,
    warm_calls: int = WARM_CALLS,
) -> Iterator[tuple[str, Times]]:
    def maker(race: Race) -> jax.stages.Lowered:
        def make() -> list[jax.Array]:
            return list(race.prepare(*(random_array(*pair) for pair in enumerate(race.inputs))))

        return jax.jit(make, out_shardings=[spec.sharding for spec in race.inputs]).lower()

    def source(race: Race) -> Hashable:
        return *race.inputs, race.prepare

    # Compiling goes on while later races are traced, and is over before any timing starts.
    makers, compiled = {}, []
    with concurrent.futures.ThreadPoolExecutor() as pool:
        for race in races:
            if source(race) not in makers:
                makers[source(race)] = pool.submit(maker(race).compile)
            compiled.append((race, {k: pool.submit(p.compile) for k, p in race.programs.items()}))
    inputs_from = functools.lru_cache(1)(lambda key: makers[key].result()())
    for race, programs in compiled:
        inputs, timers = inputs_from(source(race)), {}
        for name, program in programs.items():
            timers[name] = Timer(functools.partial(program.result(), *inputs))
            race.check(name, inputs, timers[name].call())
        times = microseconds(timers | race.others(inputs), rounds, round_seconds, warm_calls)
        print(race.label, {name: round(value, 1) for name, value in times.items()}, flush=True)
        yield race.label, times


def with_gradient(score: Callable[..., jax.Array]) -> Callable[..., tuple[jax.Array, jax.Array]]:
    """The gradient of the results' mean by the first argument, and the results."""

    def mean(*arguments: jax.Array) -> tuple[jax.Array, jax.Array]:
        values = score(*arguments)
        return values.mean(), values

    return jax.grad(mean, has_aux=True)


def duel(
    label: str,
    inputs: Sequence[jax.ShapeDtypeStruct],
    functions: dict[str, Callable[..., Any]],
    eager: bool = False,
) -> Race:
    """Functions that must agree with the first of them, jitted unless `eager`.

    They agree only roughly, since peers blend in half precision.
    """
    expected: list[np.ndarray] = []

    def check(name: str, _: Sequence[jax.Array], output: Any) -> None:
        lasts = [
            np.asarray(leaf[-1]).astype(jnp.promote_types(leaf.dtype, np.float32), copy=False)
            for leaf in jax.tree.leaves(output)
        ]
        if not expected:
            expected.extend(lasts)
            return
        for actual, first in zip(lasts, expected, strict=True):
            error, size = (np.linalg.norm(values.ravel()) for values in (actual - first, first))
            assert error <= 0.1 * size < np.inf, f"{name} is off by {error} in {size} for {label}"

    def eagerly(arrays: Sequence[jax.Array]) -> dict[str, Timer]:
        timers = {name: Timer(functools.partial(f, *arrays)) for name, f in functions.items()}
        for name, timer in timers.items():
            check(name, arrays, timer.call())
        return timers

    if eager:
        return Race(label, inputs, {}, check, eagerly)
    return Race(label, inputs, {k: jax.jit(f).lower(*inputs) for k, f in functions.items()}, check)


def spec(shape: Sequence[int], dtype: str, platform: str = "gpu") -> jax.ShapeDtypeStruct:
    sharding = jax.sharding.SingleDeviceSharding(jax.devices(platform)[0])
    return jax.ShapeDtypeStruct(tuple(shape), jnp.dtype(dtype), sharding=sharding)


def describe(shape: Sequence[int], dtype: str) -> str:
    return f"{dtype} {'x'.join(map(str, shape))}"


def table(headings: Sequence[str], rows: Sequence[Sequence[str | float | None]]) -> str:
    def cell(value: str | float | None) -> str:
        return "" if value is None else value if isinstance(value, str) else f"{value:,.0f}"

    lines = [headings, ["---", *["--:"] * (len(headings) - 1)], *rows]
    return "\n".join(f"| {' | '.join(map(cell, line))} |" for line in lines)
