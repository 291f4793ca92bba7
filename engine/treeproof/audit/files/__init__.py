"""Reading an audit's table, model and threat from files, and resolving what those leave ambiguous."""
