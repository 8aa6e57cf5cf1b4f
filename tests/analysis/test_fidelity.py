import numpy as np
import pytest
from scipy.stats import entropy

from console.analysis.fidelity import fidelity

REFERENCE, CLOSE, FAR = [0.5, 0.3, 0.15, 0.05], [0.6, 0.2, 0.05, 0.15], [0.1, 0.6, 0.2, 0.1]


def test_whole_distributions_give_the_exact_figures():
    found = fidelity((np.log(REFERENCE), np.log(other)) for other in (CLOSE, FAR))
    assert (found.positions, found.same_top_token, found.kl_top_tokens) == (2, 0.5, None)
    assert found.kl == pytest.approx((entropy(REFERENCE, CLOSE) + entropy(REFERENCE, FAR)) / 2)


def test_a_list_of_the_likeliest_tokens_gives_a_lower_bound_and_says_so():
    found = fidelity([(np.log(REFERENCE), np.log([*CLOSE[:2], np.nan, np.nan]))])
    assert found.kl == pytest.approx(entropy([0.5, 0.3, 0.2], [0.6, 0.2, 0.2]))
    assert (found.kl < entropy(REFERENCE, CLOSE), found.kl_top_tokens) == (True, 2)
