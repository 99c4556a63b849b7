# Builds alone (bench/run does that) or as a subdirectory of the project.
cmake_minimum_required(VERSION 3.18)
project(retry_bench CXX)

find_package(OpenSSL REQUIRED)

add_library(bench_net STATIC loop.cpp connection.cpp listener.cpp workers.cpp)
target_compile_features(bench_net PUBLIC cxx_std_20)
target_compile_options(bench_net PUBLIC -Wall -Wextra)
target_link_libraries(bench_net PUBLIC OpenSSL::SSL)

foreach(tool upstream driver)
    add_executable(bench_${tool} ${tool}.cpp)
    target_link_libraries(bench_${tool} PRIVATE bench_net)
endforeach()

add_library(bench_turns MODULE turns.cpp)
