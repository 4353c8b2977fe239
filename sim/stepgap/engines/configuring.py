"""From what the user typed to engines with their settings, checked against the scenario."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from stepgap.engines.engine import Engine
from stepgap.engines.ideal.engine import Ideal
from stepgap.engines.ideal.scheduler import Scheduler, absent
from stepgap.engines.overheads import Overheads
from stepgap.engines.recorded import RECORDED, Recorded
from stepgap.engines.registry import ENGINES, model_for, read_settings, settings_of
from stepgap.engines.resources import check_limits, check_named
from stepgap.engines.settings import merge
from stepgap.engines.traits import FUNCTION
from stepgap.errors import InputError, suggest
from stepgap.scenario.graph import Scenario
from stepgap.scenario.resources import split_commas
from stepgap.text import printable, quote
from stepgap.workload.observed import Observed

Spec = str | Scheduler  # `NAME`, `NAME:KEY=VALUE,KEY=VALUE`, or a user's scheduler


def configure(
    specs: Sequence[Spec],
    scenario: Scenario,
    shared: Mapping[str, object],
    overheads: Overheads | None = None,
    *,
    loaded: bool = False,
) -> list[Engine]:
    """The engines that were asked for. Later settings win: the scenario's, `shared`, their own.

    `loaded` says that the caller will put them under load, so that `slots` and `think` apply.
    """
    given = read_settings(shared, "--set")
    engines = engines_for(specs, scenario, given, overheads)
    as_run = [engine.under_any_load() for engine in engines] if loaded else engines
    check_used(given, as_run, [scenario], "--set")
    for spec, engine in zip(specs, as_run, strict=True):
        check_used(engine.options, [engine], [scenario], _source(spec))
    return engines


def engines_for(
    specs: Sequence[Spec],
    scenario: Scenario,
    given: Mapping[str, Any],
    overheads: Overheads | None = None,
) -> list[Engine]:
    """As `configure`, for settings that have been read. One that no engine has is let be."""
    engines, uses, defaults = [], Counter[str](), settings_of(scenario)
    for spec in specs:
        engine = recorded(spec, scenario, overheads) if is_recorded(spec) else parse(spec)
        merged = merge(_fitted(scenario, engine), defaults, given, engine.options)
        engine = engine.changed(**{key: merged[key] for key in engine.possible_keys & {*merged}})
        uses[label := engine.label] += 1
        if uses[label] > 1:
            label += f" #{uses[label]}"
        engines.append(engine := replace(engine, label=label, overheads=overheads))
        _check_load(engine)
        engine.check()
        check_limits(engine.settings.resources, scenario)
    return engines


def release_is_open(engine: Engine, scenario: Scenario, shared: Mapping[str, object]) -> bool:
    """Whether it models a product with several releases, and the user has named none."""
    named = merge(settings_of(scenario), read_settings(shared), engine.options)
    return bool(engine.product) and "version" not in named


def as_observed(engine: Engine, scenario: Scenario, shared: Mapping[str, object]) -> Engine:
    """The engine itself, unless it is real and the observed runs were made on another release.

    Then it is their fitted model, with the settings that the user gave.
    """
    if not (engine.real and isinstance(scenario, Observed) and (fit := scenario.fit)):
        return engine
    fitted = parse(fit.spec)
    if fitted.family != engine.family or "version" not in fit.settings:
        return engine
    given = merge(read_settings(shared), engine.options)
    (model,) = engines_for([fit.engine], scenario, given, engine.overheads)
    with suppress(InputError):
        model.real_name()
        return engine
    return model


def is_recorded(spec: Spec) -> bool:
    """Whether it names the observed runs themselves."""
    return isinstance(spec, str) and spec.partition(":")[0].strip() == RECORDED


def recorded(spec: Spec, scenario: Scenario, overheads: Overheads | None) -> Engine:
    """The engine `recorded` for a scenario's observed runs."""
    if not (isinstance(scenario, Observed) and scenario.timed):
        fix = "give traces, or a log with --timings, or leave that engine out"
        raise InputError(f"{scenario.name} has no observed start times for {RECORDED} to show", fix)
    if str(spec).partition(":")[2].strip():
        fix = f"try settings on {model_for(scenario.source).name}"
        raise InputError(f"{_source(spec)}: observed runs take no setting", fix)
    return Recorded.of(scenario, model_of(scenario, overheads))


def model_of(observed: Observed, overheads: Overheads | None, *, fitted: bool = True) -> Engine:
    """The model of the engine that made some runs, as it was set then. Each run goes alone."""
    model = replace(ENGINES[model_for(observed.source).name], overheads=overheads)
    model = replace(model, label=model.name, spec=model.name)
    known = merge(
        _fitted(observed, model) if fitted else model.implied(observed), settings_of(observed)
    )
    keys = model.possible_keys & {*known} - {"scale", "rate", "users", "crash"}
    return model.changed(**{key: known[key] for key in keys})


def stated_for_model(
    specs: Sequence[Spec], scenario: Scenario, given: Mapping[str, Any]
) -> dict[str, Any]:
    """The settings that the user gives alike to every engine of the kind that made the runs.

    `given` are the shared settings, as read.
    """
    family = model_for(scenario.source).family
    owns = [merge(given, one.options) for one in map(parse, specs) if one.family == family]
    first = owns[0] if owns else given
    return {key: value for key, value in first.items() if all(o.get(key) == value for o in owns)}


