"""Empty FedAvg rounds in NVFLARE: MODE SITES ROUNDS LENGTH. The first site appends each round's time to `times`.

benchmarks/rounds.py runs it in NVFLARE's environment, in an empty folder and a network that has only loopback.
"""

import os
import sys
import time
from pathlib import Path

from nvflare.apis.dxo import DXO, DataKind, MetaKey, from_shareable
from nvflare.apis.executor import Executor


class Echo(Executor):
    def execute(self, task_name, shareable, fl_ctx, abort_signal):
        if fl_ctx.get_identity_name() == "site-1":
            with Path(os.environ["ROUND_TIMES"]).open("a") as times:
                print(time.time(), file=times)
        weights = from_shareable(shareable).data
        return DXO(DataKind.WEIGHTS, weights, meta={MetaKey.NUM_STEPS_CURRENT_ROUND: 1}).to_shareable()


def main(mode, sites, rounds, length):
    import nvflare_rounds  # NVFLARE finds a class by the name of its module, which cannot be __main__.
    from nvflare import FedJob
    from nvflare.app_common.aggregators import InTimeAccumulateWeightedAggregator
    from nvflare.app_common.np.np_model_persistor import NPModelPersistor
    from nvflare.app_common.shareablegenerators import FullModelShareableGenerator
    from nvflare.app_common.workflows.scatter_and_gather import ScatterAndGather
    from nvflare.recipe import PocEnv

    is_tuned = mode != "default"
    tuning = {"task_check_period": 0.01, "memory_gc_rounds": 0} if is_tuned else {}
    job = FedJob(name="empty", min_clients=sites)
    job.to_server(NPModelPersistor(model=[0.0] * length), id="persistor")
    job.to_server(FullModelShareableGenerator(), id="shareable_generator")
    job.to_server(InTimeAccumulateWeightedAggregator(expected_data_kind=DataKind.WEIGHTS), id="aggregator")
    job.to_server(ScatterAndGather(sites, rounds, wait_time_after_min_received=0, persistor_id="persistor", **tuning))
    if is_tuned:
        job.to_server({"server": {"task_request_interval": 0.02}})
    job.to_clients(nvflare_rounds.Echo(), tasks=["train"])
    if mode == "simulator":
        job.simulator_run(str(Path.cwd() / "workspace"), n_clients=sites, threads=sites)
    else:
        os.environ["NVFLARE_POC_WORKSPACE"] = str(Path.cwd() / "workspace")
        deployment = PocEnv(num_clients=sites)
        deployment.get_job_result(deployment.deploy(job))


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:]))
