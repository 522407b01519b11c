target_sources(stoker_tests PRIVATE collate_test.cpp)
