"""Validates a YAML document against a pydantic model, with errors that name the line and the key."""

from typing import Any, Literal, TypeVar, get_args, get_origin

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from hdsim.errors import suggest
from hdsim_scenarios.format.yaml_reader import KeyPath, YamlDocument, plain_word

Checked = TypeVar("Checked", bound=BaseModel)


class SchemaModel(BaseModel):
    """The base of a scenario's models. A key that is left empty keeps its default, and a word may be in any case."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)

    @model_validator(mode="before")
    @classmethod
    def _tidy(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        fields = _fields(cls)
        return {
            key: plain_word(value) if isinstance(value, str) and _literal_words(fields.get(key)) else value
            for key, value in given.items()
            if value is not None or key not in fields
        }


class InvalidKey(ValueError):
    """Raised by a model's validator to name the key that is at fault."""

    def __init__(self, key: KeyPath, problem: str) -> None:
        super().__init__(problem)
        self.key = key


def checked(model: type[Checked], content: Any, document: YamlDocument, at: KeyPath = ()) -> Checked:
    try:
        return model.model_validate(content)
    except ValidationError as error:
        fault = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
    key, cause, found = tuple(fault["loc"]), fault.get("ctx", {}).get("error"), fault["input"]
    if fault["type"] == "extra_forbidden":
        known = _fields(_type_at(model, key[:-1]))
        problem = f"this key is not known. {suggest(str(key[-1]), known)}"
        if key[-1] in ("stack", "stack_arg", "stack_args"):
            problem = "a scenario never names a stack: only the command line may."
    elif fault["type"] == "missing":
        problem = "this key is needed."
    elif fault["type"] == "literal_error" and (words := _literal_words(_type_at(model, key))):
        problem = f"{found!r:.60} is not known. {suggest(str(found), words)}"
    elif cause is not None:
        key, problem = (*key, *getattr(cause, "key", ())), f"{str(cause).rstrip('.')}."
    elif fault["type"] in ("model_type", "dict_type"):
        problem = f"{found!r:.60} should be keys with their values."
    else:
        problem = f"{found!r:.60} {fault['msg'].removeprefix('Input ').replace('valid tuple', 'list')}."
    raise document.error((*at, *key), problem)


def _fields(model: Any) -> dict[str, Any]:
    return {field.alias or name: field.annotation for name, field in getattr(model, "model_fields", {}).items()}


def _without_none(annotation: Any) -> Any:
    return get_args(annotation)[0] if type(None) in get_args(annotation) else annotation


def _literal_words(annotation: Any) -> list[str]:
    bare = _without_none(annotation)
    return [word for word in get_args(bare) if isinstance(word, str)] if get_origin(bare) is Literal else []


def _type_at(annotation: Any, key: KeyPath) -> Any:
    for part in key:
        inside = [each for each in get_args(annotation) if each is not Ellipsis]
        annotation = _without_none(inside[-1] if inside else _fields(annotation).get(str(part)))
    return annotation
