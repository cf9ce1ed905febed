"""The reader of clients' bytes."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

msgpack = pytest.importorskip("msgpack", reason="the carla extra is not installed")

from hdsim_carla.server import protocol  # noqa: E402

QUICK = settings(max_examples=150, deadline=None, derandomize=True)
leaves = st.none() | st.booleans() | st.integers(-(2**63), 2**64 - 1) | st.floats(allow_nan=False) | st.text(max_size=9)
values = st.recursive(leaves, lambda inner: st.lists(inner, max_size=3).map(tuple), max_leaves=6)
requests = st.builds(
    protocol.Request, st.integers(0, 2**32), st.text(max_size=9), st.booleans(), st.lists(values, max_size=3).map(tuple)
)


def packed(request):
    return msgpack.packb((0, request.id, request.name, ((not request.awaited,), *request.args)))


def read(data, chunk=1 << 16):
    reader, found = protocol.RequestReader(), []
    for start in range(0, len(data), chunk):
        reader.feed(data[start : start + chunk])
        found += iter(reader.take, None)
    return found


@QUICK
@given(st.lists(requests, max_size=3), st.integers(1, 40))
def test_requests_come_out_whole_however_the_bytes_are_cut(sent, chunk):
    assert read(b"".join(map(packed, sent)), chunk) == sent


@QUICK
@given(requests, st.integers(0, 200), st.binary(max_size=12), st.integers(0, 4))
def test_damage_costs_at_most_the_connection(request, place, junk, lost):
    good = packed(request)
    place %= len(good)
    reader = protocol.RequestReader()
    reader.feed(good + good[:place] + junk + good[place + lost :])
    assert reader.take() == request
    try:
        assert all(isinstance(each.name, str) and isinstance(each.args, tuple) for each in iter(reader.take, None))
    except protocol.ProtocolError as error:
        assert str(error)


@pytest.mark.parametrize(
    ("argument", "cause"),
    [
        (b"\x91" * 2000 + b"\x00", "nested too deeply"),
        (msgpack.packb([0] * (protocol.MAX_ITEMS + 1)), "10001 exceeds"),
        (msgpack.packb([[[0] * 10] * 10] * 10 + ["x" * protocol.MAX_MESSAGE]), "only a map may be over 4 MB"),
        (msgpack.packb({"key": 1}), "cannot be read"),
    ],
    ids=["deep", "long", "large", "mapping"],
)
def test_limits(argument, cause):
    with pytest.raises(protocol.ProtocolError, match=cause):
        read(b"\x94\x00\x01\xa1f\x92\x91\xc2" + argument)


def test_a_map_may_be_large_but_not_endless(monkeypatch):
    request = protocol.Request(1, "copy_opendrive_to_file", True, ("x" * (protocol.MAX_MESSAGE + 1), (2.0, 50.0)))
    assert read(packed(request)) == [request]
    monkeypatch.setattr(protocol, "MAX_MAP_MESSAGE", 2 << 20)
    with pytest.raises(protocol.ProtocolError, match="over 2 MB"):
        read(packed(request))
