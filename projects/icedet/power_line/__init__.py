"""From drone photos and video to findings."""
