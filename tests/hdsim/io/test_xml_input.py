import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hdsim.errors import InputError
from hdsim.io import xml_input
from hdsim.io.xml_input import iterate_xml, read_xml

TEXT = '<?xml version="1.0" encoding="UTF-8"?>\n<a>\n<b name="Straße"/>\n</a>\n'


def parse_xml(text, name):
    *_, root = iterate_xml(text, name)
    return root


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_encoding_and_line_endings_do_not_change_the_text(tmp_path, encoding, newline):
    path = tmp_path / "a.xml"
    path.write_bytes(("\n" * (encoding == "utf-8") + TEXT).replace("\n", newline).encode(encoding))
    root, text = read_xml(path), xml_input.read_xml_text(path)
    assert (root[0].get("name"), text) == ("Straße", TEXT)


def test_namespaces_are_taken_off():
    assert parse_xml('<a xmlns="urn:x"><b/></a>', "f").find("b") is not None


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (" \n", "is empty"),
        (TEXT[:-9], "is cut off"),
        ("<a>\n<b></a>", "not well-formed XML: mismatched tag: line 2"),
        ('<!DOCTYPE a [<!ENTITY x "y">]><a>&x;</a>', "entity 'x' is not allowed"),
        ("<a>" * 65 + "</a>" * 65, "limit of 64"),
    ],
)
def test_bad_xml_is_refused_by_name(text, cause):
    with pytest.raises(InputError, match=f"'my.xml'.*{cause}"):
        parse_xml(text, "my.xml")


def test_an_entity_in_a_comment_is_only_text():
    assert parse_xml('<!-- <!ENTITY x "y"> --><a/>', "f").tag == "a"


def test_size_limits(tmp_path, monkeypatch):
    path = tmp_path / "a.xml"
    path.write_text("<a><b/><b/></a>")
    monkeypatch.setattr(xml_input, "MAX_ELEMENTS", 2)
    with pytest.raises(InputError, match="more elements than the limit of 2"):
        read_xml(path)
    monkeypatch.setattr(xml_input, "MAX_BYTES", 10)
    with pytest.raises(InputError, match="larger than the limit"):
        read_xml(path)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.binary(max_size=20), st.integers(0, len(TEXT)))
def test_any_bytes_parse_or_are_refused(tmp_path_factory, junk, at):
    path = tmp_path_factory.getbasetemp() / "junk.xml"
    path.write_bytes(TEXT.encode()[:at] + junk + TEXT.encode()[at:])
    try:
        assert read_xml(path).tag
    except InputError as error:
        assert "junk.xml" in str(error)


@pytest.mark.parametrize(
    ("declared", "saved_as", "name"),
    [
        ("GBK", "gbk", "中山路"),
        ("ISO-8859-2", "iso-8859-2", "Łódź"),
        ("Shift_JIS", "shift_jis", "東京"),
        ("ISO-8859-1", "utf-8", "Straße"),  # an editor changed the encoding, and left the declaration
        ("ANSI", "cp1252", "Straße"),
    ],
)
def test_a_declared_encoding_is_honoured_where_it_fits(tmp_path, declared, saved_as, name):
    path = tmp_path / "a.xml"
    path.write_bytes(f'<?xml version="1.0" encoding="{declared}"?>\n<a name="{name}"/>'.encode(saved_as))
    assert read_xml(path).get("name") == name
