"""GraphSAGE in PyTorch Geometric, the peer of `benchmarks.aggregation`. It needs nothing of kimbal.

Three residual layers of 64, with the log degree as a further column, stopped early on a fifth of the known
nodes. It takes an `.npz` of `X`, `y` (-1 for unknown) and `links`, and writes the risks and its CPU seconds.
"""

import sys
import time

import numpy as np
import torch
from torch import nn
from torch_geometric.nn import SAGEConv
from torch_geometric.utils import to_torch_csr_tensor

_WIDTH = 64
_MAX_EPOCHS = 500
_PATIENCE = 30


class Sage(nn.Module):
    def __init__(self, n_columns: int) -> None:
        super().__init__()
        self.first, self.last, self.dropout = (
            nn.Linear(n_columns, _WIDTH),
            nn.Linear(_WIDTH, 1),
            nn.Dropout(0.2),
        )
        self.layers = nn.ModuleList(SAGEConv(_WIDTH, _WIDTH) for _ in range(3))
        self.norms = nn.ModuleList(nn.LayerNorm(_WIDTH) for _ in range(3))

    def forward(self, x: torch.Tensor, adjacency: torch.Tensor) -> torch.Tensor:
        x = self.first(x)
        for layer, norm in zip(self.layers, self.norms, strict=True):
            x = x + self.dropout(layer(norm(x), adjacency).relu())
        return self.last(x)[:, 0]


def risks(X: np.ndarray, y: np.ndarray, links: np.ndarray) -> np.ndarray:
    """A sparse adjacency matrix is PyTorch Geometric's fastest form on a CPU."""
    X = np.column_stack([X, np.log1p(np.bincount(links[0], minlength=len(X)))])
    x, target = torch.tensor((X - X.mean(0)) / X.std(0)).float(), torch.tensor(y).float()
    adjacency = to_torch_csr_tensor(torch.tensor(links).long(), size=(len(X), len(X)))
    known = np.random.default_rng(0).permutation(np.flatnonzero(y >= 0))
    validation, training = np.split(known, [len(known) // 5])
    model, loss = Sage(X.shape[1]), nn.BCEWithLogitsLoss()
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    best_loss, best_epoch, best = np.inf, 0, torch.zeros(len(X))
    for epoch in range(_MAX_EPOCHS):
        optimizer.zero_grad()
        loss(model.train()(x, adjacency)[training], target[training]).backward()
        optimizer.step()
        with torch.no_grad():
            scores = model.eval()(x, adjacency)
        if (held_out := loss(scores[validation], target[validation]).item()) < best_loss:
            best_loss, best_epoch, best = held_out, epoch, scores
        elif epoch - best_epoch > _PATIENCE:
            break
    return best.sigmoid().numpy()


if __name__ == "__main__":
    torch.set_num_threads(1)
    torch.manual_seed(0)
    arrays = dict(np.load(sys.argv[1]))
    start = time.process_time()
    np.savez(sys.argv[2], risks=risks(**arrays), seconds=time.process_time() - start)
