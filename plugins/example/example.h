/* An imaginary accelerator, with memory of its own and an asynchronous stream. It stores four floats at a
 * time, so it writes each row up to a multiple of 16 bytes. */
#ifndef EXAMPLE_H
#define EXAMPLE_H

#include <plait/plugin.h>
#include <stdatomic.h>
#include <stdbool.h>

enum { LANES = 4, MAX_RANK = 8 };

/* plugin.c */

extern const plait_plugin_host* host;
plait_status out_of_memory(void);
char* address_of(plait_plugin_pointer pointer);

/* stream.c */

/* Queued work. It is the first member of a block from malloc, which the stream frees after running it. */
typedef struct Job {
  void (*run)(struct Job* job);
  struct Job* next;
} Job;

plait_status create_stream(void* device, void** stream);
void enqueue(void* stream, Job* job);
plait_status finish(void* stream);
void destroy_stream(void* stream);
plait_status record_event(void* stream, void** event);
plait_status wait_event(void* event, int64_t* nanoseconds);
void destroy_event(void* event);

/* kernels.c */

typedef enum Opcode { RELU, ADD, MAX_POOL, AVERAGE_POOL, LP_POOL } Opcode;

/* Its axes are the last of MAX_RANK. The others have size 1, and every axis of size 1 has stride 0. */
typedef struct Operand {
  size_t buffer;
  int64_t shape[MAX_RANK], strides[MAX_RANK];
} Operand;

typedef struct WindowAxis {
  int64_t kernel, stride, dilation, pad_begin, pad_end;
} WindowAxis;

typedef struct Instruction {
  Opcode opcode;
  Operand a, b, result;
  WindowAxis window[2]; /* over the last two axes */
  bool counts_padding;
  int64_t power;
} Instruction;

void execute(const Instruction* instruction, const plait_plugin_pointer* buffers);

/* program.c */

extern atomic_llong launch_count;
plait_status claim(void* device, const plait_plugin_node* const* chain, size_t length, size_t* count);
plait_status compile(void* device, plait_plugin_partition* partition, void** executable);
plait_status launch(void* stream, void* executable, const plait_plugin_pointer* buffers);
void destroy_executable(void* device, void* executable);

/* functions.c */

plait_status register_functions(void);

#endif
