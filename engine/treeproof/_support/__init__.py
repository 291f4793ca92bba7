"""Plumbing that knows nothing of trees or threats: compiling, threads, files and checks of arguments."""
