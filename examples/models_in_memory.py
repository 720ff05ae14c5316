"""Models of mixed sizes under one memory budget.

A model stays loaded until another needs its room, and then the one that was used longest ago goes.

Run: python examples/models_in_memory.py
"""

from hotpool import Budget, KeyedPool

MIB = 2**20
SIZES = {"spelling": 10 * MIB, "sentiment": 30 * MIB, "summary": 40 * MIB, "translation": 60 * MIB}
MEMORY = Budget(100 * MIB, name="memory")


class Model:
    def __init__(self, name: str) -> None:
        print(f"loading {name}")
        self.name = name
        self.weights = bytearray(SIZES[name])

    def unload(self) -> None:
        print(f"unloading {self.name}")
        self.weights.clear()


if __name__ == "__main__":
    with KeyedPool(Model, destroy=Model.unload, budget=MEMORY, weight=SIZES.__getitem__) as models:
        for name in ("spelling", "summary", "sentiment", "spelling", "translation", "spelling"):
            with models.lease(name) as model:
                print(f"running {model.name}, with {MEMORY.stats().used // MIB} MiB in use")
