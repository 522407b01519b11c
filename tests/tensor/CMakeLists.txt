target_sources(stoker_tests PRIVATE tensor_test.cpp)
