"""What a model needs of a GPU, and what a Triton repository must hold."""
