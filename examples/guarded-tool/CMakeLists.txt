cmake_minimum_required(VERSION 4.4)
project(guarded_tool LANGUAGES CXX)

if(PROJECT_IS_TOP_LEVEL)
  find_package(zkmcp 0.3 REQUIRED)
endif()

add_executable(guarded_tool main.cpp)
target_link_libraries(guarded_tool PRIVATE zkmcp::sdk)
