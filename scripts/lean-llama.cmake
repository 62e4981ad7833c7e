# llama-cpp-python forces llama.cpp's "common" library on, though its bindings never load it.
# A plain variable shadows the forced cache entry and saves over half of the build.
set(LLAMA_BUILD_COMMON OFF)
