import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hdsim.errors import InputError
from hdsim_evaluation.calibration import pairs
from hdsim_evaluation.calibration.pairs import read_pairs, write_pairs

CLEAN = "pair,t,gap,v_follower,v_leader\na,0.0,20.5,10.0,9.5\na,0.1,20.4,10.1,9.6\nb,5.0,8.25,3.0,4.0\n"
HEADER = CLEAN.partition("\n")[0] + "\n"


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return tmp_path_factory.mktemp("pairs") / "pairs.csv"


def read(file, content):
    file.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_pairs(file)


def values(document):
    return {
        pair.name: np.array([pair.t, pair.gap, pair.v_follower, pair.v_leader]).T.tolist() for pair in document.pairs
    }


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("utf-16-be"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace(",", " | "),
        CLEAN.replace(",", "   "),
        "Run 3; site A, north\n" + CLEAN.replace(",", "|").replace("gap", '"gap (m)"'),
        CLEAN.replace(",", ";").replace(".", ",").replace("20,5", "20,500"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace("\n", ",,\n\n"),
        CLEAN.replace(HEADER, 'Pair,"T (s)",GAP [m],V Follower,v-leader (m/s)\n'),
        CLEAN.replace("b,", HEADER + "b,"),
        CLEAN.replace(HEADER, "ID,Time,Net gap,ego_speed,LeaderSpeed\n"),
        ("Messfahrt Köln\n\n" + CLEAN).encode("cp1252"),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(file, content):
    expected = {"a": [[0.0, 20.5, 10.0, 9.5], [0.1, 20.4, 10.1, 9.6]], "b": [[5.0, 8.25, 3.0, 4.0]]}
    assert values(read(file, content)) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (HEADER, "no rows"),
        (CLEAN.replace("v_leader", "lead"), "line 1: .* no column 'v_leader'"),
        (CLEAN.replace("gap", "gap (rods)"), r"unit of 'gap \(rods\)' is not known"),
        (CLEAN.replace("gap", "spacing"), "no column 'gap'.* --column gap=HEADING"),
        (CLEAN.replace("v_leader", "v_leader,gap"), "more than one column 'gap'"),
        (CLEAN.replace("9.6", "fast"), "line 3: v_leader 'fast' should be a number"),
        (CLEAN.replace("9.6", "nan"), "line 3: v_leader 'nan'"),
        (CLEAN.replace("9.6", "120"), "line 3: v_leader '120' is outside"),
        (CLEAN.replace("9.6", "9,6"), "line 3: '6' is beyond the last column"),
        (CLEAN.replace("20.4", '"1,234"'), "line 3: gap '1,234' is ambiguous"),
        (CLEAN.replace(",", ";").replace(".", ",").replace("0,1;", "1.200;", 1), "line 3: t '1.200' is ambiguous"),
        (CLEAN.replace("20.4", '"2,0.4"'), "line 3: gap '2,0.4' should be a number"),
        ("id,t,gap,v_f,v_l\n1,0,9,3,3\n2,1,9,3,3\n", "'id' differs in every row.*--column pair="),
        (CLEAN.replace("a,0.1", "a,0.0"), "line 3: pair 'a' already has t '0'"),
        (CLEAN.replace("a,0.1", ",0.1"), "line 3: the column 'pair' is empty"),
        (CLEAN.replace("a,0.1", "a,9000"), "pair 'a' lasts 9000 s"),
        (CLEAN.replace("8.25", ""), "line 4: the first row of pair 'b'"),
        (CLEAN.replace("8.25", "-1"), "line 4: the first row of pair 'b' has gap '-1'"),
    ],
)
def test_a_bad_file_is_refused_with_place_and_cause(file, content, message):
    with pytest.raises(InputError, match=f"pairs.csv.*{message}"):
        read(file, content)


@pytest.mark.parametrize("time", ["1234.5", "1,234.5", "1.234,5", "1 234,5", "1'234.5"])
def test_thousands_may_be_grouped_where_the_decimal_mark_is_plain(file, time):
    assert values(read(file, f'{HEADER}a,"{time}",9,3,4\n')) == {"a": [[1234.5, 9, 3, 4]]}


def test_a_file_past_the_size_limit_is_refused(file, monkeypatch):
    monkeypatch.setattr(pairs, "MAX_BYTES", 50)
    with pytest.raises(InputError, match="larger than the limit"):
        read(file, CLEAN)


def test_writing_keeps_rows_and_other_columns_and_text_stays_text(file, tmp_path):
    document = read(file, "note,v_leader,pair,t,gap,v_follower\n=1+1,5,a,0.1,7,6\nx,4,b,0,9,3\n-2,5,a,0,8,6\n")
    document.pairs[0].gap[1] = 7.5
    write_pairs(tmp_path / "out.csv", document, document.pairs)
    expected = "note,v_leader,pair,t,gap,v_follower\n'=1+1,5,a,0.1,7.500,6.000\nx,4,b,0,9,3\n-2,5,a,0,8,6\n"
    assert (tmp_path / "out.csv").read_text() == expected


@settings(max_examples=200, derandomize=True, deadline=None)
@given(
    st.integers(0, len(CLEAN)),
    st.integers(0, 8),
    st.binary(max_size=6) | st.text('",;\n\r.-e(', max_size=4).map(str.encode),
)
def test_damage_is_read_or_refused_but_never_crashes(file, start, cut, patch):
    try:
        document = read(file, CLEAN.encode()[:start] + patch + CLEAN.encode()[start + cut :])
    except InputError:
        return
    for pair in document.pairs:
        assert (np.diff(pair.t) > 0).all() and np.isfinite(pair.v_leader).all() and pair.gap[0] >= 0


@pytest.mark.parametrize(
    ("header", "names"),
    [
        ("pair,t (ms),gap [ft],v_follower (km/h),v_leader_mph", []),
        (
            "run,Clock,Abstand,Own,Other (mph)",
            ["pair=run", "t=clock[ms]", "gap=Abstand(ft)", "v_follower=own[km/h]", "v_leader=other"],
        ),
    ],
)
def test_other_names_and_units_are_read_as_ours_and_written_back_as_they_were(file, header, names):
    file.write_text(f"{header}\na,0,100,36,50\na,500,90,72,25\n")
    document = read_pairs(file, names)
    assert np.array(values(document)["a"]) == pytest.approx(
        np.array([[0, 30.48, 10, 22.352], [0.5, 27.432, 20, 11.176]])
    )
    write_pairs(file, document, document.pairs)
    assert file.read_text() == f"{header}\na,0,100,36,50\na,500,90.000,72.000,25\n"


@pytest.mark.parametrize(
    ("name", "message"), [("gapp=x", "Did you mean 'gap'"), ("gap=x[kg]", "unit 'kg'"), ("gap=t", "two of")]
)
def test_a_bad_column_flag_is_refused(file, name, message):
    file.write_text(CLEAN)
    with pytest.raises(InputError, match=message):
        read_pairs(file, [name])
