"""Check data against a pydantic model, and word the first fault for a person."""

from functools import cache, lru_cache
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from stepgap.errors import InputError, closest, suggest
from stepgap.text import quote

_EXPECTED = {"dict_type": "keys and values", "list_type": "a list", "string_type": "text"}
# pydantic goes on past the first fault, and a generated file has the same one in every node.
_suggest, _closest = lru_cache(suggest), lru_cache(closest)


class Schema(BaseModel):
    """The base of the models that users' files are checked against. Each is immutable."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    @classmethod
    def read(cls, data: object) -> Self:
        """Build it from data, or raise an InputError with the first fault's place and fix."""
        try:
            return cls.model_validate(data)
        except ValidationError as failure:
            fault = failure.errors()[0]
        at = tuple(key for key in fault["loc"] if key != "[key]")
        context = fault.get("ctx", {})
        if isinstance(error := context.get("error"), InputError):
            raise InputError(error.cause, error.fix, at=(*at, *error.at))
        if fault["type"] == "missing":
            raise InputError(f"{quote(at[-1])} is missing", "add it", at=at[:-1])
        expected = context.get("expected") or _EXPECTED.get(fault["type"], "keys and values")
        raise InputError(
            f"expected {expected}, found {quote(fault['input'])}", f"give {expected}", at=at
        )


class Strict(Schema):
    """A part of our own formats, where an unknown key is a mistake."""

    example: ClassVar[str]
    synonyms: ClassVar[dict[str, str]] = {}  # what other tools call our keys

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, data: Any) -> Any:
        if data is None:
            return {}
        if not isinstance(data, dict):
            raise InputError(
                f"expected keys and values, found {quote(data)}",
                f"write {cls.example}, and check the indentation",
            )
        known = _keys(cls)
        for key in data:
            if key not in known:
                fix = _suggest(meant := cls.synonyms.get(key, str(key)), known)
                if any(sign in str(key) for sign in ":：="):
                    fix = "put a plain colon and a space after each key"
                elif data[key] is None and not _closest(meant, known):  # as in {after: A, B}
                    fix = "a comma ends a value here: write a list as [A, B], and decimals as 1.5"
                raise InputError(f"unknown key {quote(key)}", fix, at=(key,))
        return data


@cache
def _keys(model: type[BaseModel]) -> tuple[str, ...]:
    return tuple(model.model_fields)
