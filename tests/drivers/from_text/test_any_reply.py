"""Whatever a model replies: programs stay within bounds, nothing is run, and reports hold no markup of its making."""

import json
import sys
from contextlib import contextmanager
from html.parser import HTMLParser
from itertools import count

from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from hdsim_drivers.llm.interface import ModelError
from hdsim_drivers.perception.program import BOUNDS, DIRECTIONS, EDIT_KINDS, EDITS_PER_LAYER
from hdsim_drivers.styles.from_text.author import DriverDescription
from hdsim_drivers.styles.style import LAYER_NAMES, MEASURES, Style
from hdsim_scenarios import run
from support.authors import COURIER, replying, scripted_author
from support.models import keep_replies_in, scripted_server

MARK = "planted"
CODE = [f"__import__('os').system('echo {MARK}')", f"{{{{ {MARK}.__class__ }}}}", f"$(echo {MARK})", f"{{0.{MARK}}}"]
MARKUP = [f"<{MARK}>", f"</script><{MARK}>", f'"><img {MARK}=1>', f"' {MARK}='1", f"<!--><{MARK}/>", "\x1b[2J"]

words = st.lists(st.sampled_from(CODE + MARKUP) | st.text(max_size=8), min_size=1, max_size=4).map("".join)
anything = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | words,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(words, inner, max_size=3),
    max_leaves=5,
)


def mostly(valid):
    return st.integers(0, 39).flatmap(lambda draw: anything if draw == 39 else valid)


edit = st.fixed_dictionaries(
    {"kind": st.sampled_from(EDIT_KINDS), "amount": mostly(st.floats(-4, 6))},
    optional={"wobble": st.floats(0, 2), "where": st.lists(st.sampled_from(DIRECTIONS), max_size=3)},
)
edits = st.lists(edit, min_size=1, max_size=4)
statement = st.fixed_dictionaries(
    {
        "trait": st.sampled_from(["normal", "aggressive", "drunk", "distracted"]),
        "misperception": words,
        "measure": mostly(st.sampled_from(list(MEASURES))),
        "change": st.sampled_from(["up", "down"]),
    }
)
variant = st.fixed_dictionaries({"text": words, "edits": edits})
stages = {
    "description": words,
    "misperceptions": st.fixed_dictionaries(dict.fromkeys(LAYER_NAMES, statement)),
    "program": st.fixed_dictionaries(dict.fromkeys(LAYER_NAMES, edits), optional={"lapse_rate": mostly(st.just(0.5))}),
    "revision": variant,
    "lapses": st.fixed_dictionaries({"lapses": st.lists(variant, min_size=1, max_size=2)}),
}
line = st.builds(
    "{}: {} (reaction up) {} {:f} wobble {:f}".format,
    st.sampled_from([*LAYER_NAMES, "tired"]), words, st.sampled_from(EDIT_KINDS), st.floats(-4, 6), st.floats(0, 2),
)  # fmt: skip
in_words = st.lists(line, min_size=1, max_size=3).map("\n".join)
replies = st.fixed_dictionaries({name: mostly(it | in_words).map(lambda it: [it]) for name, it in stages.items()})

_watchers = []
sys.addaudithook(lambda event, arguments: _watchers and _watchers[-1](event, arguments))


@contextmanager
def nothing_is_run():
    ran = []

    def watch(event, arguments):
        if event.startswith(("compile", "import", "os.", "subprocess.")) and MARK in repr(arguments[:2]):
            ran.append(event)

    _watchers.append(watch)
    try:
        yield
    finally:
        _watchers.pop()
    assert not ran


@settings(max_examples=50, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(replies, st.booleans())
@example(COURIER | {"revision": {"text": CODE[0], "edits": [{"kind": "size", "amount": 6, "wobble": 2}]}}, False)
def test_a_reply_is_rejected_or_gives_a_style_within_bounds(replies, outside):
    author, drivers = scripted_author(replies)[0], [DriverDescription("a driver", outside)]
    with nothing_is_run():
        try:
            (style,) = author.elaborate(drivers, author.write(drivers))
        except ModelError:
            return
    variants = (*style.revisions, *style.lapses)
    for layer in (*(getattr(style.program, name) for name in LAYER_NAMES), *(it.edits for it in variants)):
        assert len(layer) <= EDITS_PER_LAYER
        for edit in layer:
            low, high = BOUNDS[edit.kind]
            assert low <= edit.amount <= high
            assert max(edit.spread, edit.wobble) <= (high - low) / 2
    assert Style.model_validate(json.loads(style.model_dump_json())) == style
    assert "".join([style.description, *style.misperceptions.values(), *(it.text for it in variants)]).isprintable()


class _Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.names, self.text = set(), ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.names |= {tag, *(name for name, _ in attributes)}

    def handle_data(self, data):
        self.text += data


def test_a_reply_is_only_ever_text_in_a_report(monkeypatch, tmp_path):
    folders = (tmp_path / str(number) for number in count())

    @settings(max_examples=2, deadline=None, derandomize=True)
    @given(words)
    @example(" ".join(CODE + MARKUP))
    def check(words):
        answer, folder = replying(COURIER | {"description": f"shown {words}"}), next(folders)
        keep_replies_in(monkeypatch, folder / "cache")
        with (
            scripted_server(monkeypatch, lambda body: answer([it["content"] for it in body["messages"]])),
            nothing_is_run(),
        ):
            result = run(describe=["a courier"], llm="openai:scripted", vehicles=2, duration=1, out=folder / "run")
        page = _Page(result.report.read_text("utf-8"))
        assert not any(MARK in name for name in page.names)
        assert (
            json.loads((result.folder / "styles.json").read_bytes())["styles"]["described-1"]["description"]
            in page.text
        )

    check()
