# A program of its own, as loading Arrow would slow the start of every other test.
add_executable(stoker_tables_tests tables_test.cpp)
target_link_libraries(stoker_tables_tests PRIVATE stoker::tables stoker_test_support)
gtest_discover_tests(stoker_tables_tests DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 120)
