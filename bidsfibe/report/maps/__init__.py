"""Brain maps: features coloured on the cortex, the subcortex, label images and tracts."""
