target_sources(stoker_tests PRIVATE loader_test.cpp resume_test.cpp)
