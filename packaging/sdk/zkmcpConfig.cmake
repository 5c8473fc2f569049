include(${CMAKE_CURRENT_LIST_DIR}/SdkDependencies.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/zkmcpTargets.cmake)
