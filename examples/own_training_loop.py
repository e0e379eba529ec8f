"""Compare the papers' losses in a plain PyTorch loop."""

import torch
from sklearn.datasets import load_digits

import ruleout

X, truth = load_digits(return_X_y=True)
X = torch.tensor(X / 16, dtype=torch.float32)
ruled_out = torch.tensor(ruleout.simulate(truth[::2], size=3).mask)

for name in ["log", "exp", "l-w", "unbiased"]:
    torch.manual_seed(0)
    network, loss = torch.nn.Linear(64, 10), ruleout.losses.get(name)
    optimiser = torch.optim.Adam(network.parameters(), lr=0.02)
    for _ in range(200):
        optimiser.zero_grad()
        loss(network(X[::2]), ruled_out).backward()
        optimiser.step()
    print(f"{name:9} {(network(X[1::2]).argmax(1).numpy() == truth[1::2]).mean():.1%}")
