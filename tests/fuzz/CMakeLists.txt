# scripts/fuzz sets ZKMCP_LIBFUZZER. Without it each target replays its seeds, as a test.
pkg_check_modules(jansson REQUIRED IMPORTED_TARGET jansson)

add_library(fuzz_target STATIC target.cpp)
target_link_libraries(fuzz_target PUBLIC test_support)
target_compile_definitions(fuzz_target PRIVATE SOURCE_FOLDER="${PROJECT_SOURCE_DIR}")
foreach(driver libfuzzer replay)
  add_library(fuzz_${driver} OBJECT ${driver}.cpp)
  target_link_libraries(fuzz_${driver} PRIVATE fuzz_target)
endforeach()

function(zkmcp_fuzz_target name)
  add_executable(fuzz_${name} ${name}.cpp)
  target_link_libraries(fuzz_${name} PRIVATE fuzz_target ${ARGN})
  if(ZKMCP_LIBFUZZER)
    target_link_libraries(fuzz_${name} PRIVATE fuzz_libfuzzer -fsanitize=fuzzer)
  else()
    target_link_libraries(fuzz_${name} PRIVATE fuzz_replay)
    add_test(NAME fuzz_${name} COMMAND fuzz_${name})
  endif()
endfunction()

zkmcp_fuzz_target(transactions node_replica rpc)
zkmcp_fuzz_target(proofs client_audit)
zkmcp_fuzz_target(receipts client_replay)
zkmcp_fuzz_target(mcp client_gateway OpenSSL::Crypto PkgConfig::jansson)
zkmcp_fuzz_target(policies client_authoring client_assistant)

if(ZKMCP_LIBFUZZER)
  # clang 14 cannot compile a coroutine with UBSan's check of function types. No fuzzer reaches these.
  file(GLOB coroutine_sources ${PROJECT_SOURCE_DIR}/rpc/http_*.cpp)
  set_source_files_properties(${coroutine_sources} TARGET_DIRECTORY rpc PROPERTIES COMPILE_OPTIONS "-O0;-fno-sanitize=all")
endif()
