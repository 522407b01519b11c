#pragma once

/// Marks a function whose one text serves the CPU and the GPU, so that both give the same bytes.
#ifdef __CUDACC__
#define STOKER_PORTABLE __host__ __device__
#else
#define STOKER_PORTABLE
#endif
