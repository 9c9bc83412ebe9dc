// A test driver: a layer that the ICD loader puts in front of the real ones, when OPENCL_LAYERS names it.
// Through its exported variables a test makes a call fail or stall, and counts what is alive.
// With KEEP_BUFFERS set, it frees no buffer. With DIVIDES_ROUGHLY, the device multiplies by reciprocals as
// AMD's GPUs do, and offers nothing better. With GROUP_LIMIT, no kernel runs in larger groups than that.
#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl_layer.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/// The call of this name fails when `countdown` reaches 0; an empty name counts every call.
char failing_call[64];
atomic_int countdown;
atomic_int queue_stall_microseconds;
atomic_int spoils_source;
atomic_int live_contexts, live_buffers, compilations, waits, largest_group;

static const cl_icd_dispatch* next;
static cl_icd_dispatch own;

static int fails(const char* call) {
  return (failing_call[0] == '\0' || strcmp(call, failing_call) == 0) && countdown-- == 1;
}

#define RETURNS_STATUS(call, parameters, arguments, effect)           \
  static cl_int CL_API_CALL faulty_##call parameters {                \
    (void)(effect);                                                   \
    return fails(#call) ? CL_OUT_OF_RESOURCES : next->call arguments; \
  }

#define MAKES(Type, call, parameters, arguments, before, effect) \
  static Type CL_API_CALL faulty_##call parameters {             \
    (void)(before);                                              \
    if (fails(#call)) {                                          \
      *status = CL_OUT_OF_RESOURCES;                             \
      return NULL;                                               \
    }                                                            \
    (void)(effect);                                              \
    return next->call arguments;                                 \
  }

#define EVENTS cl_uint count, const cl_event *list, cl_event *event
typedef void(CL_CALLBACK* Notify)(const char*, const void*, size_t, void*);
typedef void(CL_CALLBACK* Built)(cl_program, void*);
static const char* spoiled = "no_such_type value;";

/// Leaks its copy.
static const char** with_rough_division(const char** text) {
  static _Thread_local const char* changed;
  if (getenv("DIVIDES_ROUGHLY") == NULL) return text;
  static const char exact[] = "(a) / (b)", rough[] = "a*(1.f/b)";
  char* copy = strdup(*text);
  for (char* at = copy; (at = strstr(at, exact)) != NULL;) {
    for (const char* letter = rough; *letter != 0; ++letter) *at++ = *letter;
  }
  changed = copy;
  return &changed;
}

static void note_launch(size_t group) {
  if ((int)group > largest_group) largest_group = (int)group;
}

// clang-format off
MAKES(cl_context, clCreateContext,
      (const cl_context_properties* properties, cl_uint count, const cl_device_id* devices, Notify notify, void* data, cl_int* status),
      (properties, count, devices, notify, data, status), 0, ++live_contexts)
MAKES(cl_command_queue, clCreateCommandQueue,
      (cl_context context, cl_device_id device, cl_command_queue_properties properties, cl_int* status),
      (context, device, properties, status), usleep(queue_stall_microseconds), 0)
MAKES(cl_mem, clCreateBuffer, (cl_context context, cl_mem_flags flags, size_t size, void* host, cl_int* status),
      (context, flags, size, host, status), 0, ++live_buffers)
MAKES(cl_program, clCreateProgramWithSource,
      (cl_context context, cl_uint count, const char** text, const size_t* lengths, cl_int* status),
      (context, count, spoils_source ? &spoiled : with_rough_division(text), lengths, status), 0, ++compilations)
MAKES(cl_kernel, clCreateKernel, (cl_program program, const char* name, cl_int* status), (program, name, status), 0, 0)
RETURNS_STATUS(clBuildProgram,
               (cl_program program, cl_uint count, const cl_device_id* devices, const char* options, Built built, void* data),
               (program, count, devices, options, built, data), 0)
RETURNS_STATUS(clSetKernelArg, (cl_kernel kernel, cl_uint index, size_t size, const void* value),
               (kernel, index, size, value), 0)
RETURNS_STATUS(clEnqueueNDRangeKernel,
               (cl_command_queue queue, cl_kernel kernel, cl_uint rank, const size_t* offset, const size_t* global, const size_t* local, EVENTS),
               (queue, kernel, rank, offset, global, local, count, list, event), note_launch(*local))
