"""Dify exports whose nodes name variables, with all the fields that real Graphon asks for."""

import random

import yaml

from dify_files import SECRET

_MODEL = {"provider": "openai", "name": "m", "mode": "chat", "completion_params": {}}
_PURE = "import json\ndef main(**given):\n    return {'text': json.dumps(given)}  # " + SECRET


def mention(variables):
    return "".join(f"{{{{#{id}.{name}#}}}} " for id, name in variables)


class App:
    """Each method adds a node after some tips, and returns its id. A tip is "id" or "id handle"."""

    def __init__(self, mode="advanced-chat"):
        self.mode, self.nodes, self.edges, self.inside = mode, [], [], None
        self.add("start", "start", [], variables=[])

    def add(self, type, id, after, **data):
        point = {"x": 304 * len(self.nodes), "y": 100}
        node = {"id": id, "type": "custom", "data": {"type": type, "title": id, **data}}
        node |= {"position": point, "positionAbsolute": dict(point), "width": 244, "height": 90}
        if self.inside:
            node["parentId"] = node["data"][f"{self.inside[0]}_id"] = self.inside[1]
        self.nodes.append(node)
        for source, handle, *_ in (f"{tip} source".split() for tip in _tips(after)):
            edge = {
                "source": source,
                "sourceHandle": handle,
                "target": id,
                "targetHandle": "target",
            }
            self.edges.append({"id": f"{source}-{handle}-{id}-target", **edge})
        return id

    def llm(self, id, after, *uses, **data):
        prompt = [{"role": "user", "text": f"{SECRET} {mention(_variables(uses))}"}]
        context = {"enabled": False, "variable_selector": []}
        keys = {"model": _MODEL, "prompt_template": prompt, "context": context} | data
        return self.add("llm", id, after, **keys)

    def code(self, id, after, *uses, code=_PURE, language="python3"):
        variables = [
            {"variable": f"v{n}", "value_selector": own} for n, own in enumerate(_variables(uses))
        ]
        outputs = {"text": {"type": "string"}}
        keys = {"code": code, "code_language": language, "variables": variables, "outputs": outputs}
        return self.add("code", id, after, **keys)

    def http(self, id, after, *uses):
        keys = {"method": "post", "url": f"https://{SECRET}/{mention(_variables(uses))}"}
        keys |= {"authorization": {"type": "no-auth"}, "headers": "", "params": ""}
        return self.add("http-request", id, after, **keys)

    def chooser(self, id, after, use="start"):
        (selector,) = _variables([use])
        condition = {"variable_selector": selector, "comparison_operator": "not empty"}
        case = {"case_id": "true", "logical_operator": "and", "conditions": [condition]}
        return self.add("if-else", id, after, cases=[case])

    def aggregator(self, id, after, *uses):
        return self.add(
            "variable-aggregator", id, after, variables=_variables(uses), output_type="string"
        )

    def assign(self, id, after, variable, use):
        target, value = _variables([variable, use])
        item = {"variable_selector": target, "input_type": "variable", "operation": "over-write"}
        return self.add("assigner", id, after, version="2", items=[item | {"value": value}])

    def answer(self, id, after, *uses):
        return self.add("answer", id, after, answer=f"[{id}] {mention(_variables(uses))}")

    def end(self, id, after, *uses):
        outputs = [
            {"variable": f"v{n}", "value_selector": own} for n, own in enumerate(_variables(uses))
        ]
        return self.add("end", id, after, outputs=outputs)

    def container(self, type, id, after, fill, **data):
        """`fill` gets the start marker, adds the nodes inside, and returns the last."""
        self.add(type, id, after, start_node_id=f"{id}start", **data)
        own, outer, self.inside = self.nodes[-1], self.inside, (type, id)
        last = fill(self.add(f"{type}-start", f"{id}start", []))
        if type == "iteration":
            own["data"]["output_selector"] = [last, "text"]
        self.inside = outer
        return id

    def iteration(self, id, after, fill, over="start.items"):
        return self.container("iteration", id, after, fill, iterator_selector=over.split("."))

    def loop(self, id, after, fill):
        variable = {"label": "kept", "var_type": "string", "value_type": "constant", "value": "0"}
        keys = {"loop_count": 2, "break_conditions": [], "logical_operator": "and"}
        return self.container("loop", id, after, fill, **keys, loop_variables=[variable])

    @property
    def data(self):
        kept = [{"id": n, "name": n, "value_type": "string", "value": "old"} for n in ("x", "y")]
        graph = {"edges": self.edges, "nodes": self.nodes}
        workflow = {"conversation_variables": kept, "graph": graph}
        return {"app": {"mode": self.mode, "name": SECRET}, "kind": "app", "workflow": workflow}

    @property
    def text(self):
        return yaml.safe_dump(self.data)


