"""Language models in int4: the speed of a prompt and of a token, beside llama.cpp too."""
