"""`/configz` and the endpoints under `/debug` that give the scheduler's state as it is."""
