"""White-matter lesions."""

__all__: list[str] = []
