"""Training skip-gram and CBOW on an NVIDIA GPU. Only this package needs the `cuda` extra."""
