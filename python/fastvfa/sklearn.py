"""Feature maps as scikit-learn transformers. Importing this needs the extra `sklearn`."""

from fastvfa.integrations.sklearn import FourierEncoder, TileEncoder

__all__ = ["FourierEncoder", "TileEncoder"]
