# A project of its own: copy this folder anywhere, and build it against an installed Sard.
#
#   cmake -S . -B build -DCMAKE_PREFIX_PATH=$HOME/.local
#   cmake --build build
cmake_minimum_required(VERSION 3.20)
project(classify_digit LANGUAGES C)

find_package(sard REQUIRED)
add_executable(classify_digit classify_digit.c)
target_link_libraries(classify_digit PRIVATE sard::sard)