def _fitted(scenario: Scenario, engine: Engine) -> dict[str, Any]:
    """The settings that observed runs show. They describe one engine, and so reach no other."""
    if not isinstance(scenario, Observed):
        return {}
    implied, fit = engine.implied(scenario), scenario.fit
    if not fit or engine.family != (fitted := ENGINES[fit.engine]).family:
        return implied
    return implied | engine.adopted(fitted, read_settings(fit.settings))


def parse(spec: Spec) -> Engine:
    """The engine that `spec` names, with its label and `options`. Those are not applied yet."""
    if is_recorded(spec):  # only a scenario can say more of it
        return replace(ENGINES["ready"], name=RECORDED, label=RECORDED, spec=RECORDED)
    if isinstance(spec, Scheduler):
        if (name := printable(spec.name.strip())) in (*ENGINES, RECORDED):
            raise InputError(
                f"{quote(name)} is a built-in engine", "give your scheduler another name"
            )
        return replace(
            Ideal.of(spec),
            name=name,
            label=name,
            options=read_settings(spec.settings, _source(spec)),
        )
    name, _, pairs = (part.strip() for part in spec.partition(":"))
    if name not in ENGINES:
        fix = "give -e once for each engine" if "," in name else suggest(name, ENGINES)
        raise InputError(f"unknown engine {quote(name)}", fix)
    options = read_settings(split_pairs([pairs], _source(spec)), _source(spec))
    return replace(ENGINES[name], label=printable(spec.strip()), spec=spec, options=options)


def restored(
    data: Mapping[str, Any],
    overheads: Overheads,
    given: Sequence[Scheduler],
    scenario: Callable[[], Scenario],
) -> Engine:
    """The engine that `Engine.as_data` described. A user's scheduler runs only if it is `given`."""
    name, spec = data["engine"], data.get("spec")
    if name == RECORDED:
        return replace(recorded(name, scenario(), overheads), label=data["label"])
    if own := data.get("scheduler"):
        order, release = (absent if own[k] == FUNCTION else own[k] for k in ("order", "release"))
        stored = Scheduler(name, about=own["about"], order=order, release=release)
        same = (one for one in given if printable(one.name.strip()) == name)
        engine: Engine = Ideal.of(next(same, stored))
    else:
        engine = parse(spec) if spec else ENGINES[name]
    engine = engine.changed(**read_settings(data["settings"]))
    what_if = tuple(data.get("what_if", ()))
    return replace(engine, name=name, label=data["label"], overheads=overheads, what_if=what_if)


def check_twins(changes: Sequence[str], engines: Sequence[Engine], scenario: Scenario) -> None:
    """Refuse what-ifs that no engine could try."""
    if changes and not any(engine.twin(changes) for engine in engines):
        fix = f"add a simulated engine, such as {model_for(scenario.source).name}"
        raise InputError("--what-if: changes are tried only in simulation", fix)


def _source(spec: Spec) -> str:
    return f"-e {spec}" if isinstance(spec, str) else f"the scheduler {quote(spec.name)}"


def split_pairs(texts: Sequence[str], source: str) -> dict[str, object]:
    """The settings in texts such as `workers=4,scale=0.1`, not yet checked."""
    pairs: dict[str, object] = {}
    for pair in (pair for text in texts for pair in split_commas(text) if pair.strip()):
        key, equals, value = pair.partition("=")
        if not equals:
            raise InputError(f"{source}: {quote(pair)} is not KEY=VALUE", "write it like workers=4")
        pairs[key.strip()] = value.strip()
    return pairs


def unused(settings: Mapping[str, object], engines: Sequence[Engine]) -> list[str]:
    """The keys of `settings` that apply to none of the engines."""
    return [key for key in settings if not any(key in engine.keys for engine in engines)]


def unused_of(scenario: Scenario, engines: Sequence[Engine]) -> list[str]:
    """The same for a scenario's own, but for those that tell how its observed runs were made."""
    made_on = [model_of(scenario, None)] if isinstance(scenario, Observed) else []
    return unused(settings_of(scenario), [*engines, *made_on])


def check_used(
    settings: Mapping[str, Any],
    engines: Sequence[Engine],
    scenarios: Sequence[Scenario],
    source: str,
) -> None:
    """Refuse a setting that would change nothing, since that is a mistake."""
    check_named(settings.get("resources", ()), scenarios, source)
    for key in unused(settings, engines):
        if key == "slots":
            cause = f"{source}: 'slots' does nothing while runs go one at a time"
            raise InputError(
                cause, "set a rate too, such as rate=2 for two runs a second, or users"
            )
        if key == "think":
            cause = f"{source}: 'think' does nothing without 'users'"
            raise InputError(cause, "set users too, such as users=50")
        named = {engine.name: engine for engine in engines}  # as they are set, which may be why
        owners = ", ".join(
            f"{name} with {needs}" if (needs := owner.needs(key)) else name
            for name, owner in (ENGINES | named).items()
            if key in owner.possible_keys
        )
        names = " or ".join(dict.fromkeys(engine.name for engine in engines))
        cause = f"{source}: {quote(engines[0].setting_name(key))} is not a setting of {names}"
        raise InputError(cause, f"remove it, or use an engine that has it: {owners}")


def _check_load(engine: Engine) -> None:
    if (settings := engine.settings).rate and settings.users:
        raise InputError(
            f"{engine.label} has both rate={settings.rate:g} and users={settings.users}. "
            "A rate brings runs whatever happens, while users wait for their answers",
            "keep one, and remove the other or set it to none, as in --set rate=none",
        )
