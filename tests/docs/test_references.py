"""Whatever the manual links to or names is there."""

import os
import re
import shlex
from functools import cache
from urllib.parse import unquote

import pytest

from support.command_lines import all_flags, flags_of, resolve
from support.pages import MANUAL, PAGES, ROOT, STUDY_PAGES, anchors, blocks, code_spans, links, page_name

PACKAGES = {folder.name: folder for folder in (ROOT / "hdsim", *ROOT.glob("*/hdsim_*")) if folder.is_dir()}
SOURCE_SUFFIXES = (".py", ".scenic", ".yaml", ".yml", ".toml", ".html", ".js", ".cpp", ".txt", ".mk")
SOURCE_PATH = re.compile(r"[\w.-]+(/[\w.-]+)+\.(py|txt|md|cpp|mk|yaml)|([\w.-]+/)+")
PLACEHOLDER = re.compile(r"[a-z][_-][A-Z]+(?![a-z])|^[A-Z]+-[A-Z]+$")  # as in route_N_left, or NAME-HASH

# Names that belong to other programs, and names that hdsim puts together as it runs.
NOT_IN_THE_SOURCE = {
    *("IDMVehicle", "driverstate", "--build", "slipLane", "libgl1", "libglib2.0-0"),
    *("generate_traffic.py", "BasicAgent", "get_random_location_from_navigation", "--agent-config", "leaderboard_2"),
    *("FollowLeadingVehicle_1", "DynamicObjectCrossing_1", "ControlLoss_1"),
    *("--param out DIR", "--time", "carlaActor", "isSignalized"),
    *("criteria_CollisionTest", "criteria_DrivenDistanceTest", "pedestrian_traj_synch"),
    *("TrackWaypointsAction", "SetAngularVelocityAction", "SetVelocityAction"),
    *("prm_ce", "prm_dpo", "prm_kto", "prm_nca", "truck_7", "win_stay", "v_leader_kmh", "directors/METHOD-SEED/"),
}

each_page = pytest.mark.parametrize("page", PAGES, ids=page_name)


@cache
def project_files():
    found = []
    for folder, inner, names in os.walk(ROOT):
        inner[:] = [
            name for name in inner if name == ".ci" or (name[0] not in "._" and name not in ("results", "build"))
        ]
        found += [ROOT / folder / name for name in names]
    return found


@cache
def source_words():
    sources = [
        path
        for path in project_files()
        if (path.suffix in SOURCE_SUFFIXES or path.name.endswith("file")) and ROOT / "tests/docs" not in path.parents
    ]
    text = " ".join(f"{path} {path.read_text('utf-8', 'ignore')}" for path in sources)
    return set(re.findall(r"\w+", text)) | set(re.findall(r"[\w-]+", text))


def is_defined(dotted):
    """By reading, since to import some modules takes seconds."""
    first, *names = dotted.split(".")
    path = PACKAGES[first]
    while names and ((path / names[0]).is_dir() or list(path.glob(f"{names[0]}.*"))):
        path /= names.pop(0)
    source = (path / "__init__.py" if path.is_dir() else next(path.parent.glob(f"{path.name}.*"))).read_text("utf-8")
    return all(re.search(rf"(def |class |import .*|^ *|\"){name}\b", source, re.MULTILINE) for name in names)


def exists(span):
    """Whether the project has what a code span names. A span that names nothing is passed."""
    if span.startswith("hdsim ") and span[6].islower() | (span[6] == "-"):
        command, rest = resolve([word for word in shlex.split(re.sub(r"[\[\]]", "", span))[1:] if not word.isupper()])
        return {word for word in rest if word.startswith("--")} <= flags_of(command)
    if flag := re.match(r"--[a-z-]+(?= |$)", span):
        return flag[0] in all_flags()
    if dotted := re.match(r"(hdsim\w*)(\.\w+)+", span):
        return dotted[1] not in PACKAGES or is_defined(dotted[0])
    if SOURCE_PATH.fullmatch(span):
        is_in_project = any(f"/{span}" in path.as_posix() for path in project_files())
        return is_in_project or (span.endswith("/") and set(span[:-1].split("/")) <= source_words())
    if name := re.fullmatch(r"([A-Za-z_][\w.-]*)(\(.*\))?", span):
        words = source_words()
        return all(part in words or PLACEHOLDER.search(part) for part in name[1].split("."))
    return True


@each_page
def test_the_commands_flags_paths_and_names_in_a_page_exist(page):
    own = set(re.findall(r"[\w.-]+", " ".join(block.text for block in blocks(page))))  # such as an example's files
    assert [span for span in code_spans(page) if span not in NOT_IN_THE_SOURCE | own and not exists(span)] == []


@pytest.mark.parametrize(
    "span",
    ["hdsim run --fail-on any", "--no-such-flag", "hdsim.roads.load.unload", "roads/nowhere.py", "No" + "SuchClass"],
)
def test_a_wrong_name_is_caught(span):
    assert not exists(span)


def leads_somewhere(page, link):
    name, _, anchor = unquote(link).partition("#")
    target = (page.parent / name).resolve() if name else page
    return target.exists() and (not anchor or anchor in anchors(target))


@each_page
def test_the_links_of_a_page_lead_somewhere(page):
    assert [link for link in links(page) if "://" not in link and not leads_somewhere(page, link)] == []


def pages_linked_from(page):
    return {(page.parent / link.partition("#")[0]).resolve() for link in links(page)}


def test_the_readme_lists_every_page_of_the_manual():
    assert set(MANUAL[1:]) <= pages_linked_from(MANUAL[0])


def test_the_manual_links_to_every_page_beside_the_code():
    assert set(STUDY_PAGES) <= set().union(*map(pages_linked_from, MANUAL))


def test_the_pages_that_the_code_names_exist():
    sources = (path for path in project_files() if path.suffix in SOURCE_SUFFIXES)
    page_path = re.compile(r"docs/[\w-]+\.md|(?:validation|agents_lab)/[\w/]*README\.md")
    named = {name for path in sources for name in page_path.findall(path.read_text("utf-8", "ignore"))}
    assert named and named <= {page_name(page) for page in PAGES}
