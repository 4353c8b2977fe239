"""Seeded random Dify exports, each with a script that says how its one run goes.

Only the standard library is used, since the environments of old Graphon releases import this.
"""

import random
from dataclasses import dataclass, field


@dataclass
class Case:
    """An export, and for each node id what the node does. Times are in seconds."""

    name: str
    nodes: list = field(default_factory=list)
    edges: list = field(default_factory=list)
    # Keys: time, first and chunks (of a stream), fails (attempts), takes (a handle), items.
    script: dict = field(default_factory=dict)
    mode: str = "advanced-chat"
    one_worker: bool = False  # on Graphon 0.6, whether it runs with Dify's earlier minimum of 1

    @property
    def export(self):
        graph = {"nodes": self.nodes, "edges": self.edges}
        return {"app": {"mode": self.mode}, "kind": "app", "workflow": {"graph": graph}}


def stretch(item):
    """How much longer a node takes in this item of an iteration, so that items do not tie."""
    return 1 + 0.4 * (item * 0.618 % 1)


def cases(seed, count):
    return [_Builder(f"{seed}-{number}").build() for number in range(count)]


class _Builder:
    """Grows a graph block by block. A *tip* is a node and the handle that the next edge leaves."""

    def __init__(self, name):
        self.rng = rng = random.Random(name)
        mode = rng.choice(["advanced-chat", "advanced-chat", "workflow"])
        self.case = Case(name, mode=mode, one_worker=rng.random() < 0.3)
        self.pace = rng.choice([0.3, 0.6, 1.0])
        self.ids = iter(rng.sample(range(1000, 10000), 500))  # in no order: ties go by id
        self.inside = None  # the container that is being filled
        self.outputs = {}  # by node id: the variables that a template after that node may show
        self.taken = set()  # the tips that the run goes through
        self.valued = set()  # the nodes that run and give their output a value

    def build(self):
        tips = [(self.add("start", [], variables=[]), "source")]
        for _ in range(self.rng.randint(1, 3)):
            tips = self.block(tips, depth=0)
        self.reply(tips)
        return self.case

    def add(self, kind, tips, output=None, script=None, **data):
        id = str(next(self.ids))
        node = {"id": id, "type": "custom", "data": {"type": kind, "title": f"{kind} {id}", **data}}
        if self.inside:
            node["parentId"] = self.inside["id"]
            node["data"][f"{self.inside['data']['type']}_id"] = self.inside["id"]
        self.case.nodes.append(node)
        self.case.script[id] = script or {}
        for source, handle in tips:
            self.case.edges.append({"source": source, "target": id, "sourceHandle": handle})
        script = self.case.script[id]
        if not tips or self.taken & {*tips}:
            failed = script.get("fails") and data.get("error_strategy") == "fail-branch"
            self.taken.add((id, "fail-branch" if failed else script.get("takes", "source")))
            if not failed:
                self.valued.add(id)
        before = dict.fromkeys(shown for source, _ in tips for shown in self.outputs[source])
        self.outputs[id] = [*before, *([(id, output)] if output else [])]
        return id

    def block(self, tips, depth):
        blocks = {self.step: 5}
        if depth < 2:
            blocks |= {self.fan: 3 / (1 + 3 * depth), self.chooser: 1.5, self.fail_branch: 1}
        if depth < 2 and not self.inside:
            blocks |= {self.container: 1.5 / (1 + depth)}
        return self.rng.choices([*blocks], [*blocks.values()])[0](tips, depth + 1)

    def seconds(self, low, high):
        return round(self.rng.uniform(low, high) * self.pace * (0.4 if self.inside else 1), 4)

    def work(self, tips, fails=0, **data):
        kind = self.rng.choice(["llm", "llm", "code", "http-request"])
        script = {"fails": fails, "time": self.seconds(*_TIMES[kind])}
        if kind == "llm":
            first = round(script["time"] * self.rng.uniform(0.1, 0.5), 4)
            script |= {"first": first, "chunks": self.rng.choice([5, 20, 40])}
        return self.add(kind, tips, "text", script, **data)

    def step(self, tips, depth):
        luck = self.rng.random()
        if luck < 0.07:
            wait = self.rng.choice([100, 100, 300])
            retry = {"retry_enabled": True, "max_retries": 3, "retry_interval": wait}
            id = self.work(tips, fails=1, retry_config=retry)
        elif luck < 0.1:
            default = [{"key": "text", "type": "string", "value": "none"}]
            id = self.work(tips, fails=1, error_strategy="default-value", default_value=default)
        else:
            id = self.work(tips)
        if self.case.mode != "workflow" and not self.inside and self.rng.random() < 0.15:
            id = self.reply([(id, "source")])
        return [(id, "source")]

    def fan(self, tips, depth):
        width = self.rng.choice([2, 2, 3, 3, 4, 5, 6, 8, 12] if depth == 1 else [2, 2, 3])
        tips = tips if len(tips) == 1 else self.aggregate(tips)
        return self.join([self.branch(tips, depth + (width > 4)) for _ in range(width)])

    def branch(self, tips, depth):
        tips = self.block(tips, depth)
        return self.step(tips, depth) if self.rng.random() < 0.3 else tips

    def chooser(self, tips, depth):
        if self.rng.random() < 0.6:
            handles = ["true", "false"]
            id = self.add("if-else", tips, script={"takes": self.rng.choice(handles)})
        else:
            handles = ["1", "2", "3"]
            script = {"time": self.seconds(0.3, 0.9), "takes": self.rng.choice(handles)}
            classes = [{"id": handle} for handle in handles]
            id = self.add("question-classifier", tips, script=script, classes=classes)
        ways = [[(id, handle)] for handle in handles]
        bare = ways.pop() if self.rng.random() < 0.25 else None  # straight to the join
        return self.join([self.branch(way, depth) for way in ways] + ([bare] if bare else []))

    def fail_branch(self, tips, depth):
        id = self.work(tips, fails=int(self.rng.random() < 0.4), error_strategy="fail-branch")
        return self.join([self.step([(id, way)], depth) for way in ("source", "fail-branch")])

    def join(self, branches):
        if not self.inside and self.rng.random() < 0.2:
            self.reply(branches.pop(0))  # this one ends by itself
        tips = [tip for branch in branches for tip in branch]
        return self.aggregate(tips) if self.rng.random() < 0.4 else tips

    def aggregate(self, tips):
        variables = [[*self.outputs[id][-1]] for id, _ in tips if self.outputs[id]]
        if not any(id in self.valued for id, _ in variables):
            variables.append(["inputs", "fallback"])
        id = self.add("variable-aggregator", tips, "output", output_type="any", variables=variables)
        return [(id, "source")]

    def container(self, tips, depth):
        if self.rng.random() < 0.6:
            script = {"items": self.rng.choice([1, 2, 3, 4, 6, 12])}
            parallel = script["items"] > 3 or self.rng.random() < 0.4
            options = {"is_parallel": parallel, "parallel_nums": self.rng.choice([3, 5, 10])}
            id = self.add("iteration", tips, "output", script, **options)
        else:
            options = {"break_conditions": [], "logical_operator": "and"}
            id = self.add("loop", tips, loop_count=self.rng.randint(1, 3), **options)
        self.inside = self.case.nodes[-1]
        data = self.inside["data"]
        data["start_node_id"] = self.add(f"{data['type']}-start", [])
        last, _ = self.branch([(data["start_node_id"], "source")], depth=1)[0]
        if data["type"] == "iteration":
            data |= {"iterator_selector": ["inputs", id], "output_selector": [last, "text"]}
        self.inside = None
        return [(id, "source")]

    def reply(self, tips):
        """An Answer or an End that shows one or two of the latest variables before it."""
        known = [*dict.fromkeys(shown for id, _ in tips for shown in self.outputs[id][-2:])]
        shown = self.rng.sample(known, min(len(known), self.rng.randint(1, 2)))
        if not any(id in self.valued for id, _ in shown):  # or the user would see nothing at all
            shown += [variable for variable in known if variable[0] in self.valued][-1:]
        if self.case.mode == "workflow":
            outputs = [{"variable": f"v{id}", "value_selector": [id, name]} for id, name in shown]
            return self.add("end", tips, outputs=outputs)
        opening = "Here: " if not shown or self.rng.random() < 0.2 else ""
        text = opening + " and ".join(f"{{{{#{id}.{name}#}}}}" for id, name in shown)
        return self.add("answer", tips, answer=text)


_TIMES = {"llm": (0.6, 3.0), "code": (0.05, 0.4), "http-request": (0.2, 1.5)}
