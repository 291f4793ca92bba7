dataset: mammography
radius: 0.01  # L-infinity, on columns scaled to [0, 1]; a third of the narrowest column's standard deviation
