"""Each page's blocks are run in order, in a scratch folder, unless a block is marked with what it needs."""

import ast
import json
import re
import shlex
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from xml.etree import ElementTree

import pytest
import yaml
from typer.testing import CliRunner

from hdsim_cli.main import app
from hdsim_evaluation.executors import options
from hdsim_evaluation.regression.compare import compare
from support.command_lines import flags_of, lines, parse, resolve
from support.pages import PAGES, ROOT, Block, blocks, page_name
from support.workers import WorkerInThisProcess

# Why a block may go unrun, and what it must hold to say so.
NEEDS = {
    "carla": r"--backend carla|hdsim carla |CarlaTraffic",
    "cluster": r"--executor ray|executor=.ray|^ray ",
    "docker": r"^docker ",
    "files": r"Town\d\d|\$DATA|\.csv|results\.json|exec:",  # outside maps and recordings, or the reader's own program
    "install": r"pip install |git clone ",
    "minutes": r"hdsim (lab|study|bench|estimate|realism) |make figure-",
    "model": r"--llm (hf|openai)|open_model\(",
}
LOADERS = {"yaml": yaml.safe_load, "json": json.loads, "xml": ElementTree.fromstring, "python": ast.parse}
SHOWN_ONLY = ("text", "mermaid")
IN_THIS_PROCESS = "--workers 1 --no-stack-process"  # results depend on neither

EVERY_BLOCK = [block for page in PAGES for block in blocks(page)]


def is_run(block):
    return block.language not in SHOWN_ONLY and "needs" not in block.marks


def check_marks(block):
    assert block.language in ("sh", *LOADERS, *SHOWN_ONLY) or "file" in block.marks, "name the block's language"
    assert set(block.marks) <= {"needs", "ci", "file", "with"}
    for need in block.marks["needs"].split(",") if "needs" in block.marks else ():
        assert re.search(NEEDS[need], block.text, re.MULTILINE), f"nothing in the block needs {need}"
    if block.language in SHOWN_ONLY:
        assert not re.search(r"^(\$ )?hdsim [a-z]", block.text, re.MULTILINE), "commands go in a sh block"


def check_imports(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("hdsim"):
            exec(ast.unparse(node), {})


@pytest.mark.parametrize("block", EVERY_BLOCK, ids=lambda block: block.where)
def test_a_block_is_well_formed(block):
    check_marks(block)
    if block.language in LOADERS:
        loaded = LOADERS[block.language](block.text)
        if block.language == "python":
            check_imports(loaded)
    for line in lines(block.text) if block.language == "sh" else ():
        if line.arguments is not None:
            parse(line.arguments)


@pytest.mark.parametrize(
    ("language", "marks", "text"),
    [
        ("", {}, "hdsim run"),
        ("text", {}, "hdsim run"),
        ("sh", {"needs": "carla"}, "hdsim run"),
        ("sh", {"skip": ""}, "hdsim run"),
        ("sh", {}, "hdsim walk"),
        ("sh", {}, "hdsim run --vehicle 3"),
        ("sh", {}, "hdsim run --vehicles many"),
        ("sh", {}, "hdsim compare one"),
        ("sh", {}, "hdsim study capacity --km 3"),
        ("sh", {}, "hdsim bench everything"),
        ("sh", {}, "make nothing"),
        ("python", {"needs": "model"}, "from hdsim import Nothing\nopen_model()"),
    ],
)
def test_a_wrong_block_is_caught(language, marks, text):
    with pytest.raises(Exception):  # noqa: B017 (each is caught in its own way)
        test_a_block_is_well_formed(Block("here", language, marks, text))


def with_flags_taken(arguments, flags):
    """Adds those of the flags that the command has. Of a flag that is given twice, the last counts."""
    known = flags_of(resolve(arguments)[0])
    groups = [shlex.split(group) for group in re.split(r" (?=--)", flags.strip())]
    return [*arguments, *(word for group in groups if group[0] in known for word in group)]


def expanded(word):
    return sorted(map(str, Path().glob(word))) if "*" in word else [word]


def run_line(line, block):
    if line.arguments is None:
        done = subprocess.run(line.text, shell=True, capture_output=True, text=True, timeout=60)
        code, output = done.returncode, done.stdout + done.stderr
    else:
        arguments = [each for word in line.arguments for each in expanded(word)]
        if "--help" not in arguments:
            arguments = with_flags_taken(arguments, f"{IN_THIS_PROCESS} {block.marks.get('ci', '')}")
        result = CliRunner().invoke(app, arguments, catch_exceptions=False)
        code, output = result.exit_code, result.output
        if ">" in line.words:
            Path(line.words[-1]).write_text(result.stdout, "utf-8")
    assert code == line.exit_code, f"{block.where}: {line.text}\n{output}"


def run_page(page):
    names = {"__name__": "snippet"}
    for block in filter(is_run, blocks(page)):
        if "file" in block.marks:
            Path(block.marks["file"]).write_text(block.text, "utf-8")
        if block.language == "python":
            exec(compile(block.text, block.where, "exec", dont_inherit=True), names)
        for line in lines(block.text) if block.language == "sh" else ():
            run_line(line, block)


def episodes_of(campaign):
    return json.loads(Path(campaign, "campaign.json").read_text("utf-8"))["episodes"]


def check_tutorial():
    """What its prose says will happen."""
    assert all(episode["encountered"] for episode in episodes_of("before") if episode["failures"])
    assert compare(Path("before"), Path("after"))["fixed"]
    assert "<testcase" in Path("ci/junit.xml").read_text("utf-8")


@pytest.mark.parametrize("page", [page for page in PAGES if any(map(is_run, blocks(page)))], ids=page_name)
def test_a_page_runs(page, tmp_path, monkeypatch):
    for module in {block.marks["with"] for block in blocks(page) if "with" in block.marks}:
        if find_spec(module) is None:
            pytest.skip(f"{module} is not installed")
    for folder in ("docs", "examples"):
        (tmp_path / folder).symlink_to(ROOT / folder)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(options, "LocalWorker", WorkerInThisProcess)
    run_page(page)
    if page.name == "tutorial.md":
        check_tutorial()
    for summary in tmp_path.rglob("episode.json"):  # these leave the exit code at 0
        assert not json.loads(summary.read_text("utf-8"))["error"], summary
