/* Functions and operators in C and in C++, which the tests in C++ and in Python call. */
#ifndef PLAIT_TESTS_CLIENTS_H
#define PLAIT_TESTS_CLIENTS_H

#include <plait/plait.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Both languages register the same functions, under "c." or "cpp.":
 *   echo(value)                 returns it
 *   describe(value)             its kind and content as text, such as "[integer 1, string a]"
 *   apply(function, ...)        calls a function, or the one of that name, with the other arguments
 *   attempt(function, ...)      does so too, and returns the status and the message of its failure
 *   fail(status, message)       fails so
 * and the operator "Repeat", which repeats its input `times` (2) along the first axis. */
PLAIT_API plait_status register_c_client(void);
PLAIT_API void register_cpp_client(void);

#ifdef __cplusplus
}
#endif

#endif
