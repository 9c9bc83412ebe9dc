# Included in llama.cpp's build. llama-cpp-python forces its common library on, which is half of the compile time,
# and never loads it.
set(LLAMA_BUILD_COMMON OFF)
