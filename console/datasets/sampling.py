"""Which of a dataset's questions are asked: those of `dataset.subjects`, and a sample of `dataset.limit`."""

from collections import defaultdict
from collections.abc import Iterable

from console.config.dataset import DatasetSettings
from console.datasets.rows import column_key
from console.errors import SettingError
from console.keys import digest
from console.text import nearest


def sampled_places(ranked: Iterable[tuple[str | None, str]], limit: int, seed: int) -> list[int]:
    """The positions of a sample in which each subject has its share, given each question's subject and a hash.

    Every question gets a rank that does not depend on `limit`, so a larger sample holds a smaller one.
    """
    subjects: dict[str | None, list[tuple[str, int]]] = defaultdict(list)
    for position, (subject, hashed) in enumerate(ranked):
        subjects[subject].append((hashed, position))
    ranks = []
    for subject, members in subjects.items():
        # Each subject's questions are spaced evenly over [0, 1), from a seeded offset.
        offset = int(digest([seed, subject])[:8], 16) / 16**8
        ranks += [((i + offset) / len(members), position) for i, (_, position) in enumerate(sorted(members))]
    return sorted(position for _, position in sorted(ranks)[:limit])


def wanted_subjects(present: set[str | None], settings: DatasetSettings) -> set[str | None]:
    if not settings.subjects:
        return present
    keys = {name: column_key(name) for name in present if name}
    for name in settings.subjects:
        if column_key(name) not in keys.values():
            match, held = nearest(name, keys), ", ".join(sorted(keys)[:60]) or "no subjects"
            hint = f"Did you mean {match}?" if match else f"It has {held}."
            raise SettingError("dataset.subjects", f"the dataset has no subject {name}. {hint}")
    wanted = set(map(column_key, settings.subjects))
    return {name for name, key in keys.items() if key in wanted}
