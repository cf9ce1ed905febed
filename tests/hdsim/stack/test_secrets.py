"""Secrets reach the stack and nothing else, and what a stack says reaches files and the terminal as plain text."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from hdsim import InputError, secrets
from hdsim.secrets import concealed, printable, revealed
from hdsim.stack.errors import LONGEST_MESSAGE, StackError
from hdsim.stack.handle import open_stack
from hdsim_cli.main import app
from hdsim_evaluation.cases.shrinking import shrink
from hdsim_sim.flags import settings_from_flags
from support.stacks import CONDITIONS, VEHICLE, frame, town

SECRET = "Zq7x9Wv4Kp2m"
STACKS = f"""
import math, os
from hdsim import Control

class Blind:
    def __init__(self, api_key, max_tokens):
        assert api_key == {SECRET!r}[:6] + {SECRET!r}[6:]
        print("\\x1b[2Jmy key is", api_key)
    def step(self, obs):
        x, y = obs.route[min(5, len(obs.route) - 1)] - (obs.ego.x, obs.ego.y)
        return Control(14 - obs.ego.speed, math.sin(math.atan2(y, x) - obs.ego.heading))

class Loud:
    def __init__(self, password):
        self.password = password
    def step(self, obs):
        os.write(1, b"\\x1b]0;title\\x07native\\x00\\x9b\\n")
        os.write(2, f"\\x1b[31mred {{self.password}}\\x1b[0m\\x08\\n".encode())
        raise ValueError(f"\\x1b[2Jstart {{self.password!r}} " + "x" * 2_000_000 + "\\ud800 end\\x07")

def broken(token):
    raise ValueError(f"\\x1b[2J{{token}}" + "x" * 2_000_000)
