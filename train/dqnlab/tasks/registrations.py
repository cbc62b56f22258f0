"""Gymnasium's registry, taken along to the workers, which never run the script that added to it."""

import pickle
import pkgutil
import sys
import warnings
from contextlib import suppress
from dataclasses import replace


def pickled() -> dict[str, bytes]:
    import cloudpickle

    found = {}
    for name, spec in dict(getattr(sys.modules.get("gymnasium"), "registry", {})).items():
        with suppress(Exception):  # whatever its objects raise; a run that needs it will say that it is unknown
            if str(spec.entry_point).startswith("__main__:"):
                spec = replace(spec, entry_point=pkgutil.resolve_name(spec.entry_point))
            found[name] = cloudpickle.dumps(spec)
    return found


_restored: dict[str, bytes] = {}


def restore(specs: dict[str, bytes]) -> None:
    import gymnasium as gym

    warnings.filterwarnings("ignore", ".*Overriding environment")  # when the module that registered one is imported
    for name, content in specs.items() - _restored.items():
        with suppress(Exception):  # as above
            gym.registry[name] = pickle.loads(content)  # from the parent process, through its pipe
    _restored.update(specs)
