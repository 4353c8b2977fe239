"""Find the nodes and calls that a user's names stand for."""

from difflib import get_close_matches
from typing import NamedTuple

from stepgap.advice.edits import tasks
from stepgap.errors import InputError
from stepgap.scenario import values
from stepgap.scenario.graph import Node, Scenario
from stepgap.text import listed, quote
from stepgap.workload.observed import Observed

CALL = "call:"  # in front of a name that a node has too


class Target(NamedTuple):
    """A node by its path, or the calls of one name in it. The path "" is the whole workflow."""

    node: str
    call: str | None = None


class Names:
    """All that one scenario's nodes and calls may be called."""

    def __init__(self, scenario: Scenario):
        self._scenario = scenario
        nodes = [node for node in scenario.nodes if node.name]
        # An earlier kind of name wins, so that a path always means its own node.
        self._nodes: dict[str, list[Node]] = {}
        for kind in (_path, _ends_of_path, _other_names):
            found: dict[str, list[Node]] = {}
            for node in nodes:
                for name in dict.fromkeys(kind(node)):
                    found.setdefault(name, []).append(node)
            self._nodes = found | self._nodes
        self._callers: dict[str, set[Node]] = {}
        if isinstance(scenario, Observed):
            for node, task in tasks.passes(scenario, scenario.root):
                for call in (call for attempt in task.attempts for call in attempt.calls):
                    self._callers.setdefault(call.name, set()).add(node)

    def target(self, text: str) -> Target:
        """What one name stands for. Raises InputError if nothing does, or several things do."""
        text = values.name(text)
        if len(found := self._meanings(text)) == 1:
            return found[0]
        if found:
            paths = [quote(f"{one.node}/{one.call}" if one.call else one.node) for one in found]
            raise InputError(f"{quote(text)} has several meanings", f"write one of {listed(paths)}")
        kinds = "node or call" if self._callers else "node"
        raise InputError(f"{self._scenario.name} has no {kinds} {quote(text)}", self._near(text))

    def targets(self, text: str) -> list[Target]:
        """What names joined by plus signs stand for. A name may hold plus signs itself."""
        parts = text.split("+")
        # The first two readings of the parts from each place on, which is enough to see a doubt.
        readings: dict[int, list[list[str]]] = {len(parts): [[]]}
        for start in reversed(range(len(parts))):
            heads = ((end, "+".join(parts[start:end])) for end in range(start + 1, len(parts) + 1))
            known = [(end, name) for end, name in heads if readings[end] and self.has(name)]
            readings[start] = [[name, *rest] for end, name in known for rest in readings[end]][:2]
        if len(found := readings[0]) > 1:
            ways = " or ".join(listed([*map(quote, one)]) for one in found)
            fix = "put spaces around the plus signs that join names, as in 'a+b + c'"
            if " + " in text:
                return [*map(self.target, text.split(" + "))]
            raise InputError(f"{quote(text)} could mean {ways}", fix)
        return [*map(self.target, found[0] if found else self._pieces(parts))]

    def _pieces(self, parts: list[str]) -> list[str]:
        """The longest known names from the left, so that an error names the part that is wrong."""
        pieces = []
        while parts:
            ends = range(len(parts), 0, -1)
            end = next((end for end in ends if self.has("+".join(parts[:end]))), 1)
            pieces.append("+".join(parts[:end]))
            parts = parts[end:]
        return pieces

    def has(self, text: str) -> bool:
        """Whether anything goes by this name."""
        return bool(text.strip() and self._meanings(values.name(text)))

    def _meanings(self, text: str) -> list[Target]:
        if nodes := self._nodes.get(text):
            return [Target(node.path) for node in nodes]
        for call in (text, text.removeprefix(CALL)):
            if call in self._callers:
                return [Target("", call)]
        cuts = ((text[:at], text[at + 1 :]) for at, sign in enumerate(text) if sign == "/")
        return [
            Target(node.path, call)
            for name, call in cuts
            for node in self._nodes.get(name, ())
            if not self._callers.get(call, set()).isdisjoint(node.walk())
        ]

    def _near(self, text: str) -> str:
        folded = {name.casefold(): name for name in (*self._callers, *self._nodes)}
        close = get_close_matches(text.casefold(), folded, 3)
        close += [name for name in folded if text.casefold() in name and name not in close]
        if close:
            return f"did you mean {' or '.join(quote(folded[name]) for name in close[:3])}?"
        paths = [node.path for node in self._scenario.nodes if node.name]
        return f"its names are {listed([*paths, *self._callers], 16)}"


def _path(node: Node) -> list[str]:
    return [node.path]


def _ends_of_path(node: Node) -> list[str]:
    return ["/".join(node.names[start:]) for start in range(1, len(node.names))]


def _other_names(node: Node) -> list[str]:
    return [node.title, node.label, *filter(None, [node.spec.id])]
