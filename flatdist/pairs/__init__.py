"""The search for close pairs: nearest partners, or within a radius."""