"""
PROGRAM = """
import json, sys
hello = json.loads(input())
print("\\x1b[31m", sys.argv, hello, file=sys.stderr)
print(json.dumps({"type": "error", "message": f"\\x1b[2J{sys.argv[2][::-1]} {hello['args']['token'][::-1]}"}))
"""
CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


@pytest.fixture(autouse=True)
def stacks(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(secrets, "_kept", {})
    Path("telling.py").write_text(STACKS)


@pytest.mark.parametrize(
    "args",
    [
        *(
            {name: SECRET}
            for name in ("api_key", "apiKey", "OPENAI_API_KEY", "key", "token", "hf_token", "accesstoken")
        ),
        *({name: SECRET} for name in ("password", "db_pass", "pwd", "client_secret", "auth", "api_key_2")),
        {"model": {"headers": {"X-Api-Key": SECRET}, "retries": 3}},
        {"credentials": {"user": "me", "value": SECRET}},
        {"api_keys": [SECRET, "another"]},
        {"argv": ["--token", SECRET]},
        {"header": f"Authorization: Bearer {SECRET}"},
        {"servers": [f"https://me:{SECRET}@host/v1", f"redis://:x{SECRET}@host:6379/0"]},
        {"url": f"https://{SECRET}@host"},
        {"url": f"postgres://me:p@ss/{SECRET}@host/db"},
        {"url": f"postgres://me:p@{SECRET}@host/db"},
        {"url": f"https://host/v1?a=1&access_token={SECRET}&b=2"},
        {"database": f"Server=x;Password={SECRET};Port=1"},
        {"anything": f"sk-{SECRET}{SECRET}"},
    ],
    ids=lambda args: str(args).replace(SECRET, "S"),
)
def test_a_secret_argument_is_replaced_by_a_reference(args):
    settings = settings_from_flags({"stack": "a.py:B", "stack_arg": args})
    assert SECRET not in settings.model_dump_json()
    assert settings_from_flags({"stack": "a.py:B", "stack_arg": settings.stack_args}).stack_args == settings.stack_args
    assert revealed(settings.stack_args) == args


@pytest.mark.parametrize(
    "words",
    ["--token S", "--api-key=S --fast", "--password 'a S'", '--password="S b"', "-key S", "https://me:S@host/x"],
)
@pytest.mark.parametrize("line", ["exec:./drive {}", "exec:env API_KEY=S ./drive {}", 'exec:sh -c "./drive {}"'])
def test_a_secret_in_a_command_line_is_replaced_by_a_reference(line, words):
    command = line.format(words).replace("S", SECRET)
    settings = settings_from_flags({"stack": command})
    assert SECRET not in settings.stack and "./drive" in settings.stack
    assert revealed(settings.stack) == command


def test_harmless_arguments_are_kept():
    args = {"max_tokens": 256, "keyframe": "first", "key_frames": "all", "sort_key": "distance", "monkey": "yes"}
    args |= {"tokenizer": "gpt2", "eos_token": "</s>", "token_budget": "large", "use_auth": True, "key": 3}
    args |= {"api_key_env": "MY_KEY", "credentials": "telling.py", "author": "me", "passing": "left", "bypass": "a"}
    args |= {"url": "http://host:8080/models/a@2/run?tokens=5", "mail": "me@host", "password": ""}
    assert concealed(args) == args
    for spec in ("auth.secrets:Token", "token.py:Key", "secret:Stack", "exec:./run --max-tokens 5 --key-file k"):
        assert concealed(spec) == spec


def test_a_secret_keeps_its_type_and_may_come_from_the_environment(monkeypatch):
    references = concealed({"password": 20240131, "url": "ws://me:1234@host"})
    assert printable("20240131 or 1234, not 12345") == "[hidden] or [hidden], not 12345"
    secrets._kept.clear()
    with pytest.raises(InputError, match="HDSIM_SECRET_PASSWORD"):
        revealed(references)
    monkeypatch.setenv("HDSIM_SECRET_PASSWORD", "77")
    monkeypatch.setenv("HDSIM_SECRET_URL_LOGIN", "you:5")
    assert revealed(references) == {"password": 77, "url": "ws://you:5@host"}


@pytest.mark.parametrize(
    "flags",
    [
        {"stack_arg": f"api_key:{SECRET}"},
        {"stack_arg": {"api_key": SECRET.encode()}},
        {"llm": f"openai:https://me:{SECRET}@host/m"},
        {"llm": f"openai:m?api_key={SECRET}"},
    ],
)
def test_a_refusal_does_not_quote_a_secret(flags):
    with pytest.raises(InputError) as raised:
        settings_from_flags({"stack": "a.py:B", **flags})
    assert SECRET not in str(raised.value)


@pytest.mark.parametrize("words", ["run --stack basic --stack-arg a=1 api_key=S", "bench start --stack exec:a?token=S"])
def test_a_misplaced_secret_is_not_quoted_by_the_command_line(words):
    result = CliRunner().invoke(app, words.replace("=S", f"={SECRET}").split())
    assert result.exit_code == 2 and "=[hidden]'" in result.stderr and SECRET not in result.output


@pytest.mark.parametrize("own_process", [False, True])
def test_what_a_stack_says_is_plain_and_bounded(own_process, capfd):
    handle = open_stack("telling.py:Loud", concealed({"password": f"a\\{SECRET}"}), own_process, 30.0)
    handle.reset(*town(), 7, 0.1, VEHICLE, CONDITIONS)
    with pytest.raises(StackError, match=r"(?s)in step.*ValueError: start '\[hidden\]' x.*x end") as raised:
        handle.step(frame())
    handle.close()
    assert len(str(raised.value)) <= LONGEST_MESSAGE
    assert not CONTROL.search(str(raised.value))
    assert capfd.readouterr().err == "native\ufffd\nred [hidden]\n"
    with pytest.raises(InputError, match=r"cannot be built.*ValueError: \[hidden\]x") as raised:
        open_stack("telling.py:broken", concealed({"token": SECRET}), own_process, 30.0)
    said = f"{raised.value}{raised.value.__cause__}"
    assert SECRET not in said and not CONTROL.search(said) and len(said) < 3 * LONGEST_MESSAGE


@pytest.mark.skipif(os.name != "posix", reason="exec: needs it")
def test_a_program_is_given_its_secrets(capfd):
    Path("program.py").write_text(PROGRAM)
    spec, args = concealed([f"exec:{sys.executable} program.py --password {SECRET}", {"token": f"{SECRET}2"}])
    with pytest.raises(InputError, match=f"\n{SECRET[::-1]} 2{SECRET[::-1]}") as raised:
        open_stack(spec, args, True, 30.0)
    said = str(raised.value) + capfd.readouterr().err
    assert "'--password', '[hidden]'" in said
    assert SECRET not in said and not CONTROL.search(said)


def test_a_campaign_saves_no_secret_and_a_case_is_cut_once_it_is_given_again(monkeypatch):
    command = [sys.executable, "-c", "from hdsim_cli.main import main; main()", "stress", "lead-braking"]
    command += ["--stack", "telling.py:Blind", "--stack-arg", f"api_key={SECRET}", "--stack-arg", "max_tokens=77"]
    done = subprocess.run([*command, "--repeats=1", "--workers=1", "--out=out", "--json"], capture_output=True)
    assert done.returncode == 0, done.stderr
    assert b"\nmy key is [hidden]" in done.stderr
    written = b"".join(path.read_bytes() for path in Path("out").rglob("*.*") if path.is_file())
    assert SECRET.encode() not in written + done.stdout + done.stderr
    document = json.loads(done.stdout)
    assert document["flags"]["stack_arg"] == {"api_key": "${HDSIM_SECRET_API_KEY}", "max_tokens": 77}
    assert document["episodes"][0]["failures"][0]["cause_detail"]["kind"] != "unknown"

    with pytest.raises(InputError, match="Set the variable HDSIM_SECRET_API_KEY"):
        shrink("out", every=True, workers=1, out="cases")
    monkeypatch.setenv("HDSIM_SECRET_API_KEY", SECRET)
    [case] = shrink("out", every=True, workers=1, out="cases")["cases"]
    assert SECRET not in Path(case["file"]).read_text()
