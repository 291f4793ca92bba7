"""From a library's model to an `Ensemble` that has been checked against it. Each library's quirks stop here."""
