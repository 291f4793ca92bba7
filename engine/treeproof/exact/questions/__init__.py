"""The public questions. Each states its tasks for the driver, and turns the answers into a result."""
