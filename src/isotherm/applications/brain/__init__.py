"""White-matter lesions."""
