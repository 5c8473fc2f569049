// Linked into every program that scripts/sanitize builds.

// Tests swallow a server's stderr, and MCP clients empty its environment, so the options are built in.
const char* __asan_default_options(void) { return "include=" OPTIONS_FILE; }
const char* __ubsan_default_options(void) { return "include=" OPTIONS_FILE; }
const char* __tsan_default_options(void) { return "include=" OPTIONS_FILE; }
