"""From flags and a TOML file to the arguments of `read_visits`, a model and its `fit`.

The keys are the Python API's own argument names, read from its signatures.
"""

import inspect
import tomllib
from argparse import Namespace
from collections.abc import Callable, Iterable, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import pmprog
from pmprog.cli.parser import CURVES
from pmprog.data.covariates import PLACES
from pmprog.errors import InputError

type Options = dict[str, Any]

_NOT_TEXT = ("missing", "sheet", "tall", "wide", "where")


def _keys(function: Callable[..., Any]) -> list[str]:
    taken = ("self", "source", "visits", "progress", "columns")
    return [name for name in inspect.signature(function).parameters if name not in taken]


def given(options: Mapping[str, Any], *names: str) -> Options:
    """Those of `names` that the user set."""
    return {name: options[name] for name in names if options.get(name) is not None}


def arguments(function: Callable[..., Any], options: Mapping[str, Any]) -> Options:
    """The options that the user set and `function` takes."""
    return given(options, *_keys(function))


def _table(value: Any, place: str, known: Iterable[str] | None = None) -> Options:
    """`value`, which must be a TOML table that has only `known` keys."""
    if not isinstance(value, dict):
        raise InputError(f"{place} must be a table of keys and values; got {value!r}.")
    known = list(value if known is None else known)
    for key in value:
        if key not in known:
            near = get_close_matches(key, known, 1, 0.5)
            hint = f"Did you mean {near[0]!r}? " if near else ""
            raise InputError(f"{place} has no option {key!r}. {hint}It takes {', '.join(known)}.")
    return value


def _build(kind: Callable[..., Any], value: Any, place: str, known: list[str] | None) -> Any:
    fields = _table(value, place, known)
    try:
        return kind(**fields)
    except (TypeError, ValueError) as error:
        raise InputError(f"{place}: {error}") from error


def _read_config(path: Path) -> Options:
    try:
        config = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from error
    reading, model = _keys(pmprog.read_visits), pmprog.LogisticModel
    _table(config, str(path), [*reading, "curve", *_keys(model), *_keys(model.fit)])
    for key, value in given(config, *reading, "curve").items():
        is_parts = key in ("time", "birth_date", "origin") and isinstance(value, list)
        if key not in _NOT_TEXT and not (isinstance(value, str) or is_parts):
            raise InputError(f"{key} in {path} must be text in quotes; got {value!r}.")
    if isinstance(names := config.get("features"), list):
        config["features"] = {str(name): {} for name in names}
    return config


def settle(args: Namespace, config: Path | None) -> Options:
    """The file's options, overridden by the flags. `--feature` adds to the file's features."""
    options = _read_config(config) if config else {}
    declared = _table(options.get("features", {}), "features")
    for name, scale in args.feature or ():
        declared[name] = _table(declared.get(name, {}), f"Feature {name!r}") | scale
    for key in ("adjust", "label", "unit"):
        for name, text in getattr(args, key) or ():
            if name not in declared:
                raise InputError(f"--{key} names {name!r}, which needs a --feature of its own.")
            declared[name] = _table(declared[name], f"Feature {name!r}") | {key: text}
    options |= given(vars(args), *vars(args)) | {"features": declared or None}
    if args.covariates_on:
        places = options.get("covariates") or {}
        if not isinstance(places, dict):  # a plain formula acts on every place that there is
            places = {x: places for x in PLACES if x != "hazard" or "event" in options}
        for place, formula in args.covariates_on:
            places[place] = f"{places[place]} + {formula}" if place in places else formula
        options["covariates"] = places
    for flag, value in given(options, "censored", "event_names").items():
        if "event" not in options:
            raise InputError(f"--{flag.replace('_', '-')} describes an event, so it needs --event.")
        options["event"] = _table(options["event"], "event") | {flag.removeprefix("event_"): value}
    if args.classic and not args.without:  # the flag overrides the file's choice of terms
        options.pop("without", None)
    return options


def features(declared: Mapping[str, Any]) -> dict[str, Any]:
    known = _keys(pmprog.Feature)
    return {k: _build(pmprog.Feature, v, f"Feature {k!r}", known) for k, v in declared.items()}


def _prior(name: str, value: Any) -> Any:
    return value if name == "log_g_std" else _build(pmprog.Prior, value, f"Prior {name!r}", None)


def _event(value: Any) -> Any:
    event = _build(pmprog.Event, value, "event", _keys(pmprog.Event))
    if not all(isinstance(column, str) for column in event.columns):
        raise InputError(f"The event's columns must be names in quotes; got {event.columns}.")
    return event


def _treatments(value: Any) -> list[Any]:
    tables = value if isinstance(value, list) else [value]
    return [_build(pmprog.Treatment, x, "treatment", _keys(pmprog.Treatment)) for x in tables]


def model(options: Options) -> Any:
    if (curve := options.get("curve", "logistic")) not in CURVES:
        raise InputError(f"curve must be one of {', '.join(CURVES)}; got {curve!r}.")
    builders: dict[str, Callable[[Any], Any]] = {
        "features": features,
        "event": _event,
        "treatment": _treatments,
        "priors": lambda table: {k: _prior(k, v) for k, v in _table(table, "priors").items()},
    }
    settings = arguments(kind := getattr(pmprog, CURVES[curve]), options)
    return kind(**settings | {k: builders[k](v) for k, v in given(settings, *builders).items()})
