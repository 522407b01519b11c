target_sources(stoker_tests PRIVATE pipeline_test.cpp)
