"""Random tables, models and threats, with every verdict put to the model's own predict.

The oracles share no code with the engine's importers, its threats or its reading of tables.
"""
