"""Importing torch and its like a quarter faster, in a process that is drsweep's own."""

import gc
import sys
from importlib import import_module
from types import ModuleType


def import_for_good(name: str) -> ModuleType:
    """Import a module, and keep the garbage collector from searching what it creates, now and later."""
    if name in sys.modules or not gc.isenabled():
        return import_module(name)
    gc.disable()
    try:
        return import_module(name)
    finally:
        gc.freeze()
        gc.enable()
