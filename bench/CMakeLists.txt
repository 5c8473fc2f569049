file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(bench ${sources})
set_target_properties(bench PROPERTIES OUTPUT_NAME zkmcp_bench)
target_link_libraries(bench PRIVATE test_support client_mcp)
