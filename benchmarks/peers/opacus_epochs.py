"""PyTorch and Opacus on the network and rows of benchmarks/networks.py. Prints CPU seconds an epoch, as JSON.

Batches are slices of tensors in memory, which is several times faster than a DataLoader. So Opacus is also spared the
Poisson sampling and the cryptographic noise that Careveil's time includes.
"""

import json
import statistics
import sys
import time
import warnings

import numpy as np
import torch
from opacus import GradSampleModule
from opacus.optimizers import DPOptimizer


def epoch_seconds(x: torch.Tensor, y: torch.Tensor, batch: int, private: bool) -> float:
    nn = torch.nn
    network = nn.Sequential(nn.Linear(10, 5), nn.ReLU(), nn.LayerNorm(5, bias=private), nn.Linear(5, 1))
    if private:
        # Opacus's layer norm needs a bias to exist. Frozen, it leaves the same 66 parameters.
        network[2].bias.requires_grad_(False)
    optimizer = torch.optim.Adam([each for each in network.parameters() if each.requires_grad], lr=0.01, fused=True)
    if private:
        network = GradSampleModule(network)
        optimizer = DPOptimizer(optimizer, noise_multiplier=1.0, max_grad_norm=1.0, expected_batch_size=batch)
    times = []
    for _ in range(4):
        start, order = time.process_time(), torch.randperm(len(x))
        for rows, targets in zip(x[order].split(batch), y[order].split(batch), strict=True):
            optimizer.zero_grad()
            nn.functional.binary_cross_entropy_with_logits(network(rows), targets).backward()
            optimizer.step()
        times.append(time.process_time() - start)
    return statistics.median(times[1:])


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    table = torch.from_numpy(np.load(sys.argv[1]))
    print(json.dumps([epoch_seconds(table[:, :10], table[:, 10:11], *case) for case in json.loads(sys.argv[2])]))
