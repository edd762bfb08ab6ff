"""`local:` models run on llama.cpp's server, which reread starts and then calls like any other provider."""
