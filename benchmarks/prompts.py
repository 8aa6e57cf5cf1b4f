"""Workload P: long prompts with shared prefixes, on our engine beside stock transformers, in alternating rounds.

python -m benchmarks.prompts
"""

import asyncio
import statistics
from collections import defaultdict

from benchmarks import workloads
from benchmarks.engines import Ours, Reply, Stock, timed
from console.config.sides import HuggingFaceSettings

MAX_TOKENS = 8
ROUNDS = 3


async def main() -> None:
    questions, stock = workloads.prompts_workload(), Stock(workloads.SMALL, MAX_TOKENS)
    results: dict[str, list[tuple[float, list[Reply]]]] = defaultdict(list)
    for _ in range(ROUNDS):
        results["stock generate"].append(await timed(stock, questions))
        for concurrency in (1, 8):
            # A new backend for each round, so that no round inherits another's prefixes.
            fields = {"device": "cpu", "max_tokens": MAX_TOKENS, "concurrency": concurrency}
            ours = await Ours(HuggingFaceSettings(model=workloads.SMALL, **fields)).start()
            results[f"ours, concurrency {concurrency}"].append(await timed(ours, questions))
            await ours.backend.close()
    baseline = results["stock generate"]
    print(f"{'engine':<22}{'seconds':>8}  {'against stock (each round)':<29}same text and count")
    for name, rounds in results.items():
        ratios = [base / seconds for (base, _), (seconds, _) in zip(baseline, rounds, strict=True)]
        against = f"{statistics.median(ratios):.2f}x ({', '.join(f'{ratio:.2f}' for ratio in ratios)})"
        same = all(replies == baseline[0][1] for _, replies in rounds)
        median_s = statistics.median(seconds for seconds, _ in rounds)
        print(f"{name:<22}{median_s:>8.1f}  {against:<29}{'yes' if same else 'NO'}")


if __name__ == "__main__":
    asyncio.run(main())
