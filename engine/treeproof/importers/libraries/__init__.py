"""One importer for each library of tree models, and a reader for its files."""
