"""VolumeBinding: matching claims to volumes, and binding them."""
