"""Empty FedAvg rounds in Flower: MODE SITES ROUNDS LENGTH. The server appends each round's time to `times`.

benchmarks/rounds.py runs it in Flower's environment, in an empty folder and a network that has only loopback, and
ends the processes that it leaves.
"""

import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from flwr.client import NumPyClient
from flwr.clientapp import ClientApp
from flwr.common import ndarrays_to_parameters
from flwr.server import ServerAppComponents, ServerConfig, start_server
from flwr.server.strategy import FedAvg
from flwr.serverapp import ServerApp

PROJECT = """
[project]
name = "empty"
version = "1.0.0"
dependencies = []
[tool.flwr.app]
publisher = "careveil"
[tool.flwr.app.components]
serverapp = "flower_rounds:server_app"
clientapp = "flower_rounds:client_app"
[tool.flwr.app.config]
sites = {}
rounds = {}
length = {}
"""


class Echo(NumPyClient):
    def fit(self, parameters, config):
        return parameters, 1, {}


def parts(sites, rounds, length):
    def note_time(_):
        with Path(os.environ["ROUND_TIMES"]).open("a") as times:
            print(time.time(), file=times)
        return {}

    strategy = FedAvg(
        fraction_evaluate=0,
        min_fit_clients=sites,
        min_available_clients=sites,
        initial_parameters=ndarrays_to_parameters([np.zeros(length)]),
        on_fit_config_fn=note_time,
    )
    return {"strategy": strategy, "config": ServerConfig(rounds)}


server_app = ServerApp(server_fn=lambda context: ServerAppComponents(**parts(**context.run_config)))
client_app = ClientApp(client_fn=lambda context: Echo().to_client())


def wait_for(port):
    for _ in range(600):
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.1)


def main(mode, sites, rounds, length):
    if mode == "grpc-site":
        from flwr.client import start_client

        wait_for(8080)
        start_client(server_address="127.0.0.1:8080", client=Echo().to_client())
    elif mode == "grpc":
        for _ in range(sites):
            subprocess.Popen([sys.executable, __file__, "grpc-site", *sys.argv[2:]])
        start_server(server_address="127.0.0.1:8080", **parts(sites, rounds, length))
    else:
        for folder in ("app", ".flwr"):
            Path(folder).mkdir()
        shutil.copy(__file__, "app")
        Path("app/pyproject.toml").write_text(PROJECT.format(sites, rounds, length))
        Path(".flwr/config.toml").write_text('[superlink.here]\naddress = "127.0.0.1:8000"\ninsecure = true\n')
        subprocess.Popen(["flower-superlink", "--insecure"])
        wait_for(8000)
        for number in range(sites):
            subprocess.Popen(["flower-supernode", "--insecure", "--port", str(9100 + number)])
        subprocess.run(["flwr", "run", "app", "here", "--stream"], check=True)


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:]))
