import json
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from console.errors import SettingError
from console.records import EdgeReply
from console.routers.base import RouterInput
from console.routers.learned import load_learned
from console.routers.learning.arithmetic import sums_hold
from console.routers.learning.features import reply_signals, shape, terms
from tests.support.routing import fitted_file, question, write_questions


@pytest.fixture(scope="module")
def reading_replies(tmp_path_factory):
    return load_learned(fitted_file(tmp_path_factory.mktemp("router") / "r.json", with_reply=True))


def test_it_ranks_new_questions_by_their_gain(tmp_path):
    router = load_learned(fitted_file(tmp_path / "r.json", hard=lambda n: n % 3 == 0))
    hard, easy = (
        [router.score(RouterInput(question(n))) for n in range(first, 130, 3)] for first in (99, 100)
    )
    assert min(hard) > max(easy)


@given(st.text(), st.text(alphabet="0123456789+-*/=(). $x,e"))
def test_any_text_gets_a_score(reading_replies, asked, replied):
    assert 0 <= reading_replies.score(RouterInput(asked, EdgeReply(replied))) <= 1


def test_what_a_saved_router_measures_never_changes():
    assert terms("Is 2+2 四?") == ["is", "2", "+", "2", "四", "?", "is 2", "2 +", "+ 2", "2 四", "四 ?"]
    assert shape("Add 10 + 2.") == pytest.approx(
        [*map(math.log1p, (11, 0, 2)), 3 / 11, math.log(2), math.log(2), 2.75, 1]
    )
    signals = reply_signals("Add 10 + 2.", EdgeReply("10 + 2 = 13.5", True, (-1.0, -3.0)), True)
    assert signals[8:] == pytest.approx(
        [
            0,
            0.693,
            0.333,
            0,
            1,
            0,
            0.693,
            0.8,
            0.154,
            1,
            0,
            0.693,
            1,
            0.135,
            0.05,
            0.368,
            0.209,
            0.159,
            1.609,
        ],
        abs=1e-3,
    )


@pytest.mark.parametrize(
    ("text", "holds"),
    [
        ("So 3 x 4 = 12 eggs, and $1,200 / 4 = $301.", [True, False]),
        ("10 / 3 = 3.33", [True]),
        ("2y - 3 = 7, and 1 / 0 = 4, and 9 ** 9 ** 9 = 1, and 1 / 4 = 25%", []),
    ],
)
def test_written_sums_are_checked(text, holds):
    assert list(sums_hold(text)) == holds


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 4}, "from a newer release"),
        ({"format": 3}, "damaged"),
        ({"conversations": None}, "damaged"),
        ({"quantiles": [1, 0]}, "damaged"),
        ({"shapes": None}, "damaged"),
    ],
)
def test_a_file_that_is_not_ours_is_refused(tmp_path, change, message):
    fitted_file(file := tmp_path / "r.json")
    file.write_text(json.dumps(json.loads(file.read_text()) | change))
    with pytest.raises(SettingError, match=message):
        load_learned(str(file))


def test_the_plan_says_when_it_is_unfitted_for_other_models_or_flattered(workspace, server):
    write_questions(workspace, 100)
    workspace.write("learned", edge=server.side(), cloud=server.side(model="other"))
    assert "tune" in workspace.plan().runs[0].obstacle
    models, seen = workspace.plan(f"router.file={fitted_file(workspace.folder / 'r.json')}").warnings
    assert "fitted with large as the cloud, not other" in models
    assert "fitted on 60 of these 100 questions" in seen
