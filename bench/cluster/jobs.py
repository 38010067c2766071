"""The jobs of every measurement, and how many of them were split."""

import random
from dataclasses import dataclass

from slurm_cluster import Shape

SIZES = {1: 30, 2: 15, 4: 20, 8: 20, 16: 10, 32: 5}  # cores, and their weights


def draw_size(chance: random.Random) -> int:
    return chance.choices(list(SIZES), list(SIZES.values()))[0]


@dataclass
class Splits:
    multi_core: int = 0
    extra_caches: int = 0
    extra_sockets: int = 0

    def count(self, shape: Shape, cpus: set[int]) -> None:
        self.multi_core += len(cpus) > 1
        self.extra_caches += shape.is_split(cpus)
        self.extra_sockets += shape.crosses_sockets(cpus)

    def __str__(self) -> str:
        return (f"split {self.extra_caches}/{self.multi_core} "
                f"{self.extra_caches / self.multi_core:.1%}, "
                f"across sockets {self.extra_sockets / self.multi_core:.1%}")
