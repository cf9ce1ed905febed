"""Ways to damage an input. Most keep it well-formed, since those get past the parser and reach what lies behind it."""

import copy
import io
import json
import math
import re
import zipfile
from xml.etree import ElementTree

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import yaml

BYTE_SHARE = 0.15  # of inputs that are damaged without regard to their structure
NUMBERS = (0, 1, -1, 2, 0.5, 1e-9, -1e-9, 1e-300, 5e-324, 7, 99, 256, -300, 1000, 65536, 150_000.0, 1e6, -1e6, 1e9)
NUMBERS += (2**31 - 1, 2**31, -(2**31), 9e11, -9e11, 2**63, 2**64 - 1, 1e30, 1e308, -1e308, math.inf, math.nan)
TEXTS = (
    "",
    " ",
    "x",
    "0",
    "-1",
    "nan",
    "1e999",
    "\0",
    "a\nb",
    "\x1b[2J",
    "\ud800",
    "é" * 5000,
    "../x",
    "=1",
    "<b>",
    "{}",
)
OTHERS = (None, True, False, [], {}, [[]], [None], [1, 2], {"x": 1}, 10**400)


def damaged_bytes(random, content):
    at, span = random.randrange(len(content) + 1), random.choice((1, 1, 2, 8, 64))
    match random.randrange(6):
        case 0:
            return content[:at]
        case 1:
            return content[:at] + content[at + span :]
        case 2:
            return content[:at] + content[at : at + span] * random.choice((2, 3000)) + content[at + span :]
        case 3:
            return content[:at] + random.choice((b"\0", b"\xff", b"\x7f")) * span + content[at + span :]
        case 4:
            return content[:at] + random.randbytes(span) + content[at + span :]
    return content[:at] + bytes(byte ^ 1 << random.randrange(8) for byte in content[at : at + 1]) + content[at + 1 :]


def other_number(random, number):
    if random.random() < 0.4 and abs(number) < 1e300:
        return type(number)(random.choice((-number, number + 1, number - 1, 3 * number, 1000 * number, number / 7)))
    return random.choice(NUMBERS)


def _other_value(random, value, kin):
    """`kin` are the document's other values, which are often the wrong one of the right kind."""
    if isinstance(value, bool) and random.random() < 0.6:
        return not value
    if isinstance(value, int | float) and random.random() < 0.8:
        return other_number(random, value)
    if (alike := [each for each in kin if type(each) is type(value)]) and random.random() < 0.4:
        return copy.deepcopy(random.choice(alike))
    return copy.deepcopy(random.choice(random.choice((TEXTS, OTHERS, NUMBERS))))


def _places(value, route=()):
    """Each place, with the keys that lead to it. A list's items share theirs, so a long list is hit no more often."""
    for key in value.keys() if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield (inner := (*route, key if isinstance(value, dict) else "")), value, key
        yield from _places(value[key], inner)


def damaged_tree(random, tree, spared=()):
    """Plain values. Nothing under the keys `spared` is touched."""
    top = [copy.deepcopy(tree)]
    for _ in range(random.choice((1, 1, 1, 2, 3))):
        groups = {}
        for route, parent, key in _places(top):
            if not set(route) & set(spared):
                groups.setdefault(route, []).append((parent, key))
        parent, key = random.choice(random.choice(list(groups.values())))
        way = random.random() if parent is not top else 1.0
        if way < 0.12:
            del parent[key]
        elif way < 0.2 and isinstance(parent, list):
            parent[key:key] = copy.deepcopy([parent[key]] * random.choice((1, 1, 40)))
        elif way < 0.25 and isinstance(parent, list):
            parent[key], parent[-1] = parent[-1], parent[key]
        else:
            parent[key] = _other_value(random, parent[key], [p[k] for group in groups.values() for p, k in group[:2]])
    return top[0]


def damaged_xml(random, content):
    root = ElementTree.fromstring(content)
    for _ in range(random.choice((1, 1, 2, 4))):
        groups = {}
        for parent in root.iter():
            for child in parent:
                groups.setdefault(child.tag, []).append((parent, child))
        if not groups:
            break
        group = random.choice([group for group in groups.values() for _ in range(1 + len(group[0][1].attrib))])
        (parent, element), way = random.choice(group), random.random()
        if way < 0.08 or not element.attrib:
            parent.remove(element)
        elif way < 0.16:
            for number in range(random.choice((1, 1, 3, 60))):
                parent.append(twin := copy.deepcopy(element))
                if re.fullmatch(r"-?\d{1,9}", name := twin.get("id", "")) and random.random() < 0.8:
                    twin.set("id", str(int(math.copysign(abs(int(name)) + number + 1, int(name)))))
        else:
            name = random.choice(list(element.attrib))
            value = _other_attribute(random, element.get(name), [each.get(name, "") for _, each in group])
            for _, each in group if way > 0.9 else [(parent, element)]:
                each.attrib.pop(name, None) if way < 0.2 else each.set(name, value)
    return ElementTree.tostring(root)


