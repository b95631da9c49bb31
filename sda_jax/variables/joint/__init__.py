"""Joint cells: distributions of several components, each a mixture of small pieces."""
