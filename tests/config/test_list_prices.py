"""`price: auto`. A provider's address is only looked up here: nothing is sent to one."""

import pickle
import re
import subprocess
import sys
from datetime import UTC, datetime

import genai_prices
import pytest
import yaml

from console.config.api import ApiSettings
from console.config.price import Price
from console.config.price_table import list_price
from console.config.saving import save_job
from console.errors import SettingError

OPENAI = "https://api.openai.com/v1"
GEMINI = "https://generativelanguage.googleapis.com/v1beta/openai"
CLOUD = {"backend": "api", "model": "gpt-4o-mini", "base_url": OPENAI, "price": "auto"}


def clouds(workspace, *overrides):
    return [spec.job.sides["cloud"] for spec in workspace.specs(*overrides)]


def test_auto_is_a_price_downstream_and_names_its_table(workspace):
    (cloud,) = clouds(workspace.write("cloud-only", cloud=CLOUD | {"max_cost_usd": 1}))
    rates = {"input": 0.15, "output": 0.6, "cached_input": 0.075}
    assert isinstance(cloud.price, Price) and cloud.model_dump(mode="json")["price"] == rates
    assert re.search(
        r"gpt-4o-mini at OpenAI .* genai-prices [\d.]+, dated 20\d\d-\d\d-\d\d", cloud.price.label
    )
    assert pickle.loads(pickle.dumps(cloud)) == cloud
    assert ApiSettings(**cloud.model_dump(mode="json", exclude_unset=True)) == cloud


def test_each_model_of_a_sweep_has_its_own_price_and_saving_keeps_auto(workspace):
    cloud = CLOUD | {"price": {"input": 9, "output": 9}}
    workspace.write("cloud-only", cloud=cloud, sweep={"cloud.model": ["gpt-4o-mini", "GPT-4o"]})
    assert [one.price.input for one in clouds(workspace, "cloud.price=Auto")] == [0.15, 2.5]
    save_job(workspace.document("cloud.price=auto"), saved := workspace.folder / "saved.yaml")
    assert yaml.safe_load(saved.read_text())["cloud"]["price"] == "auto"


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"base_url": "http://127.0.0.1:8000/v1"}, "on this machine"),
        ({"backend": "huggingface", "base_url": None}, "on this machine"),
        (
            {"base_url": "http://gpu-box.invalid:8000/v1"},
            "gpu-box.invalid:8000 is not the address of a provider",
        ),
        ({"base_url": "https://api.openai.com.proxy.invalid/v1"}, "not the address of a provider"),
        ({"base_url": "https://ours--vllm.modal.run/v1"}, "not the address of a provider"),
        ({"model": "gpt-4o-minni"}, r"no model gpt-4o-minni at OpenAI \(the nearest is gpt-4o-mini\)"),
        ({"model": "claude-2-ultra", "base_url": "https://api.anthropic.com/v1"}, "no model claude-2-ultra"),
        ({"model": "gpt-4o", "base_url": "https://ours.openai.azure.com/openai/v1"}, "no model gpt-4o at"),
        ({"model": "text-embedding-3-large"}, "no price for both"),
        ({"model": "sonar", "base_url": "https://api.perplexity.ai"}, "charges for more than"),
        ({"extra_body": {"service_tier": "gold"}}, "with service_tier gold"),
    ],
    ids=str,
)
def test_a_price_that_is_not_certain_is_refused_with_the_fix(workspace, changes, reason):
    with pytest.raises(SettingError, match=rf"cloud\.price: auto finds no price.*{reason}.*Write the rates"):
        workspace.write("cloud-only", cloud=CLOUD | changes).specs()


def test_another_bad_field_is_still_the_one_named(workspace):
    with pytest.raises(SettingError, match=r"cloud\.max_tokens"):
        workspace.write("cloud-only", cloud=CLOUD | {"max_tokens": 0}).specs()


@pytest.mark.parametrize(
    ("address", "model", "extra"),
    [
        (OPENAI, "gpt-4o-2024-05-13", {}),
        (OPENAI, "gpt-4o-mini-2024-07-18", {}),
        (OPENAI, "gpt-4o", {"service_tier": "priority"}),
        (OPENAI, "gpt-5.6-terra", {}),
        (GEMINI, "gemini-2.0-flash-001", {}),
        ("https://api.anthropic.com/v1", "claude-sonnet-4-5-20250929", {}),
        ("https://openrouter.ai/api/v1", "openai/gpt-4o-mini", {}),
    ],
)
@pytest.mark.parametrize("prompt", [1000, 272_000, 272_001])
def test_a_request_costs_what_the_library_says_in_every_tier(address, model, extra, prompt):
    usage = genai_prices.Usage(input_tokens=prompt, cache_read_tokens=600, output_tokens=70)
    theirs = genai_prices.calc_price(usage, model, provider_api_url=address, price_context=extra)
    assert list_price(address, model, extra).cost_usd(prompt, 70, 600) == pytest.approx(
        float(theirs.total_price)
    )


def test_a_price_that_varies_by_the_hour_is_the_dearest_at_any_hour():
    hours = (datetime(2026, 1, 5, hour, tzinfo=UTC) for hour in (3, 20))
    (price,) = {list_price("https://api.deepseek.com/v1", "deepseek-chat", {}, at) for at in hours}
    assert (price.input, price.overstates(0), "upper bounds" in price.label) == (0.27, True, True)


def test_the_table_is_loaded_only_for_auto(workspace):
    workspace.write("cloud-only", cloud=CLOUD | {"price": {"input": 1, "output": 1}})
    program = (
        "import sys, console.cli.main as m; m.main(sys.argv[1:]); sys.exit('genai_prices' in sys.modules)"
    )
    command = [sys.executable, "-c", program, "--batch", workspace.job, "--dry-run"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, "can cost at most" in done.stdout) == (0, True)
