"""Rewriting the splits on a Pipeline's outputs as splits on its raw columns."""
