"""Sanitises other programs' output for a terminal or a file: no escape codes, control characters or secrets.

This file is also a script, which copies stdin to stdout, sanitised. The first line of stdin lists the secrets, in JSON.
"""

import codecs
import json
import os
import re
import select
import sys
from collections.abc import Iterable, Iterator

HIDDEN = "[hidden]"
SHORTEST_INSIDE_A_WORD = 8  # characters; a shorter secret is hidden only where it stands alone
PAUSE = 0.2  # s after which an unfinished line, such as a prompt, is passed on
LONGEST_LINE = 2**20  # characters that are buffered, at most, while waiting for a line's end

_ESCAPE = re.compile(r"(?:\x1b\[|\x9b)[0-?]*[ -/]*[@-~]|\x1b[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)|\x1b[ -/]*[0-~]")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def plain(text: str, secrets: Iterable[str] = ()) -> str:
    """The text without escape codes, control characters or `secrets`. Line feeds and tabs stay."""
    text = _CONTROL.sub("", _ESCAPE.sub("", text).replace("\r\n", "\n").replace("\r", "\n"))
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= SHORTEST_INSIDE_A_WORD:
            text = text.replace(secret, HIDDEN)
        elif secret and secret in text:
            text = re.sub(rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])", HIDDEN, text)
    return text


def one_line(text: str) -> str:
    """For a message: each run of white space or unprintable characters becomes one space."""
    return " ".join("".join(letter if letter.isprintable() else " " for letter in text).split())


def shortened(text: str, most: int) -> str:
    """The start and the end of the text, in at most that many characters."""
    if len(text) <= most:
        return text
    note = f"\n[... cut from {len(text):,} characters ...]\n"
    end = (most - len(note)) // 4
    return text[: 3 * end] + note + text[-end:]


def plain_parts(descriptor: int, secrets: Iterable[str]) -> Iterator[str]:
    """Yield a pipe's output, sanitised, in whole lines where possible, so that no secret or escape code is split."""
    decoder, waiting = codecs.getincrementaldecoder("utf-8")("replace"), ""
    while chunk := os.read(descriptor, 2**16):
        lines, newline, waiting = (waiting + decoder.decode(chunk)).rpartition("\n")
        yield plain(lines + newline, secrets)
        if waiting and (len(waiting) > LONGEST_LINE or _pauses(descriptor)):
            yield plain(waiting, secrets)
            waiting = ""
    yield plain(waiting, secrets)


def _pauses(descriptor: int) -> bool:
    if sys.platform == "win32":  # Windows cannot poll a pipe
        return True
    poll = select.poll()
    poll.register(descriptor, select.POLLIN)
    return not poll.poll(1000 * PAUSE)


if __name__ == "__main__":
    with open(0, "rb", buffering=0, closefd=False) as unbuffered:
        to_hide = json.loads(unbuffered.readline() or "[]")
    for part in plain_parts(0, to_hide):
        try:
            sys.stdout.buffer.write(part.encode())
            sys.stdout.buffer.flush()
        except OSError:  # the reader has gone; discard the rest, so that the writer does not fail
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
