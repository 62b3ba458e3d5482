"""One reader a producer, each giving the same feature records."""
