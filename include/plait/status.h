/* How plait's C functions report a failure. */
#ifndef PLAIT_STATUS_H
#define PLAIT_STATUS_H

#include <plait/export.h>

#ifdef __cplusplus
extern "C" {
#endif

/* One code for each exception in <plait/error.hpp>. */
typedef enum plait_status {
  PLAIT_OK = 0,
  PLAIT_ERROR = 1,
  PLAIT_MODEL_ERROR = 2,
  PLAIT_UNSUPPORTED_ERROR = 3,
  PLAIT_INPUT_ERROR = 4,
  PLAIT_DEVICE_ERROR = 5,
  PLAIT_LIMIT_ERROR = 6,
  PLAIT_TIMEOUT = 7,
  PLAIT_CANCELLED = 8
} plait_status;

/* The message of the calling thread's last failure, valid until its next one; "" if it has had none. */
PLAIT_API const char* plait_last_error(void);

#ifdef __cplusplus
}
#endif

#endif