RETURNS_STATUS(clEnqueueWriteBuffer,
               (cl_command_queue queue, cl_mem buffer, cl_bool blocks, size_t offset, size_t size, const void* host, EVENTS),
               (queue, buffer, blocks, offset, size, host, count, list, event), waits += blocks)
RETURNS_STATUS(clEnqueueReadBuffer,
               (cl_command_queue queue, cl_mem buffer, cl_bool blocks, size_t offset, size_t size, void* host, EVENTS),
               (queue, buffer, blocks, offset, size, host, count, list, event), waits += blocks)
RETURNS_STATUS(clEnqueueMarkerWithWaitList, (cl_command_queue queue, EVENTS), (queue, count, list, event), 0)
RETURNS_STATUS(clWaitForEvents, (cl_uint count, const cl_event* list), (count, list), ++waits)
RETURNS_STATUS(clFinish, (cl_command_queue queue), (queue), ++waits)
// clang-format on

static cl_int CL_API_CALL faulty_clGetDeviceInfo(cl_device_id device, cl_device_info what, size_t size,
                                                 void* value, size_t* size_needed) {
  const cl_int status = next->clGetDeviceInfo(device, what, size, value, size_needed);
  if (what == CL_DEVICE_SINGLE_FP_CONFIG && value != NULL && getenv("DIVIDES_ROUGHLY") != NULL)
    *(cl_device_fp_config*)value &= ~(cl_device_fp_config)CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT;
  return status;
}

static cl_int CL_API_CALL faulty_clGetKernelWorkGroupInfo(cl_kernel kernel, cl_device_id device,
                                                          cl_kernel_work_group_info what, size_t size,
                                                          void* value, size_t* size_needed) {
  const char* limit = getenv("GROUP_LIMIT");
  if (what != CL_KERNEL_WORK_GROUP_SIZE || limit == NULL)
    return next->clGetKernelWorkGroupInfo(kernel, device, what, size, value, size_needed);
  *(size_t*)value = strtoul(limit, NULL, 10);
  return CL_SUCCESS;
}

static cl_int CL_API_CALL faulty_clReleaseContext(cl_context context) {
  --live_contexts;
  return next->clReleaseContext(context);
}

static cl_int CL_API_CALL faulty_clReleaseMemObject(cl_mem buffer) {
  --live_buffers;
  return getenv("KEEP_BUFFERS") != NULL ? CL_SUCCESS : next->clReleaseMemObject(buffer);
}

cl_int CL_API_CALL clGetLayerInfo(cl_layer_info what, size_t size, void* value, size_t* size_needed) {
  const cl_layer_api_version version = CL_LAYER_API_VERSION_100;
  if (what != CL_LAYER_API_VERSION || (value != NULL && size < sizeof version)) return CL_INVALID_VALUE;
  if (value != NULL) memcpy(value, &version, sizeof version);
  if (size_needed != NULL) *size_needed = sizeof version;
  return CL_SUCCESS;
}

#define INTERCEPT(call) own.call = faulty_##call

cl_int CL_API_CALL clInitLayer(cl_uint entries, const cl_icd_dispatch* target, cl_uint* own_entries,
                               const cl_icd_dispatch** table) {
  *own_entries = sizeof own / sizeof(void*);
  if (entries < *own_entries) *own_entries = entries;
  next = target;
  *table = &own;
  INTERCEPT(clCreateContext);
  INTERCEPT(clCreateCommandQueue);
  INTERCEPT(clCreateBuffer);
  INTERCEPT(clCreateProgramWithSource);
  INTERCEPT(clCreateKernel);
  INTERCEPT(clBuildProgram);
  INTERCEPT(clSetKernelArg);
  INTERCEPT(clEnqueueNDRangeKernel);
  INTERCEPT(clEnqueueWriteBuffer);
  INTERCEPT(clEnqueueReadBuffer);
  INTERCEPT(clEnqueueMarkerWithWaitList);
  INTERCEPT(clWaitForEvents);
  INTERCEPT(clFinish);
  INTERCEPT(clGetDeviceInfo);
  INTERCEPT(clGetKernelWorkGroupInfo);
  INTERCEPT(clReleaseContext);
  INTERCEPT(clReleaseMemObject);
  return CL_SUCCESS;
}
