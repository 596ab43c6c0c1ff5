#pragma once

// Marks the small functions that every back end shares. Inlining is forced because the SIMD sources
// are compiled once per instruction set: of several out-of-line copies, the linker may keep the
// AVX-512 one for everybody.
#ifdef __CUDACC__
#define ORTOPS_INLINE __host__ __device__ __forceinline__
#elif defined(_MSC_VER)
#define ORTOPS_INLINE __forceinline
#else
#define ORTOPS_INLINE inline __attribute__((always_inline))
#endif

#ifdef _WIN32
#define ORTOPS_EXPORT __declspec(dllexport)
#else
#define ORTOPS_EXPORT __attribute__((visibility("default")))
#endif
