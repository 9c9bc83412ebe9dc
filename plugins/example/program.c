/* Claiming nodes, compiling a partition into a list of instructions, and launching that. */
#include <stdlib.h>
#include <string.h>

#include "example.h"

atomic_llong launch_count;

static const struct {
  const char* op;
  Opcode opcode;
} known[] = {
    {"Relu", RELU},
    {"Add", ADD},
    {"MaxPool", MAX_POOL},
    {"GlobalMaxPool", MAX_POOL},
    {"AveragePool", AVERAGE_POOL},
    {"GlobalAveragePool", AVERAGE_POOL},
    {"LpPool", LP_POOL},
    {"GlobalLpPool", LP_POOL},
};

/* Serves both `claim` and `compile`, since a rank that was unknown at load may turn out too high. */
static plait_status choose_opcode(const plait_plugin_node* node, Opcode* opcode) {
  const char* op = host->node_op(node);
  const size_t count = sizeof known / sizeof known[0];
  size_t i = 0;
  while (i < count && strcmp(known[i].op, op) != 0) ++i;
  if (i == count || host->node_domain(node)[0] != '\0')
    return host->fail(PLAIT_UNSUPPORTED_ERROR, "it has no kernel for %s", op);
  *opcode = known[i].opcode;

  if (host->node_output(node, 1) != NULL)
    return host->fail(PLAIT_UNSUPPORTED_ERROR, "it does not compute MaxPool's indices");
  const plait_plugin_tensor* output = host->node_output(node, 0);
  if (host->tensor_type(output) != PLAIT_FLOAT32)
    return host->fail(PLAIT_UNSUPPORTED_ERROR, "it computes only float32");
  const int rank = host->tensor_rank(output), most = *opcode == RELU || *opcode == ADD ? MAX_RANK : 4;
  if (rank > most)
    return host->fail(PLAIT_UNSUPPORTED_ERROR, "its %s takes up to %d axes, not %d", op, most, rank);
  return PLAIT_OK;
}

plait_status claim(void* device, const plait_plugin_node* const* chain, size_t length, size_t* count) {
  /* It fuses nothing, so it looks at one node and leaves the count at 1. */
  (void)device;
  (void)length;
  (void)count;
  Opcode opcode;
  return choose_opcode(chain[0], &opcode);
}

typedef struct Program {
  size_t buffer_count, length;
  Instruction instructions[];
} Program;

static Operand to_operand(const plait_plugin_tensor* tensor, Program* program) {
  Operand operand = {.buffer = host->tensor_buffer(tensor)};
  if (operand.buffer >= program->buffer_count) program->buffer_count = operand.buffer + 1;
  const int missing = MAX_RANK - host->tensor_rank(tensor);
  for (int axis = 0; axis < MAX_RANK; ++axis) {
    operand.shape[axis] = axis < missing ? 1 : host->tensor_shape(tensor)[axis - missing];
    operand.strides[axis] = operand.shape[axis] == 1 ? 0 : host->tensor_strides(tensor)[axis - missing];
  }
  return operand;
}

static void read_window(const plait_plugin_node* node, Instruction* instruction) {
  const int axes = host->tensor_rank(host->node_input(node, 0)) - 2;
  const int64_t *kernel, *strides, *dilations, *pads;
  const bool is_global = host->attribute_ints(node, "kernel_shape", &kernel) == 0;
  host->attribute_ints(node, "strides", &strides);
  host->attribute_ints(node, "dilations", &dilations);
  host->attribute_ints(node, "pads", &pads);
  /* With one spatial axis, the window's first axis steps through the channels. */
  instruction->window[0] = (WindowAxis){1, 1, 1, 0, 0};
  for (int i = 0; i < axes; ++i) {
    const int64_t size = instruction->a.shape[MAX_RANK - axes + i];
    instruction->window[2 - axes + i] =
        is_global ? (WindowAxis){size, 1, 1, 0, 0}
                  : (WindowAxis){kernel[i], strides[i], dilations[i], pads[i], pads[axes + i]};
  }
  instruction->counts_padding = host->attribute_int(node, "count_include_pad", 0) != 0;
  instruction->power = host->attribute_int(node, "p", 2);
}

plait_status compile(void* device, plait_plugin_partition* partition, void** executable) {
  (void)device;
  size_t length = 0;
  while (host->partition_node(partition, length) != NULL) ++length;
  Program* program = calloc(1, sizeof(Program) + length * sizeof(Instruction));
  if (program == NULL) return out_of_memory();
  program->length = length;

  for (size_t i = 0; i < length; ++i) {
    const plait_plugin_node* node = host->partition_node(partition, i);
    Instruction* instruction = &program->instructions[i];
    const plait_status status = choose_opcode(node, &instruction->opcode);
    if (status != PLAIT_OK) {
      free(program);
      return status;
    }
    instruction->a = to_operand(host->node_input(node, 0), program);
    instruction->result = to_operand(host->node_output(node, 0), program);
    if (instruction->opcode == ADD) {
      instruction->b = to_operand(host->node_input(node, 1), program);
    } else if (instruction->opcode != RELU) {
      read_window(node, instruction);
    }
  }
  *executable = program;
  return PLAIT_OK;
}

void destroy_executable(void* device, void* executable) {
  (void)device;
  free(executable);
}

typedef struct Launch {
  Job job;
  const Program* program;
  plait_plugin_pointer buffers[];
} Launch;

static void run_launch(Job* job) {
  const Launch* queued = (const Launch*)job;
  for (size_t i = 0; i < queued->program->length; ++i)
    execute(&queued->program->instructions[i], queued->buffers);
}

plait_status launch(void* stream, void* executable, const plait_plugin_pointer* buffers) {
  const Program* program = executable;
  /* The array is only lent, and the job runs later. */
  const size_t bytes = program->buffer_count * sizeof *buffers;
  Launch* queued = malloc(sizeof(Launch) + bytes);
  if (queued == NULL) return out_of_memory();
  queued->job.run = run_launch;
  queued->program = program;
  memcpy(queued->buffers, buffers, bytes);
  enqueue(stream, &queued->job);
  ++launch_count;
  return PLAIT_OK;
}
