"""How a file describes its terms, so that a new term needs no new format. It never holds code."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pmprog.data.features import FAMILIES
from pmprog.errors import InputError
from pmprog.model.composition import define
from pmprog.model.priors import Prior
from pmprog.model.spec import Spec
from pmprog.model.term import Term
from pmprog.model.terms import TERMS


def describe_terms(spec: Spec) -> list[dict[str, Any]]:
    """Each term's declarations. A user's hooks are there as their results at a few arguments."""
    model, described = define(spec), []
    for term in model.terms:
        parameters = {n: model.parameters[n] for n in term.parameters if n in model.parameters}
        traits = {name: model.traits[name] for name in term.traits}
        entry: dict[str, Any] = {
            "name": term.name,
            "built_in": term.name not in [own.name for own in spec.user_terms],
            "parameters": {
                n: {"dims": p.dims, "prior": p.prior.to_json()} for n, p in parameters.items()
            },
            "traits": {n: {"dims": t.dims} for n, t in traits.items()},
            "columns": term.column_names,
            "features": [name for name in spec.names if name in (term.features or spec.names)],
        }
        if not entry["built_in"]:
            for name, given in term.traits.items():
                entry["traits"][name]["prior"] = (
                    given.to_json() if isinstance(given, Prior) else given
                )
            entry["hooks"] = term.probe()
        described.append(entry)
    return json.loads(json.dumps(described))


def _same_hooks(saved: Mapping[str, Any], given: Mapping[str, Any]) -> bool:
    return saved.keys() == given.keys() and all(
        np.allclose(saved[k], given[k], 1e-9) for k in saved
    )


def saved_spec(settings: Mapping[str, Any], terms: Sequence[Term]) -> Spec:
    """A file's model, with the user's terms, which must be the ones that it was fitted with."""
    saved = settings.get("terms", ())  # before version 4, the settings alone decided them
    built_in = [entry["name"] for entry in saved if entry["built_in"]]
    if unknown := [name for name in built_in if name not in (*TERMS, *FAMILIES)]:
        raise InputError(f"This model has the term {unknown[0]!r}. Upgrade pmprog to open it.")
    wanted = {entry["name"]: entry for entry in saved if not entry["built_in"]}
    given = {term.name: term for term in terms}
    if absent := [name for name in wanted if name not in given]:
        raise InputError(
            f"This model was fitted with the term {absent[0]!r}, and a file never holds code. "
            "Define that Term again, and open the file with pmprog.load(path, terms=[...])."
        )
    if extra := [name for name in given if name not in wanted]:
        raise given[extra[0]].error("this model was not fitted with it.")
    spec = replace(Spec.from_json(settings["spec"]), user_terms=tuple(given[n] for n in wanted))
    for entry in describe_terms(spec) if wanted else ():
        for key, value in wanted.get(entry["name"], {}).items():
            if not (_same_hooks(value, entry[key]) if key == "hooks" else value == entry[key]):
                shown = "" if key == "hooks" else f", which were {value}"
                raise given[entry["name"]].error(f"its {key} differ from those in the fit{shown}.")
    return spec
