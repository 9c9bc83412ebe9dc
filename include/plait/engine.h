/* The dependency engine in C. <plait/engine.hpp> describes its rules. Every call is safe from any thread. */
#ifndef PLAIT_ENGINE_H
#define PLAIT_ENGINE_H

#include <plait/export.h>
#include <plait/status.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct plait_var plait_var;

/* `on_free`, unless it is NULL, is called once the variable is released and its last task has finished. */
PLAIT_API plait_status plait_var_create(void (*on_free)(void* context), void* context, plait_var** var);
/* Returns the status of the failure that marks the variable, if one does. */
PLAIT_API plait_status plait_var_wait(const plait_var* var);
PLAIT_API void plait_var_release(plait_var* var);

/* Set `size` to sizeof the struct; zero is the default for everything else, and NULL for the whole. */
typedef struct plait_task_options {
  size_t size;
  plait_var* const* reads;
  size_t read_count;
  plait_var* const* writes;
  size_t write_count;
  int priority;
  const char* lane; /* "host", or a device's name followed by "-launch" or "-copy" */
  /* Called with the task's context once it has returned, been skipped or been refused. */
  void (*release)(void* context);
} plait_task_options;

/* A task fails by returning a status other than PLAIT_OK. The message is that of the last call of plait's
 * that failed inside it, such as plait_fail. */
PLAIT_API plait_status plait_engine_push(plait_status (*task)(void* context), void* context,
                                         const plait_task_options* options);
/* Sets the calling thread's plait_last_error, and returns `status`. */
PLAIT_API plait_status plait_fail(plait_status status, const char* message);

typedef struct plait_completion plait_completion;

/* The task ends when `completion` is given to plait_complete, which must happen exactly once. */
PLAIT_API plait_status plait_engine_push_async(void (*task)(void* context, plait_completion* completion),
                                               void* context, const plait_task_options* options);
/* Also releases `completion`. `message` says why the task failed, and may be NULL. */
PLAIT_API plait_status plait_complete(plait_completion* completion, plait_status status, const char* message);

PLAIT_API plait_status plait_engine_wait_all(void);
PLAIT_API plait_status plait_engine_start(void);
PLAIT_API plait_status plait_engine_stop(void);

#ifdef __cplusplus
}
#endif

#endif
