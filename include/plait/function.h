/* Named functions and custom operators in C. <plait/plait.h> gives the rules for handles and statuses. Every
 * call is safe from any thread, and a callback may be called from several threads at once. */
#ifndef PLAIT_FUNCTION_H
#define PLAIT_FUNCTION_H

#include <plait/export.h>
#include <plait/status.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

struct plait_table;
struct plait_value;

/* A reference-counted function, written in any language. */
typedef struct plait_function plait_function;

enum {
  PLAIT_ANY_NONE = 0,
  PLAIT_ANY_BOOL = 1,
  PLAIT_ANY_INTEGER = 2,
  PLAIT_ANY_REAL = 3,
  PLAIT_ANY_STRING = 4,
  PLAIT_ANY_BYTES = 5,
  PLAIT_ANY_TENSOR = 6,
  PLAIT_ANY_LIST = 7,
  PLAIT_ANY_FUNCTION = 8
};

/* An argument or a result. It owns nothing: to keep a tensor or a function, retain it. */
typedef struct plait_any {
  int32_t kind;
  size_t size;          /* the bytes of `text`, or the number of `items` */
  __extension__ union { /* unnamed, as C11 allows; the keyword lets C99 have it too */
    int64_t integer;    /* also a bool */
    double real;
    const char* text; /* a string or bytes; plait's own have a zero byte after their `size` */
    struct plait_value* tensor;
    const struct plait_any* items;
    plait_function* function;
  };
} plait_any;

typedef struct plait_keyword {
  const char* name;
  plait_any value;
} plait_keyword;

typedef struct plait_call {
  const plait_any* positional;
  size_t positional_count;
  const plait_keyword* keywords;
  size_t keyword_count;
} plait_call;

/* Owns what a function returns, which is none until it is set. */
typedef struct plait_result plait_result;
/* Copies text and lists, and retains tensors and functions. */
PLAIT_API plait_status plait_result_set(plait_result* result, const plait_any* value);
/* Valid until the result is set again or released. */
PLAIT_API const plait_any* plait_result_get(const plait_result* result);
PLAIT_API void plait_result_release(plait_result* result);

/* `call` and `result` are lent until it returns. It fails by returning plait_fail(status, message), or the
 * status of a call of plait's that has just failed, which passes that very exception on. */
typedef plait_status (*plait_callback)(void* context, const plait_call* call, plait_result* result);

/* `release`, unless it is NULL, is called with the context when the function's last user has gone, or at once
 * if this fails. */
PLAIT_API plait_status plait_function_create(plait_callback callback, void* context,
                                             void (*release)(void* context), plait_function** function);
/* `call` may be NULL if there are no arguments. */
PLAIT_API plait_status plait_function_call(const plait_function* function, const plait_call* call,
                                           plait_result** result);
PLAIT_API void plait_function_retain(plait_function* function);
PLAIT_API void plait_function_release(plait_function* function);

/* The registry keeps a reference of its own. A name that is taken is an error, unless `override` is set. */
PLAIT_API plait_status plait_register(const char* name, const plait_function* function, int override);
PLAIT_API plait_status plait_unregister(const char* name);
PLAIT_API plait_status plait_function_find(const char* name, plait_function** function);
/* A row per name, sorted. */
PLAIT_API plait_status plait_functions(struct plait_table** names);

/* Registers an operator, under the name "domain::op", for the models that are loaded from now on.
 *
 * `compute` gets a node's inputs as positional tensors and its attributes as keywords, and returns a tensor
 * or a list of them. `infer` is called alike, but with the list [element type, [size, ...]] in place of each
 * tensor, and returns one such list, or a list of them. A size, or a whole shape, that is not known until a
 * run is none; so is an omitted input. If `infer` is NULL, each output is like the first input. */
PLAIT_API plait_status plait_register_op(const char* domain, const char* op, const plait_function* compute,
                                         const plait_function* infer, int override);

#ifdef __cplusplus
}
#endif

#endif
