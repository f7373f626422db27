import json
from contextlib import aclosing
from pathlib import Path

import jsonschema_rs
import pytest
from pydantic import ValidationError

from adapters.agents.agent import DRIVERS, Agent
from adapters.agents.native import strict_schema
from adapters.agents.settings import AgentSettings, detect_agent
from policy.model.results import Plan, ReviewResult, WorkResult
from sandbox.network import Network
from tests.support.model_server import Fail


@pytest.mark.parametrize(
    ("table", "remedy"),
    [
        ({"driver": "command"}, "needs a program"),
        ({"driver": "command", "command": ["x"], "api_key": "top-secret"}, "protocol ="),
        ({"driver": "claude", "protocol": "openai"}, "remove protocol"),
        ({"api_key": "top-secret\nmore"}, "copy it again"),
        ({"base_url": "localhost:8000"}, "https://host/v1"),
        ({"base_url": "https://me:top-secret@example.com"}, "set api_key"),
        ({"driver": "acp"}, "acp driver needs a program"),
        ({"headers": {"x-key": "top-secret\nmore"}}, "copy it again"),
        ({"headers": {"a b": "top-secret"}}, "letters, digits"),
        ({"headers": {"Host": "other"}}, "sets host itself"),
        ({"env": {"ANTHROPIC_API_KEY": "top-secret"}}, "set api_key"),
        ({"region": "us-east-1"}, "needs provider"),
        ({"provider": "bedrock", "region": "us-east-1"}, "set model"),
        ({"provider": "bedrock", "model": "m", "region": "US East"}, "us-east-1"),
        ({"provider": "vertex", "model": "m", "project": "a/b"}, "set project"),
        ({"provider": "vertex", "model": "m", "project": "p", "api_key": "top-secret"}, "remove api_key"),
        ({"provider": "Azure", "model": "m"}, "set base_url"),
        ({"mounts": ["tools"]}, "absolute"),
        ({"prices": {"input": -1, "output": 1}}, "greater than or equal to 0"),
    ],
)
def test_a_wrong_setting_names_its_remedy_and_no_secret(table, remedy):
    with pytest.raises(ValidationError, match=remedy) as error:
        AgentSettings(**table)
    assert "top-secret" not in str(error.value)


def test_a_pasted_key_loses_its_line_end_and_never_prints():
    settings = AgentSettings(api_key="top-secret\r\n")
    assert settings.upstream.key == "top-secret"
    assert "top-secret" not in f"{settings!r}{settings.upstream!r}"


def test_the_first_installed_program_with_a_key_is_detected(tmp_path):
    for name in ("codex", "qwen"):
        (tmp_path / name).touch(mode=0o755)
    keys = {"ANTHROPIC_API_KEY": "a", "OPENAI_API_KEY": "o", "DASHSCOPE_API_KEY": "d"}
    environ = {"PATH": str(tmp_path), "OPENAI_BASE_URL": "https://models.example.com/v1"}

    found = detect_agent(environ | keys)

    assert (found.driver, found.upstream.key, found.base_url) == ("codex", "o", environ["OPENAI_BASE_URL"])
    assert detect_agent(environ | keys | {"OPENAI_API_KEY": " "}).driver == "qwen"
    assert detect_agent(environ) is None


@pytest.mark.parametrize(
    ("table", "remedy"),
    [
        ({"command": ["/nowhere/claude"], "api_key": "k"}, "npm install"),
        ({"command": ["true"]}, "set api_key"),
        ({"command": ["true"], "api_key": "k", "mounts": ["/nowhere"]}, "/nowhere does not exist"),
    ],
)
def test_a_problem_names_its_remedy(table, remedy):
    assert remedy in Agent(AgentSettings(**table), Network()).problem()


@pytest.mark.parametrize("driver", ["claude", "codex", "qwen"])
async def test_a_probe_tries_key_and_model_with_one_request(driver, model):
    async def probe(key):
        settings = AgentSettings(driver=driver, command=["true"], model="m", base_url=model.url, api_key=key)
        async with aclosing(Agent(settings, Network())) as agent:
            return await agent.probe()

    assert await probe(model.key) is None
    assert len(model.requests) == 1
    assert "Check api_key" in await probe("wrong")
    model.script = lambda prompt: [Fail("rejected")]
    assert "Check model" in await probe(model.key)


async def test_a_server_with_no_list_of_models_passes_the_probe(model):
    settings = AgentSettings(driver="codex", command=["true"], base_url=model.url, api_key=model.key)
    async with aclosing(Agent(settings, Network())) as agent:
        assert await agent.probe() is None


def test_the_tested_versions_are_those_that_the_tests_install():
    file = Path(__file__).parents[2] / "scripts/tools/agents/package.json"
    pinned = json.loads(file.read_text())["dependencies"]
    for driver in (DRIVERS[name] for name in ("claude", "codex", "qwen")):
        [package] = [name for name in pinned if name in driver.install_hint]
        assert driver.tested_version == pinned[package]


def nodes(schema):
    yield schema
    inner = [*schema.get("properties", {}).values(), *schema.get("anyOf", []), schema.get("items")]
    for each in filter(None, inner):
        yield from nodes(each)


@pytest.mark.parametrize("result", [Plan, WorkResult, ReviewResult])
def test_a_strict_schema_keeps_every_property_and_requires_it(result):
    schema = strict_schema(result.model_json_schema())
    assert list(schema["properties"]) == list(result.model_fields)
    for node in nodes(schema):
        assert not node.keys() & {"$ref", "$defs", "default", "minLength"}
        if node.get("type") == "object":
            assert (node["required"], node["additionalProperties"]) == (list(node["properties"]), False)


def test_a_strict_schema_still_allows_null_and_still_knows_its_choices():
    validator = jsonschema_rs.validator_for(strict_schema(ReviewResult.model_json_schema()))
    finding = {
        "severity": "minor",
        "message": "Odd",
        "path": None,
        "line": None,
        "command": None,
        "suggestion": None,
        "end_line": None,
    }
    assert validator.is_valid({"findings": [finding], "criteria": []})
    assert not validator.is_valid({"findings": [finding | {"severity": "huge"}], "criteria": []})


@pytest.mark.parametrize(
    ("name", "value", "secrets"),
    [
        ("X-Tenant", "dummy-of-the-tenant", ["dummy-of-the-tenant"]),
        ("X-Relay", "Bearer dummy1234", ["Bearer dummy1234", "dummy1234"]),
        ("X-Stage", "production", []),
        ("X-Title", "Mergewright at Acme", []),
        ("HTTP-Referer", "https://forge.example/acme", []),
        ("anthropic-version", "2023-06-01", []),
    ],
)
def test_a_header_is_a_secret_unless_it_is_public_or_a_plain_word(name, value, secrets):
    assert AgentSettings(headers={name: value}).secrets() == secrets
