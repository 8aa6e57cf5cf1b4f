"""What the reader of `tune --table` says of a table that it cannot use."""

import pytest

from console.errors import InputError
from console.tuning.outcome_table import read_outcomes


@pytest.mark.parametrize(
    ("row", "edge", "message"),
    [
        ("Why?,#DIV/0!,1", "Llama-3.1 8B", "table.csv:2: Llama-3.1 8B is #DIV/0!. It should say"),
        ("Why?,1,1", "llama-3.1-7b", "Did you mean Llama-3.1 8B?"),
        ("Why?,1,1", "qwen", "It has Prompt, Llama-3.1 8B, GPT-4o."),
        ("Why?,,1", "Llama-3.1 8B", "no row with a question and an outcome for each of Llama-3.1 8B, GPT-4o"),
        (",1,1", "Llama-3.1 8B", "has no row with a question"),
    ],
)
def test_a_refusal_names_the_columns_as_the_file_does(tmp_path, row, edge, message):
    (file := tmp_path / "table.csv").write_text(f"Prompt,Llama-3.1 8B,GPT-4o\n{row}\n")
    with pytest.raises(InputError) as refusal:
        read_outcomes(file, {"edge": edge, "cloud": "GPT-4o"}, [])
    assert message in str(refusal.value)
