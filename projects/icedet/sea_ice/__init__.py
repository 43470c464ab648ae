"""From satellite scenes to floe outlines, measures and size distributions."""
