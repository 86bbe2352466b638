"""A target is a module with `SEEDS` and `prepare(folder)`, which gives a function that raises on a finding."""

import importlib
import pkgutil

NAMES = sorted(module.name for module in pkgutil.iter_modules(__path__))


def load(name):
    return importlib.import_module(f"{__name__}.{name}")


def seeds_of(target):
    return [seed if isinstance(seed, bytes) else seed.encode() for seed in target.SEEDS]
