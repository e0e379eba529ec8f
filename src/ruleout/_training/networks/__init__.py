"""Convolutional networks. Each maps images (n, C, H, W) to logits (n, K)."""