def _tips(after):
    return [after] if isinstance(after, str) else after


def _variables(uses):
    """A bare id stands for that node's text."""
    return [[*use.split("."), "text"][:2] for use in uses]


def random_app(seed):
    """Mostly a chain, in which a node names few of the variables that it could."""
    return _Grower(random.Random(seed)).grown()


class _Grower:
    """Each block gets tips and the variables that are sure to be set, and returns both."""

    def __init__(self, rng):
        self.rng, self.app = rng, App(rng.choice(["advanced-chat", "advanced-chat", "workflow"]))
        self.ids = (str(n) for n in rng.sample(range(1000, 10000), 900))  # answers tie by id
        self.chat = self.app.mode == "advanced-chat"

    def grown(self):
        known = ["start.text", *(["conversation.x", "conversation.y"] if self.chat else [])]
        tips, known = self.chain(["start"], known, self.rng.randint(3, 7), 0, alone=True)
        last = self.app.answer if self.chat else self.app.end
        last(next(self.ids), tips, *self.rng.sample(known, min(len(known), 4)))
        return self.app

    def chain(self, tips, known, length, depth, alone):
        """`alone` is false beside another branch, where an answer or an assigner would race."""
        for _ in range(length):
            blocks = {self.work: 7}
            if alone and self.chat:
                blocks |= {self.assign: 1, self.answer: 0 if self.app.inside else 1.5}
            if depth < 2:
                blocks |= {
                    self.fan: 0.7,
                    self.branch: 1.2,
                    self.container: 0 if self.app.inside else 1,
                }
            (block,) = self.rng.choices([*blocks], [*blocks.values()])
            tips, known = block(tips, known, depth + 1, alone)
        return tips, known

    def some(self, known):
        return self.rng.sample(known, min(len(known), self.rng.choice([0, 1, 1, 2])))

    def work(self, tips, known, *_):
        (add,) = self.rng.choices([self.app.llm, self.app.code, self.app.http], [6, 2, 1])
        id = add(next(self.ids), tips, *self.some(known))
        return [id], [*known, f"{id}.text"]

    def assign(self, tips, known, *_):
        target = self.rng.choice([one for one in known if one.endswith((".x", ".y", ".kept"))])
        value = self.rng.choice([one for one in known if one.endswith(".text")])
        return [self.app.assign(next(self.ids), tips, target, value)], known

    def answer(self, tips, known, *_):
        return [self.app.answer(next(self.ids), tips, known[-1], *self.some(known))], known

    def fan(self, tips, known, depth, _):
        lanes = [self.chain(tips, known, self.rng.randint(1, 2), depth, False) for _ in range(2)]
        return lanes[0][0] + lanes[1][0], [*dict.fromkeys(lanes[0][1] + lanes[1][1])]

    def branch(self, tips, known, depth, alone):
        if self.rng.random() < 0.3:
            id = self.app.llm(next(self.ids), tips, *self.some(known), error_strategy="fail-branch")
            ways = [id, f"{id} fail-branch"]
        else:
            id = self.app.chooser(next(self.ids), tips, self.rng.choice(known))
            ways = [f"{id} true", f"{id} false"]
        lanes = [self.chain([way], known, self.rng.randint(0, 3), depth, alone) for way in ways]
        tips = lanes[0][0] + lanes[1][0]
        if self.rng.random() < 0.5:
            return tips, known
        id = self.app.aggregator(next(self.ids), tips, *(own[-1] for _, own in lanes))
        return [id], [*known, f"{id}.output"]

    def container(self, tips, known, depth, alone):
        id, iterates = next(self.ids), self.rng.random() < 0.6
        own = f"{id}.item" if iterates else f"{id}.kept"

        def fill(marker):
            inner = self.chain([marker], [*known, own], self.rng.randint(1, 3), depth, alone)
            return self.work(*inner)[0][0]

        (self.app.iteration if iterates else self.app.loop)(id, tips, fill)
        return [id], [*known, f"{id}.output" if iterates else own]
