target_sources(stoker_tests PRIVATE kernels_test.cpp)
