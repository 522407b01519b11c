target_sources(stoker_tests PRIVATE order_test.cpp sequences_test.cpp)