def _other_attribute(random, value, kin):
    if re.fullmatch(r"-?[\d.]+(e[-+]?\d+)?", value) and random.random() < 0.75:
        return str(other_number(random, float(value)))
    return random.choice(kin if random.random() < 0.8 else [each for each in TEXTS if each.isprintable()])


def damaged_words(random, content):
    """Lines of text, such as CSV."""
    lines = content.decode().splitlines()
    for _ in range(random.choice((1, 1, 3))):
        at, way = random.choice((0, 1, -1, random.randrange(len(lines)))) % len(lines), random.random()
        if way < 0.25:
            lines[at : at + 1] = [lines[at]] * random.choice((0, 2) if len(lines) > 1 else (2,))
        else:
            cells = re.split(r"([,\s]+)", lines[at])
            cells[random.randrange(0, len(cells), 2)] = str(random.choice(NUMBERS if way < 0.8 else TEXTS))
            lines[at] = "".join(cells)
    return "\n".join(lines).encode(errors="replace")


def _other_array(random, array):
    way = random.random()
    if way < 0.65 and array.size and array.dtype.kind in "fi":
        array, number = array.copy(), other_number(random, array.flat[random.randrange(array.size)].item())
        with np.errstate(all="ignore"):
            array.flat[slice(None) if way < 0.2 else random.randrange(array.size)] = np.array(float(number))
        return array
    if way < 0.8 and array.size:
        return np.full(array.shape, random.choice(("", "x", "red", "bus", "=1")))
    with np.errstate(all="ignore"):
        return array.astype(
            random.choice((bool, str, np.int8, np.uint64, np.float16)) if array.dtype.kind in "fib" else str
        )


def damaged_parquet(random, content):
    table = pq.ParquetFile(io.BytesIO(content)).read()
    column, rows, way = random.randrange(table.num_columns), list(range(len(table))), random.random()
    if way < 0.3 and rows:
        at = random.randrange(len(rows))
        kept = rows[:at], rows[at:], rows[:at] + rows[at + 1 :], rows[: at + 1] + rows[at:], rows[::-1], rows[::2], []
        table = table.take(pa.array(random.choice(kept), pa.int64()))
    elif way < 0.35:
        table = table.remove_column(column)
    else:
        values, name = table[column].to_pylist(), table.column_names[column]
        if way < 0.4 or pa.types.is_list(table[column].type):
            other = pa.array([None if random.random() < 0.3 else each for each in values], table[column].type)
        else:
            array = np.array(
                values, str if pa.types.is_string(table[column].type) else table[column].type.to_pandas_dtype()
            )
            other = pa.array(_other_array(random, array))
        table = table.set_column(column, name, other)
    pq.write_table(table, file := io.BytesIO())
    return file.getvalue()


def damaged_npz(random, content):
    with np.load(io.BytesIO(content)) as archive:
        arrays = dict(archive)
    name, way = random.choice(list(arrays)), random.random()
    if way < 0.3:
        arrays[name] = random.choice((np.ravel(arrays[name])[:-1], arrays[name].T, np.zeros((0, 3)), np.array(1j)))
    elif way < 0.85:
        arrays[name] = _other_array(random, arrays[name])
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for each, array in arrays.items():
            np.save(member := io.BytesIO(), array)
            saved = member.getvalue()
            if each == name and way >= 0.85:
                saved = damaged_bytes(random, saved[:128]) + saved[128:]
            archive.writestr(f"{each}.npy", saved)
    return file.getvalue()


def damaged_safetensors(random, content):
    size = int.from_bytes(content[:8], "little")
    header = json.dumps(damaged_tree(random, json.loads(content[8 : 8 + size]))).encode()
    return len(header).to_bytes(8, "little") + header + content[8 + size :]


def damaged_json(random, content):
    tree = json.loads(content)
    return json.dumps(damaged_tree(random, tree, ("programs", "casts") * (random.random() < 0.3))).encode()


def damaged_lines(random, content):
    lines = damaged_tree(random, list(map(json.loads, content.splitlines())))
    return "\n".join(map(json.dumps, lines if isinstance(lines, list) else [lines])).encode()


def damaged_yaml(random, content):
    tree = damaged_tree(random, yaml.safe_load(content))
    return json.dumps(tree, indent=1, ensure_ascii=False).encode(errors="replace")  # JSON is YAML too


_BY_SUFFIX = {
    ".json": damaged_json,
    ".jsonl": damaged_lines,
    ".yaml": damaged_yaml,
    ".xodr": damaged_xml,
    ".xml": damaged_xml,
    ".xosc": damaged_xml,
    ".csv": damaged_words,
    ".txt": damaged_words,
    ".parquet": damaged_parquet,
    ".npz": damaged_npz,
    ".safetensors": damaged_safetensors,
}


def damaged(random, content, suffix):
    if suffix not in _BY_SUFFIX or random.random() < BYTE_SHARE:
        return damaged_bytes(random, content)
    return _BY_SUFFIX[suffix](random, content)
