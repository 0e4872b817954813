/* Which sanitizers the program is built with. GCC defines a macro, and Clang a feature. */
#ifndef VOXCONV_TESTS_SANITIZERS_H
#define VOXCONV_TESTS_SANITIZERS_H

#ifdef __has_feature
#define HAS_FEATURE(feature) __has_feature(feature)
#else
#define HAS_FEATURE(feature) 0
#endif

#if defined(__SANITIZE_ADDRESS__) || HAS_FEATURE(address_sanitizer)
#define UNDER_ASAN 1
#include <sanitizer/asan_interface.h>
#else
#define UNDER_ASAN 0
/* Clang has that header only where its sanitizers are installed. */
#define ASAN_POISON_MEMORY_REGION(start, size) ((void)(start), (void)(size))
#define ASAN_UNPOISON_MEMORY_REGION(start, size) ((void)(start), (void)(size))
#endif

#if defined(__SANITIZE_THREAD__) || HAS_FEATURE(thread_sanitizer)
#define UNDER_TSAN 1
#else
#define UNDER_TSAN 0
#endif

#endif
