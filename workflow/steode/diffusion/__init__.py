"""From diffusion-weighted images to structural matrices."""
