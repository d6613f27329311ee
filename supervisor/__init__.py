"""The process pool: signals, heartbeats, time limits, reloads, systemd and metrics."""
