# cmake -S . -B build -Dfastvfa_DIR=$(python -c "import fastvfa; print(fastvfa.get_cmake_dir())")
# cmake --build build && build/train
cmake_minimum_required(VERSION 3.20)
project(train LANGUAGES CXX)

find_package(fastvfa CONFIG REQUIRED)
add_executable(train train.cpp)
target_link_libraries(train PRIVATE fastvfa::core)
