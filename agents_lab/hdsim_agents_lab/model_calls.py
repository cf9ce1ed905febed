"""calls.parquet: every request of a study to its model, with the reply."""

from collections.abc import Mapping
from json import dumps
from typing import Any

import pyarrow as pa

from hdsim_agents_lab.tables import Tables
from hdsim_drivers.llm.model import LanguageModel

CALLS = "calls"


def take_calls(model: LanguageModel | None) -> Tables:
    """Those since they were last taken."""
    if model is None or not model.record:
        return {}
    rows = [_call_row(exchange) for exchange in model.record]
    model.record.clear()
    return {CALLS: pa.Table.from_pylist(rows)}


def _call_row(exchange: Mapping[str, Any]) -> dict[str, Any]:
    request, reply = exchange["request"], exchange["reply"]
    return {
        "purpose": exchange["purpose"],
        "prompt": "\n\n".join(message["content"] for message in request["messages"]),
        "outside": dumps(request["outside"]),
        "reply": reply["text"],
        "probabilities": dumps(reply["probabilities"]),
        **{name: reply[name] for name in ("error", "cached", "prompt_tokens", "completion_tokens")},
    }


def usage_note(tables: Tables, llm: str) -> list[str]:
    if CALLS not in tables:
        return []
    calls = tables[CALLS]
    rejected = len(calls) - calls["error"].null_count
    return [
        f"{len(calls):,} requests went to {llm}, and {rejected:,} replies were rejected. calls.parquet has them all."
    ]
