target_sources(stoker_tests PRIVATE sampler_test.cpp)
target_sources(stoker_gpu_tests PRIVATE graph_test.cpp)
