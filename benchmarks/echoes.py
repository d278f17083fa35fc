"""This counts the true and the ghost fixes of simulated fin whales in deep water.

python -m benchmarks.echoes [--seed 1]

A fix is true if it is within 500 m, or three times its stated error, and 2 s of a call. Each scene is also
run without its echoes, and "kept" compares the true fixes of the two runs.
"""

import argparse
from dataclasses import replace

from hydrowatch.simulate.song import FinScene
from tests.whales.locator.deep_water import SCENES, SQUARE, true_and_ghost


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    seed = parser.parse_args().seed
    print(f"{'scene':30}{'calls':>7}{'no echoes':>11}{'true':>6}{'ghosts':>8}{'kept':>7}")
    for name, options in SCENES.items():
        scene = FinScene(places=SQUARE[: len(options["water_m"])], seed=seed, **options)
        (plain, _), (right, ghosts) = true_and_ghost(replace(scene, bounce_db=200)), true_and_ghost(scene)
        print(f"{name:30}{len(scene.calls):7}{plain:11}{right:6}{ghosts:8}{right / plain:7.0%}")


if __name__ == "__main__":
    main()
