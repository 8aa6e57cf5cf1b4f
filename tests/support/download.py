"""Puts the real models of the tests into the hub's cache: python -m tests.support.download

transformers asks for each file by its name. The product asks for a list of the commit's files first, which some
mirrors of the hub do not give. It needs no list for a model that is already in the cache.
"""

from transformers import AutoModelForCausalLM, AutoModelForSequenceClassification, AutoTokenizer

from tests.support.models import MEDIUM, SMALL
from tests.support.routing import CLASSIFIER

MODELS = {
    SMALL: AutoModelForCausalLM,
    MEDIUM: AutoModelForCausalLM,
    CLASSIFIER: AutoModelForSequenceClassification,
}

if __name__ == "__main__":
    for name, kind in MODELS.items():
        AutoTokenizer.from_pretrained(name)
        kind.from_pretrained(name)
