"""What every kind of timing log is read into. It has no room for a prompt or an output."""

from dataclasses import dataclass, field


@dataclass(eq=False, slots=True)
class Execution:
    """One attempt of one node."""

    id: str  # the node's; this or the title may be blank
    title: str
    seconds: float | None
    failed: bool | None = None  # None where the log does not say
    retried: bool = False  # another attempt followed
    after_retries: bool = False  # its time may include the attempts before it
    item: tuple[str, ...] = ()  # tells the items of a map or loop apart
    items: int | None = None  # of a container, where the log says
    first_chunk: float | None = None
    start: float | None = None  # only where the log's clock is fine enough
    around: "Execution | None" = None  # the span that it is part of


@dataclass
class LoggedRun:
    executions: list[Execution] = field(default_factory=list)
    seconds: float | None = None
    one_run: bool = True  # False for a bare list of times
    complete: bool = False  # every node that ran is in it
    failed: bool = False  # or cut short, so it shows neither odds nor counts
    blank: list[str] = field(default_factory=list)  # the titles of rows with no time
