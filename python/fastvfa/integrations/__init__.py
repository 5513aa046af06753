"""Adapters for other libraries. Users import them as `fastvfa.plot`, `fastvfa.sb3` and so on."""
