"""What `advise --apply` gains on a folder of Dify exports, checked on real Graphon.

    python tests/benchmarks/rewrites.py FOLDER

Each export and its copy are run along several paths, with drawn times, on a virtual clock. They
must give each node the same inputs and show the same text, and the copy must take the time that
the model predicts. So the figures do not depend on the machine.
"""

import argparse
import copy
import random
import tempfile
from pathlib import Path

import yaml

import stepgap
from real_rewrites import CHOOSERS, ITEMS, WORKERS, Script, run
from stepgap.sources.dify.export import read

MODEL = f"graphon-sim:overhead=off,workers={WORKERS}"


def drawn_script(text, seed):
    """A time for each node that works, and a way out of each node that has several."""
    rng, script, data = random.Random(seed), Script(), yaml.safe_load(text)
    timed = {node.spec.id: node.spec.time.mean for node in stepgap.load(data).nodes}
    for node in read(data).nodes:
        if timed[node.id]:
            script.seconds[node.id] = round(timed[node.id] * rng.uniform(0.3, 1.7), 6)
        if node.type in CHOOSERS:
            script.handles[node.id] = rng.choice([*node.options])
        elif node.data.get("error_strategy") == "fail-branch" and rng.random() < 0.4:
            script.handles[node.id] = "fail-branch"
    return script


def predicted(text, script):
    """The model's seconds for the run that the script describes."""
    export = yaml.safe_load(text)
    data, by_id = copy.deepcopy(stepgap.load(export).data), read(export).by_id
    levels = [data["nodes"]]
    for spec in (spec for nodes in levels for spec in nodes.values()):
        handle = script.handles.get(spec["id"])
        spec.pop("stream", None)
        if "nodes" in spec:
            levels.append(spec["nodes"])
        if "map" in spec:
            spec["map"]["items"] = ITEMS
        if "time" in spec:
            spec["time"] = script.seconds[spec["id"]]
        if handle == "fail-branch":
            spec["fail"] = 1
            spec.pop("retry", None)
        elif handle:
            taken = by_id[spec["id"]].options[handle][0]
            spec["choose"] = {option: int(option == taken) for option in spec["choose"]}
    return float(stepgap.compare(data, [MODEL], runs=1).summary.p50[0])


def checked(before, after, paths):
    """For each path: the real seconds before and after, and the predicted. The data must agree."""
    for seed in range(paths):
        script = drawn_script(before, seed)
        old, new = run(before, script), run(after, script)
        assert new.inputs == old.inputs, "a node was given other inputs"
        assert new.shown == old.shown, "the user was shown other text"
        yield old.seconds, new.seconds, predicted(after, script)


def report(path, folder, paths):
    out = folder / path.name
    advice = stepgap.advise(path, apply=out, runs=500)
    gain, asked = advice.applied.gain, [e for e in advice.entries if e["safety"] == "check"]
    line = f"{path.name}: P95 {advice.found.p95:.1f} s"
    if gain:
        line += f" to {gain.after:.1f} s ({1 - gain.after / gain.before:.0%})"
        before, after = path.read_text("utf-8"), out.read_text("utf-8")
        try:
            run(before, drawn_script(before, 0))
        except Exception as error:
            line += f"; Graphon cannot run the original ({type(error).__name__})"
        else:
            rows = [*checked(before, after, paths)]
            error = max(abs(model / real - 1) for _, real, model in rows)
            line += f"; same inputs on {paths} real runs, times within {error:.2%} of the model's"
    else:
        line += ", nothing applied"
    if asked:
        line += f"; {asked[0]['saved'] / asked[0]['p95_before']:.0%} from the best change to check"
    print(line)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--paths", type=int, default=8, help="runs of each export")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for path in sorted(options.folder.glob("*.y*ml")):
            try:
                report(path, Path(folder), options.paths)
            except stepgap.InputError as error:
                print(f"{path.name}: {error.cause}")


if __name__ == "__main__":
    main()
