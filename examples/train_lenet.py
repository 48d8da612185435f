"""Trains LeNet-5 for a few seconds on made-up digits. It knows nothing of opscope:

opscope run -o profile.json -- python examples/train_lenet.py
"""

import argparse

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

CLASSES = 10


def lenet() -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(1, 6, kernel_size=5, padding=2),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Conv2d(6, 16, kernel_size=5),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Linear(16 * 5 * 5, 120),
        nn.ReLU(),
        nn.Linear(120, 84),
        nn.ReLU(),
        nn.Linear(84, CLASSES),
    )


def noisy_copies(patterns: torch.Tensor, count: int) -> tuple[torch.Tensor, torch.Tensor]:
    labels = torch.randint(CLASSES, (count,))
    return patterns[labels] + torch.randn(count, 1, 28, 28), labels


def main() -> None:
    parser = argparse.ArgumentParser(description="Train LeNet-5 on made-up digits.")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--workers", type=int, default=0, help="DataLoader processes")
    options = parser.parse_args()

    torch.manual_seed(0)
    # Each class is a coarse random pattern.
    patterns = nn.functional.interpolate(torch.randn(CLASSES, 1, 7, 7), scale_factor=4)
    training = TensorDataset(*noisy_copies(patterns, 2048))
    test_images, test_labels = noisy_copies(patterns, 512)
    loader = DataLoader(training, batch_size=64, shuffle=True, num_workers=options.workers)

    model = lenet()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.03, momentum=0.9)
    for epoch in range(1, options.epochs + 1):
        for images, labels in loader:
            optimizer.zero_grad()
            loss = nn.functional.cross_entropy(model(images), labels)
            loss.backward()
            optimizer.step()
        with torch.no_grad():
            accuracy = (model(test_images).argmax(dim=1) == test_labels).float().mean()
        print(f"epoch {epoch}: loss {loss.item():.6f}, test accuracy {accuracy.item():.1%}")


if __name__ == "__main__":
    main()
