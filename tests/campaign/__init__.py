"""Random tables, models and threats, with every verdict put to the model's own predict.

Nothing here uses paperlib's importers or its reading of tables: only `verify`, `min_distance` and the threats.
"""
