"""The exact search: `questions` asks, `driver` schedules and checks, and `kernel` searches one row."""
