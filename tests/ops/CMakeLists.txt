target_sources(stoker_gpu_tests PRIVATE ops_test.cpp)
