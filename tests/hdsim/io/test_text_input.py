import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hdsim.errors import InputError
from hdsim.io.text_input import read_text

WORDS = st.sampled_from(["Café", "Köln", "Straße", "°", "€", "m/s²", "–", "“so”", "gap", "1,5", "{}", "map:", "\n"])


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("text") / "a.txt"

    def saved_and_read(content):
        path.write_bytes(content)
        return read_text(path, 2**20)

    return saved_and_read


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(WORDS, max_size=6).map(" ".join), st.sampled_from(["\n", "\r\n", "\r"]))
def test_even_a_short_text_is_read_as_it_was_written(read, encoding, text, newline):
    assert read(text.replace("\n", newline).encode(encoding)) == text


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16-le", "utf-16-be"])
def test_one_accent_at_the_end_of_a_long_file_counts(read, encoding):
    text = "gap: 1\n" * 50_000 + "Café\n"
    assert read(text.encode(encoding)) == text


def test_bytes_that_fit_no_encoding_are_refused_with_their_place(read):
    with pytest.raises(InputError, match=r"a\.txt', byte 4: .* Save it as UTF-8"):
        read(b"map \x81 town")
