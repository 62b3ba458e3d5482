"""Regional measures from images: what the readers of maps share."""
