"""Learners on neural networks. PyTorch is imported only by the modules named after it."""
