from tercet.ranking.nearest import nearest, unit

__all__ = ["nearest", "unit"]
