target_sources(stoker_tests PRIVATE cache_test.cpp sources_test.cpp)
target_sources(stoker_gpu_tests PRIVATE dlpack_test.cpp features_test.cpp)
