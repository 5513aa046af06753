"""DQN on a PyTorch module. Importing any of these modules imports PyTorch."""
