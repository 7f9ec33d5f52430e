# For a project that keeps a copy of this folder: add_subdirectory() gives the target tpool::tpool.
cmake_minimum_required(VERSION 3.12)
project(tpool C)
find_package(Threads REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(tpool STATIC ${sources})
add_library(tpool::tpool ALIAS tpool)
set_target_properties(tpool PROPERTIES
  C_STANDARD 11 C_VISIBILITY_PRESET hidden POSITION_INDEPENDENT_CODE ON)
target_compile_definitions(tpool PRIVATE _GNU_SOURCE)
target_link_libraries(tpool PUBLIC Threads::Threads)

# A copy, so that the private headers stay out of the project's way.
configure_file(tpool.h include/tpool.h COPYONLY)
target_include_directories(tpool INTERFACE ${CMAKE_CURRENT_BINARY_DIR}/include)
