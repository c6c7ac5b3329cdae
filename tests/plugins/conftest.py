from tests.sweeps import begin, notes, store, tiny_hub_files  # noqa: F401
