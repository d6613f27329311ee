"""The leader's work: promotion, reclaim, recurring jobs and retention."""
