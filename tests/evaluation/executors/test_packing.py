import sys
from pathlib import Path

import pytest

from hdsim import InputError
from hdsim_evaluation.executors import file_selection
from hdsim_evaluation.executors.file_selection import FileSelection
from hdsim_evaluation.executors.staged_files import Manifest, pickle_for_main_process, unpickled
from hdsim_sim.settings import EpisodeSettings


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(*names, text=""):
        for name in names:
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_text(text)

    return write


def packed(**settings):
    selection = FileSelection()
    selection.add_settings(EpisodeSettings(**settings))
    return selection.staged_files()


def names_in(staged_files):
    return {str(Path(name).relative_to(Path.cwd())) for name in staged_files.files}


def test_code_takes_its_folder_along_but_no_keys_environments_or_results(write, monkeypatch, capsys):
    kept = {"code/main.py", "code/helper.py", "code/data/weights.bin", "other/config.yaml"}
    write(*kept, "other/unnamed.txt", "code/.env", "code/.git/HEAD", "code/server.PEM", "code/venv/pyvenv.cfg")
    write("code/results/one/campaign.json", "code/results/one/report.html", "code/cut/episodes/0/episode.json")
    write("code/notes.txt", text="use sk-0123456789abcdef")
    monkeypatch.setenv("OPENAI_API_KEY", "sk-0123456789abcdef")
    assert names_in(packed(stack=f"exec:{sys.executable} code/main.py --config=other/config.yaml")) == kept
    said = capsys.readouterr().err
    assert "notes.txt' is not sent" in said and "OPENAI_API_KEY" in said and "sk-0" not in said


def test_a_package_goes_even_if_it_is_installed_but_its_libraries_do_not(write, monkeypatch):
    write("site-packages/planner/__init__.py", text="import library, own\nclass Stack:\n    step = print")
    write("site-packages/planner/table.csv", "site-packages/library.py", "own.py", "unused.py")
    monkeypatch.syspath_prepend(Path("site-packages").absolute())
    staged_files = packed(stack="planner:Stack")
    assert names_in(staged_files) == {"site-packages/planner/__init__.py", "site-packages/planner/table.csv", "own.py"}
    assert staged_files.manifest.import_folders == (str(Path.cwd()), str(Path("site-packages").absolute()))


def test_links_and_names_from_home_lead_to_the_copies(write, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    write("store/v2/weights.bin", text="2")
    Path("latest").symlink_to("store/v2")
    Path("store/v2/loop").symlink_to(".")
    Path("logs").mkdir()
    args = {"weights": ["~/latest/weights.bin"], "folder": f"{tmp_path}/latest/", "logs": f"{tmp_path}/logs"}
    staged_files, root = packed(stack="basic", stack_args=args), str(tmp_path / "node")
    staged_files.unpack(root)
    there = unpickled(staged_files.manifest.pickle_for_node(args, root))
    Path("store/v2/weights.bin").unlink()
    assert Path(there["weights"][0]).read_text() == Path(there["folder"], "loop/weights.bin").read_text() == "2"
    assert there["logs"] == args["logs"]


def test_only_whole_names_are_translated_and_they_come_back_as_they_were():
    manifest = Manifest("/w", (), {name: name for name in ("/a/s.py", "/a")})
    sent = {"/a/s.py:Stack": ["exec:run --in=/a '/a/s.py'", "/a/style.json", "/b/a", "/ab", Path("/c"), Path("c")]}
    there = unpickled(manifest.pickle_for_node(sent, "/root"))
    moved = ["exec:run --in=/root/a '/root/a/s.py'", "/a/style.json", "/b/a", "/ab", Path("/root/c"), Path("c")]
    assert there == {"/root/a/s.py:Stack": moved}
    assert unpickled(pickle_for_main_process(there, "/root")) == sent


def test_too_much_is_refused_with_the_folder_that_holds_it(write, monkeypatch):
    monkeypatch.setattr(file_selection, "MAX_BYTES", 100)
    write("main.py", "videos/a.mp4", "videos/b.mp4", text="x" * 40)
    with pytest.raises(InputError, match=r"with 'main\.py' there is more to send .* most of it in '.*/videos'"):
        packed(stack="exec:python main.py")
