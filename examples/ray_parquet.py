"""Runs a model on every row of a Parquet data set with Ray Data, and writes Parquet.

    python ray_parquet.py model.onnx rows/ results/ --workers 2

Each of the model's inputs comes from the column of its name. Needs `sard[ray]`.
"""

import argparse
from pathlib import Path

import ray

from sard.ray import Predictor


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("source")
    parser.add_argument("destination")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument(
        "--blocks", type=int, help="split data that Ray would read as too few blocks to share"
    )
    parser.add_argument("--batch-size", type=int, default=256)
    parser.add_argument(
        "--independent-rows",
        action="store_true",
        help="run whole batches even where Sard cannot prove that rows do not mix",
    )
    parser.add_argument(
        "--local-cpus",
        type=int,
        help="start a local Ray with this many logical CPUs; leave two for reading and writing",
    )
    arguments = parser.parse_args()
    if arguments.local_cpus:
        ray.init("local", num_cpus=arguments.local_cpus, include_dashboard=False)

    rows = ray.data.read_parquet(arguments.source)
    if arguments.blocks:
        rows = rows.repartition(arguments.blocks)
    rows.map_batches(
        Predictor,
        fn_constructor_args=[arguments.model.resolve()],
        fn_constructor_kwargs={"independent_rows": arguments.independent_rows},
        compute=ray.data.ActorPoolStrategy(size=arguments.workers),
        num_cpus=1,
        batch_size=arguments.batch_size,
    ).write_parquet(arguments.destination)


if __name__ == "__main__":
    main()
