"""Runs one piece of work with Ray Train, Tune, Data or Serve: ray_libraries.py LIBRARY

The work adds a line to the file `started` each time that it starts, and lasts until there is a
file `go`. The library's name then goes into `finished`.
"""

import sys
import time
from pathlib import Path

import ray

library, folder = sys.argv[1], Path.cwd()


def note(file):
    with (folder / file).open("a") as lines:
        print(library, file=lines)


def wait():
    while not (folder / "go").exists():
        time.sleep(0.5)


def work(value=None):
    note("started")
    wait()
    return value


def train():
    from ray.train import RunConfig, ScalingConfig
    from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

    DataParallelTrainer(
        lambda: work(),
        scaling_config=ScalingConfig(num_workers=1),
        run_config=RunConfig(storage_path=str(folder / "runs")),
    ).fit()


def tune():
    from ray.tune import RunConfig, Tuner

    results = Tuner(work, run_config=RunConfig(storage_path=str(folder / "trials"))).fit()
    assert not results.errors


def data():
    assert ray.data.range(1).map(work).take_all() == [{"id": 0}]


def serve():
    from ray import serve

    @serve.deployment
    class Replica:
        def __init__(self):
            note("started")

        def __call__(self):
            return "hello"

    serve.start(proxy_location="Disabled")
    handle = serve.run(Replica.bind())
    wait()
    assert handle.remote().result() == "hello"
    serve.shutdown()


ray.init(_node_ip_address="10.77.0.1", logging_level="ERROR")
{"train": train, "tune": tune, "data": data, "serve": serve}[library]()
note("finished")
